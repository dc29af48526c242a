"""Asynchronous rounds, against a plain event queue."""

import heapq

import chex
import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, swarm
from jswarm.core import trees
from tests import helpers
from tests.helpers import MODEL_BITS

SIZES = np.array([23, 1, 0, 50, 14])


def events(training_s, link_s, size, flushes):
    """Each flush's end, and the clients in it with their staleness and their arrival."""
    queue = [(training_s[k] + link_s[k], k, 0) for k in np.flatnonzero(SIZES)]
    heapq.heapify(queue)
    now = 0.0
    for version in range(flushes):
        buffer = [heapq.heappop(queue) for _ in range(size)]
        now = max(now, buffer[-1][0]) + size * MODEL_BITS * 20 / 2e9
        yield now, {k: (version - began, at) for at, k, began in buffer}
        for _, k, _ in buffer:
            heapq.heappush(queue, (now + link_s[k] + training_s[k] + link_s[k], k, version + 1))


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([1, 2]))
def test_the_order_the_clock_and_the_ledger_are_those_of_a_priority_queue(data, seed, size):
    rng = np.random.default_rng(seed)
    clocks_hz = np.array([2e9, *rng.uniform(1e8, 2e9, 4)])
    experiment = helpers.flight_only(
        timing=swarm.Buffered(size),
        mobility=swarm.Hover(),
        election=swarm.FixedLeader(0),
        processor=swarm.Processor(clocks_hz),
    )
    _, records = helpers.simulate(experiment, data, 30, seed)
    position_m = records.uavs.position_m[0]
    link_s = np.append(0, MODEL_BITS / helpers.rate_bps(position_m[1:], position_m[0]))
    training_s = SIZES * helpers.EXAMPLE_S * 2e9 / clocks_hz

    ends_s = np.float64(records.durations.total_s).cumsum()
    starts_s, columns = np.append(0, ends_s), records.uavs.metrics
    for row, (end_s, buffer) in enumerate(events(training_s, link_s, size, 30)):
        assert np.flatnonzero(records.uavs.aggregated[row]).tolist() == sorted(buffer)
        assert_allclose(ends_s[row], end_s, 1e-4)
        for k, (staleness, at_s) in buffer.items():
            assert columns["update_staleness"][row, k] == staleness
            assert_allclose(starts_s[row] + columns["arrival_s"][row, k], at_s, 1e-4)

    # Up to its last arrival, a client has paid for whole updates.
    ledger, counted = records.ledger, records.uavs.aggregated
    settled = counted[::-1].cumsum(0)[::-1] > 0
    training_j = counted.sum(0) * training_s * 1e-28 * clocks_hz**3
    assert_allclose(ledger.training_j.sum(0, where=settled), training_j, 1e-3)
    assert_allclose(ledger.upload_j.sum(0, where=settled), counted.sum(0) * link_s * 0.1, 1e-3)
    assert_allclose(ledger.aggregation_j[:, 0], 0.8 * size * MODEL_BITS * 20 / 2e9, 1e-3)
    fetched_j = (
        0.1 * link_s @ np.transpose([counted.sum(0) - 1, records.uavs.selected[1:].sum(0)]).clip(0)
    )
    assert 0.999 * fetched_j[0] <= ledger.broadcast_j.sum() <= 1.001 * fetched_j[1]
    assert_array_equal(records.uavs.trained.sum(0, where=settled), counted.sum(0))


@pytest.mark.heavy
@pytest.mark.parametrize(("size", "form", "rate"), [(2, "changes", 1.5), (1, "models", 0.9)])
def test_the_model_follows_fedbuff_and_fedasync(data, size, form, rate):
    timing = swarm.Buffered(size, learning_rate=rate, form=form)
    experiment = helpers.experiment(timing=timing, processor=swarm.Processor(2e8))
    state, updates, seen = jswarm.init(helpers.key(), experiment, data), {}, set()
    for version in range(10):
        # What a synchronous round with the same draws would have each client make of this model.
        whole = helpers.experiment(deadline=swarm.Deadline(1e3, max_age=1))
        alike = jswarm.init(helpers.key(), whole, data)._replace(
            round=state.round, model=state.model
        )
        trained = jswarm.step(whole, data, alike)[0].backlog.work.models
        expected = before = state.model
        state, record = jswarm.step(experiment, data, state)
        for k in np.flatnonzero(record.uavs.selected):
            updates[k] = version, before, trees.index(trained, k)
        for k in np.flatnonzero(record.uavs.aggregated):
            began, start, end = updates[k]
            change = jax.tree.map(np.subtract, end, start if form == "changes" else before)
            expected = optax.tree.add_scale(
                expected, rate / size / (1 + version - began) ** 0.5, change
            )
            seen.add(version - began)
        chex.assert_trees_all_close(state.model, expected, atol=1e-5)
    assert len(seen) > 2


@pytest.mark.heavy
def test_it_goes_on_with_fewer_than_the_buffer_holds_until_the_last_battery_is_spent(data):
    capacity_j = np.array([3.0, 2.0, 1.0, 9.0, 6.0])
    battery = swarm.Finite(capacity_j / 3600, 1.0, 1.0, reserve=0.0, dock=False)
    experiment = helpers.flight_only(
        timing=swarm.Buffered(4), battery=battery, election=swarm.FixedLeader(0)
    )
    _, records = helpers.simulate(experiment, data, 150)
    assert {*records.uavs.aggregated.sum(1)} >= {4, 2, 1}
    assert records.spent[-1] and records.finite.all()
    assert [*dict.fromkeys(records.leader)] == [0, 3, -1]
    assert_allclose(records.ledger.total_j.sum(0), capacity_j, 1e-3)


@pytest.mark.heavy
def test_no_more_work_at_once_than_the_selection_invites_and_none_starves():
    data, selection = helpers.dealt([9] * 8), federated.RoundRobin(4)
    experiment = helpers.flight_only(uavs=8, timing=swarm.Buffered(1), selection=selection)
    _, records = helpers.simulate(experiment, data, 80)
    uavs = records.uavs
    assert_array_equal(uavs.selected.sum(1).cumsum() - uavs.aggregated.sum(1).cumsum(), 3)
    assert uavs.aggregated.sum(0).min() > 2


def test_a_client_out_of_reach_is_an_outage_once_and_holds_nobody_up(data):
    parts = {"mobility": swarm.Hover(), "election": swarm.FixedLeader(0)}
    experiment = helpers.flight_only(timing=swarm.Buffered(2), **parts)
    state, outages = helpers.placed(experiment, data, helpers.on_a_line(0, 9, 99, 999, 99999)), 0
    for _ in range(6):
        state, record = jswarm.step(experiment, data, state)
        outages += record.metrics["outages"]
        assert record.uavs.aggregated.sum() == 2 and record.durations.total_s < 0.1
    assert outages == state.rounds_trained[4] == 1
