"""Every preset's round, compiled for an H100 without one. `.ci/run` installs what that needs."""

import importlib.metadata
import re

import jax
import numpy as np
import pytest
from jax.experimental import topologies

import jswarm
from jswarm.core import trees
from jswarm.data import Data, Dataset, Split
from jswarm.runs.config.plan import Plan
from jswarm.runs.config.presets import presets
from jswarm.simulation.parallel import compiler_options
from jswarm.simulation.sizing import Device, fit
from tests import helpers

pytestmark = pytest.mark.h100

MEMORY = 85_049_802_752
H100 = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version {{ major: 13 }}
dnn_version_info {{ major: 9 minor: 22 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 }}
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: {MEMORY}  memory_bandwidth: 3352320000000
}}
"""


@pytest.fixture
def h100(monkeypatch):
    """The device as a sharding. jswarm takes it for JAX's default, of which JAX uses 75%."""
    jax.devices()  # This loads the plugin.
    (device,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology="1x1x1"
    ).devices
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(Device, "default", lambda: Device(False, int(0.75 * MEMORY)))
    return jax.NamedSharding(jax.sharding.Mesh([device], "gpu"), jax.P())


@pytest.mark.parametrize("preset", presets())
def test_a_preset_compiles_within_its_estimate_and_without_slow_convolutions(preset, h100):
    plan = Plan.resolve(preset).with_horizon(50)
    shape = helpers.INPUT_SHAPES.get(plan.settings()["data"]["name"], (28, 28, 1))
    split = Split(np.zeros((6000, *shape), np.int8), np.arange(6000, dtype=np.int32) % 10)
    dataset = Dataset(split, split, 10, validation=split)
    plan = plan.overridden({"partition.name": "iid"})
    data = Data(dataset, plan.deal(dataset))
    fitted = fit(plan.experiment, data, Device.default())
    experiment = jswarm.calibrate(jswarm.replace(plan.experiment, fitted.widths), data)
    state = jswarm.init.eval_shape(jax.random.key(0), experiment, data)
    arguments = *trees.to_host((experiment, data)), state
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=h100), arguments
    )
    nvidia = importlib.metadata.distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13")
    options = compiler_options() | {
        "xla_gpu_cuda_data_dir": str(nvidia),
        "xla_gpu_autotune_level": 0,
    }
    assert options["xla_gpu_deterministic_ops"]
    compiled = jswarm.step.lower(*shapes).compile(options)

    memory, text = compiled.memory_analysis(), compiled.as_text()
    used = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
    assert experiment.training.clients_per_chunk > 1
    assert used < fitted.data_bytes + fitted.run_bytes
    assert "python" not in " ".join(re.findall(r'custom_call_target="(.*?)"', text))
    # A vmapped gradient of autodiff's would have a window as large as the image.
    windows = re.findall(r"window={size=(\S+) .*cudnn", text)
    assert set(windows) == (
        {"3x3"} if plan.settings()["network"]["name"] in ("conv", "vgg") else set()
    )
