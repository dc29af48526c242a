import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import snn
from tests import helpers


@jswarm.component
class Triangle(snn.Surrogate):
    width: float = 1.0

    def derivative(self, x):
        return jnp.maximum(1 - jnp.abs(x) / self.width, 0)


@jswarm.component
class Adaptive(snn.Neuron):
    """A user's neuron, whose state is a pair."""

    decay: float = 0.8

    def init(self, current):
        return jnp.zeros_like(current), jnp.ones_like(current)

    def step(self, state, current):
        voltage = self.decay * state[0] + current
        spikes = snn.spike(voltage - state[1], Triangle())
        return (voltage * (1 - spikes), 0.9 * state[1] + 0.1 + spikes), spikes


def slopes(surrogate, x):
    return jax.vmap(jax.grad(snn.spike), (0, None))(x, surrogate)


def test_arctan_slopes():
    assert_allclose(
        slopes(snn.Arctan(3), jnp.array([0, 0.5, -1])), [1.5, 0.228950, 0.0646368], 1e-5
    )


def test_fast_sigmoid_slopes():
    expected = [1, 0.0816327, 0.00147929]
    assert_allclose(slopes(snn.FastSigmoid(25), jnp.array([0, 0.1, -1])), expected, 1e-5)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("surrogate", [snn.Arctan(), snn.FastSigmoid()])
def test_surrogates_are_finite_far_from_the_threshold(surrogate, dtype):
    result = slopes(surrogate, jnp.array([0, 5, -5, 1e4, -1e4], dtype))
    assert result.dtype == dtype
    assert jnp.isfinite(result).all()


def test_a_slope_can_be_swept():
    at_zero = jax.vmap(lambda slope: jax.grad(snn.spike)(0.0, snn.Arctan(slope)))
    assert_allclose(at_zero(jnp.array([2.0, 5.0])), [1, 2.5])


def test_lif_under_a_constant_current():
    neuron = snn.Lif()
    spikes, after_reset = snn.simulate(neuron, jnp.array([1.1]), steps=6)
    before_reset = neuron.charge(jnp.append(0, after_reset[:-1]), 1.1)
    assert_allclose(before_reset, [0.55, 0.825, 0.9625, 1.03125, 0.55, 0.825], 1e-5)
    assert_array_equal(spikes, [0, 0, 0, 1, 0, 0])


def test_leaky_under_a_constant_current():
    spikes, voltages = snn.simulate(snn.Leaky(), jnp.array([0.4]), steps=7)
    assert_allclose(voltages, [0.4, 0.76, 1.084, 0.3756, 0.73804, 1.064236, 0.357812], 1e-5)
    assert_array_equal(spikes, [0, 0, 1, 0, 0, 1, 0])


def test_only_lif_fires_exactly_at_the_threshold():
    assert snn.fire(snn.Lif(), jnp.array([2.0])) == 1
    assert snn.fire(snn.Leaky(), jnp.array([1.0])) == 0


@given(st.floats(1.05, 4), st.floats(0.1, 0.9))
def test_lif_fires_at_the_period_of_its_closed_form(current, decay):
    # From rest, h_n = I (1 - decay^n).
    exact = np.log(1 - 1 / current) / np.log(decay)
    if abs(exact - round(exact)) > 1e-3:
        spikes = jax.jit(snn.fire, static_argnums=2)(snn.Lif(decay), jnp.array([current]), 60)
        assert spikes.sum() == 60 // np.ceil(exact)


@pytest.mark.parametrize(
    "neuron",
    [
        snn.Lif(threshold=0.7),
        snn.Leaky(),
        snn.Lif(surrogate=Triangle()),
        Adaptive(),
        snn.Refractory(),
    ],
)
@pytest.mark.parametrize(
    ("given_steps", "steps", "pool"),
    [(1, 6, True), (4, 4, True), (5, 5, False), (20, 20, True), (1, 15, False)],
)
def test_the_fast_path_agrees_with_plain_autodiff(neuron, given_steps, steps, pool):
    currents = 1 + jax.random.normal(helpers.key(), (given_steps, 5, 7, 3, 2))

    def plain(neuron, currents):
        spikes, _ = snn.simulate(neuron, currents, steps)
        return spikes[:, :4, :6].reshape(steps, 2, 2, 3, 2, 3, 2).mean((2, 4)) if pool else spikes

    def fast(neuron, currents):
        return snn.fire(neuron, currents, steps, pool)

    expected, actual = (helpers.with_gradients(f, neuron, currents) for f in (plain, fast))
    assert 0.05 < expected[0].mean() < 0.95
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-5)


def test_spikes_that_the_loss_ignores_pass_no_gradient():
    def loss(currents):
        return currents.sum() + jax.lax.stop_gradient(snn.fire(snn.Lif(), currents)).sum()

    assert (jax.grad(loss)(jnp.ones((3, 2))) == 1).all()


@pytest.mark.parametrize("steps", [3, 20])
def test_fire_differentiates_a_decay_for_each_neuron_as_simulate_does(steps):
    currents = jax.random.uniform(helpers.key(), (steps, 2, 4), maxval=3)

    def gradient(run):
        spikes = jax.jit(jax.grad(lambda decay: run(jswarm.replace(snn.Lif(), {"decay": decay}))))
        return spikes(jnp.linspace(0.2, 0.8, 4))

    expected = gradient(lambda neuron: snn.simulate(neuron, currents)[0].sum())
    assert_allclose(gradient(lambda neuron: snn.fire(neuron, currents).sum()), expected, 1e-4)


@pytest.mark.parametrize("function", [snn.fire, snn.simulate])
def test_a_forgotten_time_axis_is_named(function):
    with pytest.raises(jswarm.InputError, match=r"pass currents\[None\]"):
        function(snn.Lif(), jnp.ones((32, 10)), steps=6)
