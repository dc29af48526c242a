"""Relays, clusters and gossip: their models against the star's, and their ledgers by hand."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, swarm
from jswarm.core import trees
from jswarm.federated.topology import graphs, grouping, routing
from tests import helpers
from tests.helpers import MODEL_BITS, on_a_line, rate_bps

SUM_S = MODEL_BITS * 20 / 2e9  # to aggregate one model, at 0.8 W
HOVER_W = float(swarm.Airframe().power_w(0.0))
STILL = {"mobility": swarm.Hover(), "election": swarm.FixedLeader(0)}
# About 2.1 km is the farthest that a model goes in this time.
SHORT_REACH = swarm.Dedicated(time_limit_s=0.16)


@pytest.fixture(scope="module")
def even():
    return helpers.dealt([9] * 5)


def air_s(metres):
    return MODEL_BITS / rate_bps(*on_a_line(0, metres))


def one_round(data, position_m, **parts):
    experiment = helpers.flight_only(**STILL | parts)
    return jswarm.step(experiment, data, helpers.placed(experiment, data, position_m))


def assert_ledger(record, upload_s, aggregation_s, broadcast_s, durations_s):
    """Given how long each UAV sends, sums and broadcasts, and how long those phases last."""
    assert_allclose(record.ledger.upload_j, 0.1 * np.array(upload_s), 1e-4)
    assert_allclose(record.ledger.aggregation_j, 0.8 * np.array(aggregation_s), 1e-4)
    assert_allclose(record.ledger.broadcast_j, 0.1 * np.array(broadcast_s), 1e-4)
    assert_allclose(record.durations[1:4], durations_s, 1e-4)
    assert_allclose(
        record.ledger.flight_j, HOVER_W * (9 * helpers.EXAMPLE_S + sum(durations_s)), 1e-4
    )


def used_links(record):
    sender, receiver, used, *_ = map(np.asarray, record.transfers)
    return set(zip(sender[used].tolist(), receiver[used].tolist(), strict=True))


@pytest.mark.parametrize(
    "parts",
    [
        {"topology": federated.Gossip(neighbors=4)},
        {"topology": federated.Clusters(count=2)},
        {"topology": federated.Relay()},
        {"timing": swarm.Buffered(size=5)},
    ],
    ids=["gossip", "clusters", "relay", "buffered"],
)
@pytest.mark.heavy
def test_on_equal_shards_each_gives_the_model_of_the_star(even, parts):
    plain = {"training": federated.Training(0.1, 8, optimizer=federated.Sgd())}
    plain["mobility"] = swarm.RandomHeading(side_m=4000.0)
    expected, _ = helpers.simulate(helpers.experiment(**plain), even, 3)
    state, records = helpers.simulate(helpers.experiment(**plain, **parts), even, 3)
    chex.assert_trees_all_close(state.model, expected.model, atol=1e-6)
    assert records.uavs.aggregated.all()
    assert np.max(records.metrics.get("consensus_distance", 0)) < 1e-5
    assert np.max(records.uavs.metrics.get("hops", 2)) > 1


# Relays.

CHAIN_M = on_a_line(0, 1500, 3100, 4800, -1400)


@pytest.mark.parametrize(
    ("aggregation", "models", "summed", "sums"),
    [
        (federated.FedAvg(), [0, 1, 1, 1, 1], [3, 2, 2, 0, 0], 7),
        (federated.Median(), [0, 3, 2, 1, 1], [5, 0, 0, 0, 0], 5),
    ],
    ids=["sums on the way", "each update forwarded"],
)
def test_the_ledger_of_a_chain_of_relays(even, aggregation, models, summed, sums):
    _, record = one_round(even, CHAIN_M, topology=federated.Relay(), aggregation=aggregation)
    assert used_links(record) == {(1, 0), (2, 1), (3, 2), (4, 0)}
    hop_s = np.array([0, air_s(1500), air_s(1600), air_s(1700), air_s(1400)])
    upload_s = hop_s * models
    durations_s = [upload_s[1:4].sum(), sums * SUM_S, hop_s[1:4].sum()]
    assert_ledger(record, upload_s, SUM_S * np.array(summed), [*hop_s[1:4], 0, 0], durations_s)
    assert record.metrics["upload_bits"] == sum(models) * MODEL_BITS
    assert record.uavs.aggregated.all()


def test_a_relay_that_leaves_takes_the_updates_behind_it_along(even):
    battery = swarm.Finite(np.array([9, 9, 1e-3, 9, 9]), 1.0, 1.0, reserve=0.0, dock=False)
    state, record = one_round(even, CHAIN_M, topology=federated.Relay(), battery=battery)
    assert record.uavs.aggregated.tolist() == state.in_sync.tolist() == [1, 1, 0, 0, 1]
    assert_allclose(record.ledger.total_j[2], 3.6, 1e-4)


@jax.jit
def routes_within_3_hops(position_m, present):
    links = swarm.Links.between(helpers.key(), swarm.LogDistance(), swarm.Dedicated(), position_m)
    return routing.quickest_routes(links, jnp.int32(0), present, 7, 1e5, 3)


@given(st.integers(0, 10**6))
def test_routes_reach_whoever_can_be_reached_and_are_the_quickest_if_the_limit_allows(seed):
    rng = np.random.default_rng(seed)
    position_m, present = rng.uniform(0, [7000, 2000, 100], (9, 3)), rng.random(9) < 0.9
    present[0] = True
    parent, hops, _ = map(np.asarray, routes_within_3_hops(position_m, present))
    rates = rate_bps(position_m[:, None], position_m)
    cost = np.where((rates >= 1e5) & present & present[:, None], 1 / rates, np.inf)
    cost[:, 7:] = np.inf  # Those two are no UAVs.
    least = [np.where(np.arange(9) == 0, 0, np.inf)]
    for _ in range(9):
        least.append(np.minimum(least[-1], (cost + least[-1]).min(1)))

    assert_array_equal(hops[1:] > 0, np.isfinite(least[3][1:]))
    for node in np.flatnonzero(hops):
        path = list(itertools.accumulate(range(hops[node]), lambda x, _: parent[x], initial=node))
        total = cost[path[:-1], path[1:]].sum()
        assert path[-1] == 0 and hops[node] <= 3 and np.isfinite(total)
        if np.array_equal(least[3], least[-1]):
            assert_allclose(total, least[3][node], 1e-4)


# Clusters.

TWO_GROUPS_M = on_a_line(0, 300, -500, 3000, 3400)


def test_the_ledger_of_two_clusters_that_merge_every_other_round(even):
    experiment = helpers.flight_only(topology=federated.Clusters(2, every=2), **STILL)
    state, apart = jswarm.step(experiment, even, helpers.placed(experiment, even, TWO_GROUPS_M))
    _, merging = jswarm.step(experiment, even, state)
    assert apart.uavs.metrics["head"].tolist() == [1, 0, 0, 1, 0]
    assert used_links(apart) == {(1, 0), (2, 0), (4, 3)} == used_links(merging) - {(3, 0)}

    up_s, far_s = np.array([0, air_s(300), air_s(500), 0, air_s(400)]), air_s(3000)
    sum_s, down_s = SUM_S * np.array([3, 0, 0, 2, 0]), np.array([up_s[2], 0, 0, up_s[4], 0])
    durations_s = np.array([up_s[2], 3 * SUM_S, up_s[2]])
    assert_ledger(apart, up_s, sum_s, down_s, durations_s)
    top, other = np.eye(5)[[0, 3]]
    durations_s += [far_s, 2 * SUM_S, far_s]
    assert_ledger(
        merging, up_s + far_s * other, sum_s + 2 * SUM_S * top, down_s + far_s * top, durations_s
    )


@pytest.mark.heavy
def test_clusters_learn_apart_until_their_heads_can_merge_by_examples(data):
    parts = {"radio": SHORT_REACH, "training": federated.Training(0.1, 8)} | STILL
    experiment = helpers.experiment(topology=federated.Clusters(2), **parts)
    first = helpers.placed(experiment, data, TWO_GROUPS_M)
    state, record = jswarm.step(experiment, data, first)
    assert record.metrics["outages"] == 1 and not state.topology.united
    assert_array_equal(record.uavs.aggregated, data.partition.size > 0)

    # Each cluster's model is that of a star with only its members in reach.
    for row, leader in enumerate((0, 3)):
        star = helpers.experiment(**parts | {"election": swarm.FixedLeader(leader)})
        expected, _ = jswarm.step(star, data, helpers.placed(star, data, TWO_GROUPS_M))
        chex.assert_trees_all_close(
            trees.index(state.topology.models, row), expected.model, atol=1e-6
        )
    mean = trees.weighted_mean(state.topology.models, jnp.array([24.0, 64.0]))
    chex.assert_trees_all_close(state.model, mean, atol=1e-6)

    # The second cluster now has two rounds to report, and the first has one.
    idle = jswarm.replace(experiment, {"training.learning_rate": 0.0, "radio.time_limit_s": 300.0})
    merged, record = jswarm.step(idle, data, state)
    mean = trees.weighted_mean(state.topology.models, jnp.array([24.0, 128.0]))
    chex.assert_trees_all_close(merged.model, mean, atol=1e-6)
    assert merged.topology.united and record.metrics["consensus_distance"] == 0


def test_a_device_joins_the_nearest_group_that_has_a_uav():
    position_m = jnp.float32(on_a_line(0, 10, 1000, 5000, 5, 990, 4990))
    group = grouping.k_means(position_m, jnp.array([True, True, True, False]), 4)
    assert len({*group[:3].tolist()}) == 3
    assert_array_equal(group[5:], group[2])


# Gossip.


def test_the_ledger_of_gossip_along_a_line(even):
    position_m = on_a_line(0, 400, 1000, 1900, 9000)
    _, record = one_round(even, position_m, topology=federated.Gossip(1), radio=SHORT_REACH)
    assert used_links(record) == {(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)}
    upload_s = [air_s(400), air_s(600), air_s(900), air_s(900), 0]
    sum_s = SUM_S * np.array([2, 3, 3, 2, 0])
    assert_ledger(record, upload_s, sum_s, np.zeros(5), [air_s(900), 3 * SUM_S, 0])
    assert record.metrics["outages"] == 1


def set_apart(experiment, data):
    """The first state, with random models, which training then leaves alone."""
    state, rng = jswarm.init(helpers.key(), experiment, data), np.random.default_rng(0)
    models = jax.tree.map(lambda x: rng.normal(size=x.shape).astype("f"), state.topology.models)
    return state._replace(topology=state.topology._replace(models=models))


def distances(experiment, data, rounds):
    """The consensus distance after each round, once the mean is seen to have been kept."""
    state, records = set_apart(experiment, data), []
    mean = jax.tree.map(lambda x: x.mean(0), state.topology.models)
    for _ in range(rounds):
        state, record = jswarm.step(experiment, data, state)
        records.append(record)
    chex.assert_trees_all_close(state.model, mean, atol=1e-5)
    records = trees.stack(records)
    return records.metrics["consensus_distance"], records


def idle_gossip(topology, **parts):
    training, unscored = federated.Training(0.0, 8), federated.Evaluation(local_models=0)
    return helpers.experiment(
        uavs=8, topology=topology, training=training, evaluation=unscored, **parts
    )


@pytest.mark.heavy
def test_a_ring_contracts_at_its_second_eigenvalue():
    distance, _ = distances(
        idle_gossip(federated.Gossip(2, graph="ring")), helpers.dealt([1] * 8), 20
    )
    assert_allclose(distance[-1] / distance[-2], (1 + 2 * np.cos(2 * np.pi / 8)) / 3, 1e-4)


@pytest.mark.heavy
def test_gossip_keeps_the_mean_while_links_fail_one_way_and_uavs_leave():
    parts = {
        "radio": swarm.CoChannel(np.linspace(0, 20, 8), channels=3, time_limit_s=0.01),
        "battery": swarm.Finite(0.005, dock=False),
    }
    experiment = idle_gossip(federated.Gossip(3, steps=2, graph="random"), **parts)
    distance, records = distances(experiment, helpers.dealt([1] * 8), 6)
    assert 0 < records.transfers.arrived.sum() < records.transfers.used.sum()
    assert 0 < records.uavs.available[-1].sum() < 8
    assert distance[-1] < distance[0]


@pytest.mark.heavy
def test_compressed_gossip_agrees_in_the_end_and_pays_in_full_for_a_new_neighbour():
    data, top = helpers.dealt([1] * 8), federated.TopK(share=0.1)
    experiment = idle_gossip(federated.Gossip(2), compression=top, mobility=swarm.Hover())
    distance, records = distances(experiment, data, 400)
    assert distance[-1] < 0.01 * distance[0]
    sparse_bits = 98 * 32 + 98 * 10
    assert_array_equal(records.metrics["upload_bits"], 8 * sparse_bits)

    state, _ = jswarm.step(experiment, data, helpers.placed(experiment, data, on_a_line(*range(8))))
    swapped = jnp.float32(on_a_line(7, *range(1, 7), 0))
    moved = state._replace(flight=state.flight._replace(position_m=swapped))
    _, record = jswarm.step(experiment, data, moved)
    assert record.metrics["upload_bits"] == 6 * MODEL_BITS + 2 * sparse_bits


@jax.jit
def mixing_matrix(neighbor, mask):
    graph = graphs.Graph.of_choices(neighbor, mask)
    return graphs.average(jnp.eye(6), jnp.eye(6), neighbor, graph.metropolis_weights())


@given(st.integers(0, 10**6))
def test_the_weights_are_those_of_metropolis_on_the_union_of_the_choices(seed):
    rng, joined = np.random.default_rng(seed), np.zeros((6, 6), bool)
    neighbor = np.array([rng.permutation(np.delete(range(6), i))[:3] for i in range(6)])
    mask = rng.random((6, 3)) < 0.6
    joined[np.arange(6)[:, None], neighbor] = mask
    joined |= joined.T
    weights = joined / (1 + np.maximum.outer(joined.sum(0), joined.sum(0)))
    assert_allclose(mixing_matrix(neighbor, mask), weights + np.diag(1 - weights.sum(0)), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"radio": "over_the_air", "aggregation": "median"}, "only the sum"),
        ({"radio": "over_the_air", "topology": "relay"}, "star or clusters"),
        ({"topology": "gossip", "aggregation": "krum"}, "Metropolis"),
        ({"topology": "gossip", "server": "fedadam"}, "no leader"),
        ({"topology": "gossip", "training.rule": "scaffold"}, "no leader"),
        ({"topology": "gossip", "privacy": "tests.protocols:ClippedUpdates"}, "no aggregate"),
        ({"topology": "clusters", "election": "station"}, "head them all"),
        ({"topology": "clusters", "aggregation": "fedvarp"}, "no state"),
        ({"timing": "buffered", "topology": "relay"}, "needs topology star"),
        ({"timing": "buffered", "deadline.upload_s": 1}, "no phases"),
        ({"timing": "buffered", "radio": "co_channel"}, "start together"),
        ({"timing": "buffered", "aggregation.staleness": 1}, "timing.staleness"),
        ({"ground.devices": 3, "airframe.perch_when_idle": True}, "no UAV would fly"),
        ({"ground.devices": 3, "selection": "random"}, "at most ground.devices, 3"),
        ({"ground.devices": 3, "ground.x_m": [0, 1]}, "2 values for 3 ground devices"),
    ],
)
def test_a_mix_with_no_meaning_is_refused_with_its_reason(settings, reason):
    with pytest.raises(jswarm.InputError, match=reason):
        jswarm.configure("quickstart", settings)
