"""The primitives of differential privacy, each alone."""

import dp_accounting
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from jswarm import InputError, privacy, snn
from jswarm.privacy import accounting
from tests import helpers


def test_epsilon_of_the_reference_mechanism():
    assert_allclose(privacy.epsilon(1.0, 0.01, 1000, 1e-5), 1.828, atol=5e-4)
    event = dp_accounting.PoissonSampledDpEvent(0.01, dp_accounting.GaussianDpEvent(1.0))
    by_rdp = dp_accounting.rdp.RdpAccountant(list(range(2, 65))).compose(event, 1000)
    assert_allclose(by_rdp.get_epsilon(1e-5), 2.10775, 1e-5)


@pytest.mark.parametrize(
    ("noise", "rate", "steps", "delta"),
    [(1.0, 0.05, 7, 1e-5), (0.6, 0.3, 3, 1e-10), (5.0, 0.5, 1, 0.1), (0.1, 1.0, 20, 1e-5)],
)
def test_each_rounds_epsilon_is_what_dp_accounting_composes(noise, rate, steps, delta):
    rounds, grid = np.array([0, 1, 2, 5, 6]), 0.02
    ours = accounting.epsilons_by_round(noise, rate, steps, rounds, 6, delta, None, grid)
    step = dp_accounting.pld.privacy_loss_distribution.from_gaussian_mechanism(
        noise, sampling_prob=rate, value_discretization_interval=grid
    )
    theirs = [step.self_compose(steps * int(n)).get_epsilon_for_delta(delta) for n in rounds[1:]]
    assert_allclose(ours, [0, *theirs], 1e-3, 1e-9)


def test_a_long_run_composes_its_rounds_in_blocks_and_not_one_by_one(monkeypatch):
    calls, compose = [], accounting.composed_epsilons
    monkeypatch.setattr(accounting, "composed_epsilons", lambda *x: calls.append(x) or compose(*x))
    spent = accounting.epsilons_by_round(3.21, 0.1, 10, np.arange(401), 400, 1e-5, None, 0.01)
    assert (np.diff(spent) > 0).all() and len(calls) <= 10


def test_steps_and_counts_compose_as_gaussians_do():
    mu = np.sqrt(9 / 4.0**2 + 1 / 2.0**2)

    def delta(epsilon):
        tail = stats.norm.cdf
        return tail(mu / 2 - epsilon / mu) - np.exp(epsilon) * tail(-mu / 2 - epsilon / mu)

    expected = optimize.brentq(lambda epsilon: delta(epsilon) - 1e-5, 0, 20)
    assert_allclose(privacy.epsilon(4.0, 1.0, 9, 1e-5, count_noise=2.0, grid=1e-3), expected, 1e-4)


@pytest.mark.parametrize("target", [0.1, 1, 5, 50])
@pytest.mark.parametrize(("rate", "steps"), [(0.01, 1000), (0.3, 30), (1.0, 1)])
def test_calibration_spends_nearly_all_of_the_target_and_no_more(target, rate, steps):
    noise = privacy.calibrate_noise(target, rate, steps, 1e-5)
    grid = accounting.grid_for(target, steps)
    reported, finer = (privacy.epsilon(noise, rate, steps, 1e-5, grid=g) for g in (grid, grid / 8))
    assert 0.98 * target < finer <= reported * (1 + 1e-9)
    assert reported <= target


def sample(key, size, rate, width):
    def mark(counts, positions, mask):
        return counts.at[positions].add(mask)

    return privacy.fold_poisson_batch(key, size, rate, width, mark, jnp.zeros(40, int))


def samples(size, rate, width, count=20_000):
    keys = jax.random.split(helpers.key(), count)
    return np.asarray(jax.jit(jax.vmap(lambda key: sample(key, size, rate, width)))(keys))


@pytest.mark.parametrize(("size", "rate"), [(8, 1 / 8), (30, 0.5)])
def test_batches_are_poisson_samples_even_when_far_wider_than_a_chunk(size, rate):
    member = samples(size, rate, width=3)
    assert member.max() == 1
    assert not member[:, size:].any()
    assert_allclose(member[:, :size].mean(0), rate, atol=0.015)
    assert_allclose(np.corrcoef(member[:, :size].T), np.eye(size), atol=0.035)
    sizes = np.bincount(member.sum(1), minlength=size + 1) / len(member)
    assert_allclose(sizes, stats.binom.pmf(range(size + 1), size, rate), atol=0.01)


def test_the_chunk_width_changes_no_draw():
    assert_array_equal(samples(33, 0.4, 1, count=50), samples(33, 0.4, 16, count=50))


@pytest.mark.parametrize(("size", "rate", "expected"), [(33, 1.0, 33), (0, 0.5, 0), (9, 0.0, 0)])
def test_the_ends_of_sampling(size, rate, expected):
    assert set(samples(size, rate, 4, count=50).sum(1)) == {expected}


