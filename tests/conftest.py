import os

import hypothesis
import jax
import pytest

from tests import helpers

# Whichever test runs first, this process has one device.
jax.config.update("jax_num_cpu_devices", 1)

hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    """Keeps downloads out of the user's cache, and lets subprocesses share what they compile."""
    os.environ["no_proxy"] = "127.0.0.1"
    os.environ["JSWARM_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path_factory.mktemp("compiled"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@pytest.fixture(scope="session")
def data():
    """Five UAVs of very unequal size, one of them empty."""
    return helpers.dealt([23, 1, 0, 50, 14])
