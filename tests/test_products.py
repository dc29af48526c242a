"""The event-driven products, against NumPy in float64 and against XLA's dense path."""

import functools
import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.sharding import PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import snn
from jswarm.privacy import clipped_sum
from jswarm.snn.products import convolution, dense_product, events, kernels
from tests import helpers

DENSITIES = st.sampled_from([0, 0.01, 0.2, 0.6, 1])
# Each is large enough to go to a kernel.
MATRIX, IMAGES = ((3, 40, 100), (100, 90)), ((2, 7, 6, 5, 17), (3, 3, 17, 20))


def draw(shape, density=1.0, seed=0):
    generator = np.random.default_rng([seed, *shape])
    return generator.standard_normal(shape, np.float32) * (generator.random(shape) < density)


def computed(kernel, x, other, shape):
    """The kernel's result, which must fill its buffer and write nothing past it."""
    room = np.full(np.prod(shape) + 256, np.nan, np.float32)
    kernel(x, other, room[128:-128].reshape(shape))
    assert np.isnan(room[:128]).all() and np.isnan(room[-128:]).all()
    return room[128:-128].reshape(shape)


def windows(x, h, w):
    padded = np.pad(np.float64(x), [(0, 0), (h // 2, h // 2), (w // 2, w // 2), (0, 0), (0, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, (h, w), (1, 2))


@pytest.fixture
def calls(monkeypatch):
    """The names of the kernels that ran."""
    names = []

    def note(name, kernel, *arguments):
        names.append(name)
        kernel(*arguments)

    for name in ("matmul", "matmul_weight_gradient", *convolution.KERNELS):
        monkeypatch.setattr(kernels, name, functools.partial(note, name, getattr(kernels, name)))
    return names


@settings(max_examples=60)
@given(st.integers(1, 600), st.integers(1, 600), st.integers(1, 330), DENSITIES)
@example(70, 70, 2100, 0.2)
@example(257, 256, 221, 1)
def test_the_matrix_kernels_agree_with_numpy(rows, inputs, width, density):
    x, weights, g = draw((rows, inputs), density), draw((inputs, width)), draw((rows, width), 1, 1)
    assert_allclose(computed(kernels.matmul, x, weights, g.shape), np.float64(x) @ weights, 0, 1e-3)
    gradient = computed(kernels.matmul_weight_gradient, x, g, weights.shape)
    assert_allclose(gradient, np.float64(x).T @ g, 0, 1e-3)


@settings(max_examples=60)
@given(
    st.tuples(*(st.integers(1, most) for most in (3, 9, 9, 7, 34))),
    st.tuples(*[st.sampled_from([1, 3, 5])] * 2),
    st.integers(1, 70),
    DENSITIES,
)
@example((2, 14, 14, 21, 8), (3, 3), 32, 0.2)  # The examples go in groups, the last one short.
@example((1, 50, 50, 2, 3), (3, 3), 30, 1)
def test_the_convolution_kernels_agree_with_numpy(shape, size, features, density):
    x, kernel = draw(shape, density), draw((*size, shape[-1], features))
    g = draw((*shape[:-1], features), 1, 1)
    expected = np.einsum("thwbcij,ijcd->thwbd", windows(x, *size), kernel, optimize=True)
    assert_allclose(computed(kernels.convolve, x, kernel, g.shape), expected, 0, 1e-3)
    expected = np.einsum("thwbcij,thwbd->ijcd", windows(x, *size), g, optimize=True)
    gradient = computed(kernels.convolve_weight_gradient, x, g, kernel.shape)
    assert_allclose(gradient, expected, 0, 2e-3)


@pytest.mark.parametrize("size", [(3, 3), (5, 1)])
def test_the_accelerators_kernel_gradient_agrees_with_numpy(size):
    x, g = draw((2, 6, 4, 3, 5)), draw((2, 6, 4, 3, 7))
    gradient = jax.jit(convolution.weight_gradient_as_product, static_argnums=2)(
        x, g, (*size, 5, 7)
    )
    assert_allclose(gradient, np.einsum("thwbcij,thwbd->ijcd", windows(x, *size), g), 0, 1e-4)


@pytest.mark.parametrize(
    ("shapes", "plain"), [(MATRIX, jnp.matmul), (IMAGES, convolution.convolve_plainly)]
)
def test_sparse_rows_go_to_the_kernels_and_heavy_ones_do_not(shapes, plain, calls):
    x, weights = np.stack([draw(shapes[0], p) for p in (0.1, 0.9, 0)]), draw(shapes[1])
    actual = helpers.with_gradients(jax.vmap(snn.spike_product, (0, None)), x, weights)
    expected = helpers.with_gradients(jax.vmap(plain, (0, None)), x, weights)
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-3)
    assert sorted(map(calls.count, set(calls))) == [2, 2]


def test_a_narrow_convolution_goes_to_the_kernels_even_if_dense(calls):
    x, kernel = draw((2, 14, 14, 6, 8)), draw((3, 3, 8, 8))
    actual = helpers.with_gradients(snn.spike_product, x, kernel)
    expected = helpers.with_gradients(convolution.convolve_plainly, x, kernel)
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-3)
    assert calls == ["convolve"] * 2


def test_no_row_of_a_vmap_changes_another_by_a_single_bit():
    """Else one example could flip another's spikes, and move a clipped sum by over the bound."""
    weights, own = draw(MATRIX[1]), draw(MATRIX[0], 0.1)
    each = jax.value_and_grad(lambda weights, x: jnp.sin(snn.spike_product(x, weights)).sum())
    each = jax.jit(jax.vmap(each, (None, 0)))
    light, heavy = (each(weights, np.stack([own, draw(own.shape, p, 1)])) for p in (0, 1))
    assert_array_equal(light[0][0], heavy[0][0])
    assert_array_equal(light[1][0], heavy[1][0])


def test_per_example_clipping_and_second_derivatives_agree_with_the_dense_path(calls):
    x, weights = np.stack([draw(MATRIX[0], 0.1, seed) for seed in (0, 1)]), draw(MATRIX[1]) / 10

    @functools.partial(jax.jit, static_argnums=0)
    def derivatives(product, weights, x):
        def loss(weights, x):
            return jnp.sin(product(x, weights)).sum()

        second = jax.grad(lambda *both: jnp.square(jax.grad(loss)(*both)).mean(), (0, 1))
        return clipped_sum(loss, weights, x, clip_norm=1.0).gradient, second(weights, x[0])

    actual, expected = (derivatives(f, weights, x) for f in (snn.spike_product, jnp.matmul))
    chex.assert_trees_all_close(actual, expected, rtol=1e-3, atol=1e-4)
    assert calls


def test_a_few_rows_have_the_plain_derivatives_in_both_modes():
    x, weights = draw((3, 70)), draw((70, 60))
    for derivative in (jax.jacfwd, jax.jacrev):
        actual, expected = (
            jax.jit(derivative(f, (0, 1)))(x, weights) for f in (dense_product, jnp.matmul)
        )
        chex.assert_trees_all_close(actual, expected, atol=1e-6)


def test_a_nan_among_the_spikes_is_not_skipped():
    x = draw(MATRIX[0], 0.1)
    x[1, 2, 3] = np.nan
    currents = snn.spike_product(x, draw(MATRIX[1]))
    assert np.isnan(currents[1, 2]).all() and np.isnan(currents).sum() == currents.shape[-1]


@pytest.mark.parametrize(
    ("spikes", "weights"),
    [((300, 100), (99, 90)), ((300, 100), (3, 3, 100, 9)), (IMAGES[0], (2, 2, 17, 200))],
)
def test_shapes_that_do_not_fit_are_refused(spikes, weights):
    with pytest.raises(jswarm.InputError, match="A product takes"):
        snn.spike_product(draw(spikes), draw(weights))


@pytest.mark.parametrize("axis", ["Auto", "Explicit", "Manual"])
def test_it_works_under_a_mesh_of_the_users(axis):
    x, weights = draw((120, 100), 0.1), draw(MATRIX[1])
    kind = getattr(jax.sharding.AxisType, axis.replace("Manual", "Auto"))
    mesh, rows = jax.make_mesh((1,), ("rows",), (kind,)), PartitionSpec("rows")
    product = snn.spike_product
    if axis == "Manual":
        product = jax.shard_map(
            product, mesh=mesh, in_specs=(rows, PartitionSpec()), out_specs=rows
        )
    with jax.set_mesh(mesh):
        loss = jax.jit(jax.grad(lambda weights, x: jnp.square(product(x, weights)).sum() / 2))
        gradient = loss(weights, jax.device_put(x, rows))
    assert_allclose(gradient, x.T @ (x @ weights), 1e-4, 1e-3)


def test_it_can_be_turned_off_for_an_export(monkeypatch):
    monkeypatch.setenv(events.SWITCH, "0")
    x, weights = draw(MATRIX[0], 0.1), draw(MATRIX[1])
    exported = jax.export.export(jax.jit(lambda *both: snn.spike_product(*both)))(x, weights)
    assert_allclose(exported.call(x, weights), x @ weights, 0, 1e-4)


@pytest.mark.heavy
def test_without_numba_the_product_is_dense_and_a_note_says_why():
    script = """
import logging, sys
sys.modules["numba"] = None
logging.basicConfig()
logging.getLogger("jswarm").setLevel("INFO")
import jax.numpy as jnp, jswarm
print(jswarm.snn.spike_product(jnp.eye(128), jnp.ones((128, 128))).sum())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "16384.0\n" and '".[cpu]"' in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("privacy", ["none", "dp_sgd"])
def test_a_run_on_two_cores_repeats_exactly_and_agrees_with_the_dense_one(tmp_path, privacy):
    settings = {"rounds": 1, "uavs": 2, "partition.examples_per_uav": 32, "network.name": "mlp"}
    settings |= {"network.steps": 30, "privacy.name": privacy, "training.optimizer.name": "sgd"}
    for name, switch in [("first", "1"), ("second", "1"), ("dense", "0")]:
        flags = *helpers.flags(settings), f"--workdir={tmp_path / name}"
        variables = {events.SWITCH: switch, "JAX_NUM_CPU_DEVICES": "2"}
        helpers.finish(helpers.start("train", *flags, env=os.environ | variables))
    first, second, dense = (
        jswarm.load_model(tmp_path / x).variables for x in ("first", "second", "dense")
    )
    chex.assert_trees_all_equal(first, second)
    chex.assert_trees_all_close(first, dense, atol=1e-5)