def test_noise_has_the_deviation_of_equation_3():
    zeros = {"a": jnp.zeros(50_000), "b": jnp.zeros(50_000)}
    noise = privacy.noisy_mean(helpers.key(), zeros, 0.5, noise_multiplier=2, expected_size=10)
    assert stats.kstest(noise["a"], stats.norm(0, 0.1).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(noise["a"], noise["b"])[0, 1]) < 0.02


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


@pytest.mark.parametrize("steps", [1, 6, 200])
@pytest.mark.parametrize("per_layer", [False, True])
def test_clipping_agrees_with_a_loop_over_examples(steps, per_layer):
    classifier = snn.Classifier(snn.Mlp((7,), steps=1, gain=3, neuron=snn.Leaky()), 3)
    examples = jax.random.normal(helpers.key(), (5, steps, 4)), jnp.arange(5) % 3
    params = jax.jit(classifier.init)(helpers.key(), examples[0])["params"]

    def loss(params, example):
        outputs = classifier.apply({"params": params}, example[0][None])
        return snn.CountMse()(outputs, example[1][None])[0]

    gradient = jax.jit(jax.grad(loss))
    each = [gradient(params, example) for example in zip(*examples, strict=True)]
    parts = [[flat(layer) for layer in g.values()] if per_layer else [flat(g)] for g in each]
    norms = np.array([[np.linalg.norm(part) for part in example] for example in parts])
    bound = norms[:4].mean()
    expected = sum(
        np.concatenate([part * min(1, bound / np.linalg.norm(part)) for part in example])
        for example in parts[:4]
    )
    clip = jax.jit(privacy.clipped_sum, static_argnums=(0, 5))
    result = clip(
        loss, params, examples, bound * norms.shape[1] ** 0.5, jnp.arange(5) < 4, per_layer
    )
    assert_allclose(flat(result.gradient), expected, atol=1e-4 * bound)
    assert result.examples == 4
    assert 0 < result.clipped == (norms[:4] > bound).any(1).sum()


@jax.jit
def linear_sums(x, clip_norm):
    def loss(params, x):
        return params["a"] @ x[:2] + params["b"] * x[2]

    params = {"a": jnp.zeros(2), "b": 0.0}
    return [
        privacy.clipped_sum(loss, params, x, clip_norm, mask, per_layer).gradient
        for per_layer in (False, True)
        for mask in (jnp.array([True, False]), jnp.array([True, True]))
    ]


@given(st.lists(st.floats(width=32), min_size=3, max_size=3), st.floats(0.01, 100))
def test_one_more_example_of_any_kind_moves_the_sum_by_at_most_the_bound(extra, clip_norm):
    sums = [flat(x) for x in linear_sums(jnp.array([[1.0, -2, 3], extra]), clip_norm)]
    for without, with_it in (sums[:2], sums[2:]):
        assert np.linalg.norm(with_it - without) <= clip_norm * (1 + 1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_gradient_that_is_not_finite_counts_as_zero(bad):
    sums = linear_sums(jnp.array([[0.1, 0.2, 0.3], [bad, 1, 1]]), 1.0)
    assert_allclose([flat(x) for x in sums], [[0.1, 0.2, 0.3]] * 4, 1e-6)


def test_noisy_counts_hide_small_ones_and_keep_large_ones():
    counts = jnp.tile(jnp.array([0, 200, 0, 1]), (5000, 1))
    noisy = np.asarray(privacy.noisy_counts(helpers.key(), counts, 4.0))
    assert_allclose([noisy[:, 1].mean(), noisy[:, 1].std()], [200, 4], atol=0.2)
    assert (noisy[:, [0, 2, 3]] > 0).mean() < 0.01


def test_each_client_is_calibrated_for_its_own_size():
    mechanism = privacy.DpSgd(epsilon=2).calibrate([0, 5, 100, 1000], 32, 2, 10, False)
    schedule = mechanism.schedule
    assert_allclose(schedule.sampling_rate[1:], [1, 0.32, 0.032])
    assert_array_equal(schedule.steps, [0, 2, 8, 64])
    assert np.all(np.diff(schedule.noise_multiplier[1:]) < 0)
    spent = mechanism.spent([0, 10, 10, 10])
    assert spent[0] == 0
    assert np.all((spent[1:] > 1.98) & (spent[1:] <= 2))


def test_a_cap_on_rounds_saves_noise():
    def noise(**settings):
        return (
            privacy.DpSgd(**settings).calibrate([100], 32, 1, 10, False).schedule.noise_multiplier
        )

    assert noise(max_rounds=3) < noise() == noise(max_rounds=50)


def test_a_budget_cannot_be_changed_under_its_noise():
    mechanism = privacy.DpSgd().calibrate([100], 32, 1, 10, False)
    with pytest.raises(InputError, match="fixed once calibrated"):
        privacy.DpSgd(epsilon=1, schedule=mechanism.schedule)
