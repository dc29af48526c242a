"""Most of a test's time is compiling, so the whole suite shares one cache of compiled programs."""

import gc
import os
import shutil
import tempfile

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")
pytest.register_assert_rewrite("tests.helpers")

# Small programs run for less time than LLVM would take to optimise them.
QUICK_COMPILING = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"


def pytest_configure(config):
    """Sets the environment before JAX reads it. Workers and subprocesses inherit it."""
    if not hasattr(config, "workerinput"):
        scratch = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(scratch))
        os.environ["no_proxy"] = "127.0.0.1"
        os.environ["JSWARM_CACHE"] = scratch
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{scratch}/compiled")
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        if config.option.markexpr in (*config.getini("addopts"), "heavy"):
            os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)

    import jax

    # Whichever test runs first, this process has one device.
    jax.config.update("jax_num_cpu_devices", 1)
    # Tracing makes millions of short-lived objects, among which the collector finds little.
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def _figures_are_built_but_not_rendered(request, monkeypatch):
    """Rendering is most of a report's time, and each run ends with a report."""
    if not any(map(request.node.get_closest_marker, ("renders", "slow"))):
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **options: None)


@pytest.fixture(scope="session")
def data():
    """Five UAVs of very unequal size, one of them empty."""
    from tests import helpers

    return helpers.dealt([23, 1, 0, 50, 14])
