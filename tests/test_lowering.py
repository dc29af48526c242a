"""Every preset's round lowers for accelerators, which takes no such device."""

import jax
import numpy as np
import pytest

import jswarm
from jswarm.data import Data, Dataset, Split
from jswarm.runs.config.plan import Plan
from jswarm.runs.config.presets import presets
from jswarm.simulation.sizing import Device, fit
from tests import helpers


@pytest.mark.parametrize(
    ("preset", "precision"),
    [("shang", "bfloat16")]
    + [pytest.param(name, "float32", marks=pytest.mark.heavy) for name in presets()],
)
def test_a_preset_lowers_for_cuda_and_tpu(preset, precision):
    plan = Plan.resolve(preset, {"precision": precision, "partition.name": "iid"}).with_horizon(50)
    shape = helpers.INPUT_SHAPES.get(plan.settings()["data"]["name"], (28, 28, 1))
    split = Split(np.zeros((400, *shape), np.int8), np.arange(400, dtype=np.int32) % 10)
    dataset = Dataset(split, split, 10, validation=split)
    data = Data(dataset, plan.deal(dataset))
    widths = fit(plan.experiment, data, Device(is_cpu=False, bytes=80 * 2**30)).widths
    experiment = jswarm.calibrate(jswarm.replace(plan.experiment, widths), data)
    assert experiment.training.clients_per_chunk > 1
    state = jswarm.init.eval_shape(jax.random.key(0), experiment, data)
    exported = jax.export.export(jswarm.step, platforms=["cuda", "tpu"])(experiment, data, state)
    assert ("xbf16>" in exported.mlir_module()) == (precision == "bfloat16")
