import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jswarm
from jswarm import swarm
from jswarm.core import trees
from jswarm.core.compiler import known_options
from jswarm.core.files import atomic_write
from jswarm.core.host_memory import host_memory_bytes
from jswarm.core.streams import stream
from tests import helpers


@jswarm.component
class Add:
    amount: float = jswarm.field(1.0, "", low=0)
    times: int = 1

    def __call__(self, x):
        return x + self.amount * self.times


@jswarm.component
class Multiply:
    amount: float = jswarm.field(1.0, "", low=0)
    times: int = 1

    def __call__(self, x):
        return x * self.amount * self.times


def test_classes_with_the_same_fields_do_not_share_a_program():
    apply = jax.jit(lambda rule, x: rule(x))
    assert jax.tree.structure(Add()) != jax.tree.structure(Multiply())
    assert (apply(Add(3), 4.0), apply(Multiply(3), 4.0)) == (7, 12)


def test_floats_are_traced_and_whole_numbers_static():
    traces = []
    apply = jax.jit(lambda rule: traces.append(rule.times) or rule(0.0))
    assert [apply(rule) for rule in (Add(1), Add(2.5), Add(1, times=2))] == [1, 2.5, 2]
    assert traces == [1, 2]


def test_components_can_be_stacked_and_differentiated():
    stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), Add(1), Add(5))
    np.testing.assert_array_equal(jax.vmap(lambda rule: rule(1.0))(stacked), [2, 6])
    assert jax.grad(lambda rule: -rule(0.0))(Add(1, times=3)).amount == -3


@pytest.mark.parametrize("value", [-1, float("nan"), float("inf"), 1e39, "1", None, True, [1, 2]])
def test_a_bad_value_is_refused_by_name(value):
    with pytest.raises(jswarm.InputError, match=r"^amount must be a finite number, at least 0"):
        Add(value)


def test_replace_reaches_into_parts_also_under_jit():
    experiment = helpers.experiment()
    changed = jax.jit(lambda power: jswarm.replace(experiment, {"radio.power_dbm": power}))(
        jnp.arange(5.0)
    )
    np.testing.assert_array_equal(changed.radio.power_dbm, range(5))
    assert experiment.radio == swarm.Dedicated()


def test_streams_differ_by_purpose_and_by_each_index():
    cases = [("a",), ("b",), ("a", 0), ("a", 1), ("a", 0, 1), ("a", 1, 0)]
    draws = {int(jax.random.bits(stream(helpers.key(), *case))) for case in cases}
    assert len(draws) == len(cases)


def test_a_row_of_weight_zero_counts_for_nothing():
    rows = {"w": jnp.array([[1.0, 2.0], [jnp.nan, jnp.inf], [5.0, 6.0]])}
    np.testing.assert_allclose(trees.weighted_mean(rows, jnp.array([1.0, 0, 3]))["w"], [4, 5])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyError), atomic_write(path) as file:
        file.write(b"half")
        raise KeyError
    assert [(item.name, item.read_text()) for item in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.heavy
def test_training_uses_every_core_and_leaves_the_callers_jax_as_it_was(tmp_path, monkeypatch):
    script = """
import threading, jax, jswarm
from jswarm.runs.execution import devices
devices.count_cores = lambda: 2
settings, threads, seen = dict(jax.config.values), threading.active_count(), set()
small = {"rounds": 2, "network.name": "mlp", "network.hidden": 8}
note = lambda progress: seen.add(threading.active_count())
assert jswarm.train("quickstart", small, None, note).summary["devices"] == 2
assert (jax.device_count(), dict(jax.config.values), seen) == (1, settings, {threads})
"""
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("JSWARM_CACHE", str(tmp_path))
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    assert list(tmp_path.glob("compiled/jit_step_points*"))


def test_a_compiler_option_that_xla_lacks_is_left_out():
    kept = {"xla_cpu_prefer_vector_width": 512}
    assert known_options(xla_cpu_of_another_release=1, **kept) == kept


def test_importing_has_no_side_effects():
    script = """
import importlib, pkgutil, sys
import jswarm
assert "jax" not in sys.modules
import jax
settings = dict(jax.config.values)
jswarm.step, jswarm.snn, jswarm.swarm
assert not {"pandas", "matplotlib"} & set(sys.modules)
from absl import flags
known = set(flags.FLAGS)
for _ in range(2):
    for module in pkgutil.walk_packages(jswarm.__path__, "jswarm."):
        importlib.import_module(module.name)
    for name in [name for name in sys.modules if name.startswith("jswarm.")]:
        del sys.modules[name]
assert set(flags.FLAGS) == known
assert all(jax.config.values[name] == value for name, value in settings.items())
jax.config.update("jax_num_cpu_devices", 3)  # Raises once a back end has started.
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("files", "slurm", "expected"),
    [
        ({"a/b/memory.max": "max", "a/memory.max": "5000\n"}, {}, 5000),
        ({"memory.max": "6000"}, {"MEM_PER_NODE": "0"}, 6000),
        ({"memory/job/memory.limit_in_bytes": "7000"}, {"MEM_PER_NODE": "1"}, 7000),
        ({}, {"MEM_PER_CPU": "3", "CPUS_ON_NODE": "4"}, 12 * 2**20),
    ],
)
def test_memory_is_what_a_container_or_slurm_allows(tmp_path, monkeypatch, files, slurm, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "4:memory:/job\n3:cpu:/\n0::/a/b\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert host_memory_bytes(tmp_path) == expected
