import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jswarm
from jswarm import federated, swarm
from jswarm.data import FashionMnistSample, Iid, distribute
from tests import helpers

EVIDENCE = jnp.array([4.0, 6, 5]), jnp.array([3.0, 5.5, 3])


def test_likelihood():
    assert_allclose(jnp.exp(swarm.log_likelihood(*EVIDENCE)), [0.731059, 0.622459, 0.880797], 1e-5)


def test_the_posterior_becomes_the_prior_unless_it_is_forgotten():
    evidence = swarm.log_likelihood(*EVIDENCE)
    once = swarm.log_posterior(swarm.Bayes().init(3), evidence)
    assert_allclose(jax.nn.softmax(once), [0.327196, 0.278591, 0.394213], 1e-5)
    twice = swarm.log_posterior(once, evidence)
    assert_allclose(jax.nn.softmax(twice), [0.314805, 0.228223, 0.456972], 1e-5)
    assert_allclose(swarm.log_posterior(once, evidence, memory=0.0), once, 1e-6)


def random_ballot(seed, uavs=7):
    """A ballot, and its matrix of rates worked out in float64."""
    rng = np.random.default_rng(seed)
    position_m, power_dbm = rng.uniform(-500, 500, (uavs, 3)), rng.uniform(10, 25, uavs)
    present = rng.random(uavs) < 0.7
    present[rng.choice(uavs, 3, replace=False)] = True
    km = np.maximum(np.linalg.norm(position_m[:, None] - position_m, axis=-1), 1) / 1000
    snr_db = power_dbm[:, None] - 128.1 - 37.6 * np.log10(km) + 174 - 60
    radio = swarm.Dedicated(power_dbm=power_dbm)
    links = swarm.Links.between(helpers.key(), swarm.LogDistance(), radio, jnp.array(position_m))
    senders, energy_j = present & (rng.random(uavs) < 0.7), rng.uniform(2e3, 6e3, uavs)
    return swarm.Ballot(links, present, senders, energy_j), 1e6 * np.log2(1 + 10 ** (snr_db / 10))


@jax.jit
def elect(election, ballot):
    return election.elect(helpers.key(), election.init(len(ballot.present)), ballot)


@given(st.integers(0, 10**6))
def test_bayes_agrees_with_the_equations_on_a_full_matrix(seed):
    ballot, rates = random_ballot(seed)
    present = ballot.present
    np.fill_diagonal(rates, 0)
    mean_mbps = rates[:, present].mean(1) / 1e6
    likelihood = 1 / (1 + np.exp(ballot.energy_j / 1e3 - mean_mbps))
    leader, posterior = elect(swarm.Bayes(), ballot)
    assert leader == np.where(present, likelihood, 0).argmax()
    shares = np.exp(posterior[present])
    assert_allclose(shares / shares.sum(), likelihood[present] / likelihood[present].sum(), 1e-4)


@given(st.integers(0, 10**6))
def test_minimax_agrees_with_brute_force(seed):
    ballot, rates = random_ballot(seed)
    np.fill_diagonal(rates, np.inf)
    slowest = [min([*rates[ballot.senders, k], *rates[k, ballot.present]]) for k in range(7)]
    leader, _ = elect(swarm.Minimax(), ballot)
    assert ballot.present[leader]
    assert_allclose(slowest[leader], np.max(slowest, where=ballot.present, initial=0), 1e-5)


def test_bayes_does_not_saturate():
    ballot, _ = random_ballot(0)
    energy_j = np.array([9e5, 8e5, 7e5, 2e5, 6e5, 5e5, 4e5])
    assert (
        elect(swarm.Bayes(), ballot._replace(present=np.ones(7, bool), energy_j=energy_j))[0] == 3
    )


def test_a_random_leader_is_uniform_over_those_present():
    ballot, _ = random_ballot(1)
    keys = jax.random.split(helpers.key(), 4000)
    leaders = jax.vmap(lambda key: swarm.RandomLeader().elect(key, None, ballot)[0])(keys)
    shares = np.bincount(leaders, minlength=7) / 4000
    assert_allclose(shares, ballot.present / ballot.present.sum(), atol=0.03)


def test_a_fixed_leader_has_a_stand_in():
    ballot = random_ballot(0)[0]._replace(present=np.array([0, 0, 1, 0, 1, 1, 1], bool))
    assert [elect(swarm.FixedLeader(uav), ballot)[0] for uav in (5, 3)] == [5, 2]


@pytest.mark.parametrize(
    ("election", "low", "high"),
    [
        (swarm.RandomLeader(), 1060, 1064),
        (swarm.Bayes(memory=1), 934, 986),
        (swarm.Bayes(memory=0), 843, 854),
        (swarm.Minimax(), 728, 732),
    ],
)
@pytest.mark.heavy
def test_forty_rounds_take_as_long_as_in_independent_simulations(election, low, high):
    data = distribute(FashionMnistSample().load(), Iid(), 20)
    # 15 passes over 200 images cost what one over the paper's 3,000 does.
    training = federated.Training(skip=True, epochs=15)
    experiment = jswarm.Experiment(election=election, training=training)
    states = jax.vmap(jswarm.init, (0, None, None))(
        jax.random.split(helpers.key(), 400), experiment, data
    )
    _, records = jax.vmap(lambda state: jswarm.run(experiment, data, state, 40))(states)
    seconds = np.asarray(records.durations.total_s).sum(1)
    margin = 3 * seconds.std() / 20
    assert low - margin < seconds.mean() < high + margin
