"""Other protocols fit the round as components, and rules see the swarm."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, swarm
from jswarm.core import trees
from tests import helpers, protocols
from tests.helpers import MODEL_BITS, rate_bps

SIZES = np.array([23, 1, 0, 50, 14])


def test_a_ring_of_models_trains_each_from_its_own_and_pays_for_its_own_links():
    data, training = helpers.dealt([9] * 5), federated.Training(0.0, batch_size=8)
    experiment = helpers.experiment(topology=protocols.Ring(), training=training)
    state = jswarm.init(helpers.key(), experiment, data)
    apart = jax.tree.map(lambda x: (x.T + np.arange(5, dtype="f")).T, state.topology)
    after, record = jswarm.step(experiment, data, state._replace(topology=apart))
    expected = jax.tree.map(lambda x: (x + np.roll(x, 1, 0)) / 2, apart)
    chex.assert_trees_all_close(after.topology, expected, atol=1e-6)
    chex.assert_trees_all_close(after.model, jax.tree.map(lambda x: x + 2, state.model), atol=1e-6)

    position_m = np.float64(record.uavs.position_m)
    seconds = MODEL_BITS / rate_bps(position_m, np.roll(position_m, -1, 0))
    assert_allclose(record.ledger.upload_j, 0.1 * seconds, 1e-5)
    assert_allclose(record.durations[1:4], [seconds.max(), MODEL_BITS * 20 / 2e9, 0], 1e-5)


@jswarm.component
class Noting(federated.Selection):
    """Everyone, backwards, each with a note of who it is and when it was invited."""

    def init(self, uavs):
        return jnp.zeros(uavs)

    def invite(self, key, state, roster):
        uavs = jnp.arange(len(state))[::-1]
        notes = {"who": uavs, "when": jnp.full_like(uavs, roster.swarm.round)}
        return federated.Cohort(uavs, roster.eligible[uavs], notes=notes), state


@jswarm.component
class Keeping(federated.FedAvg):
    """Keeps the updates that it was given, as its state."""

    reads_changes = True

    def aggregate(self, key, state, model, updates):
        return super().aggregate(key, None, model, updates)._replace(state=updates._asdict())

    def init_for_clients(self, model, size):
        rows, models = jnp.zeros(len(size), int), trees.repeat(model, len(size))
        names = ("size", "age", "client", "version")
        return dict.fromkeys(names, rows) | {
            **{"models": models, "changes": models, "mask": rows > 0},
            **dict.fromkeys(["weight", "snr", "discounted"]),
            **dict.fromkeys(["arrival_s", "rate_bps"], rows * 1.0),
            "reports": federated.Report(rows * 1.0),
            "notes": {"who": rows, "when": rows},
        }


@pytest.mark.heavy
def test_a_late_update_keeps_its_owner_its_notes_and_the_model_that_it_began_from(data):
    parts = {"selection": Noting(), "aggregation": Keeping(), "timing": protocols.FirstFew()}
    experiment = helpers.experiment(**parts)
    state, models, ages = jswarm.init(helpers.key(), experiment, data), [], set()
    for _ in range(5):
        models.append(state.model)
        state, record = jswarm.step(experiment, data, state)
        assert record.uavs.aggregated.sum() == 2
        for slot in np.flatnonzero(state.aggregation["mask"]):
            update = federated.Updates(**trees.index(jax.device_get(state.aggregation), slot))
            assert update.notes == {"who": update.client, "when": update.version}
            assert update.size == SIZES[update.client]
            start = optax.tree.sub(update.models, update.changes)
            chex.assert_trees_all_close(start, models[update.version], atol=1e-6)
            logged_bps = np.nan_to_num(record.uavs.uplink_bps[update.client], nan=np.inf)
            assert update.rate_bps == logged_bps
            ages.add(int(update.age))
    assert len(ages) > 2


@jswarm.component
class Watching(federated.Selection):
    """Keeps the roster as its state."""

    def invite(self, key, state, roster):
        return federated.All().invite(key, None, roster)[0], roster


@jswarm.component
class WatchingStation(swarm.Station):
    """Keeps the view as its state."""

    def elect(self, key, state, ballot):
        return super().elect(key, None, ballot)[0], ballot.swarm


def test_selection_and_election_see_one_view_of_the_swarm_as_it_is(data):
    parts = {"selection": Watching(), "election": WatchingStation(x_m=300.0)}
    experiment = helpers.flight_only(deadline=swarm.Deadline(upload_s=0.004), **parts)
    first, record = jswarm.step(experiment, data, jswarm.init(helpers.key(), experiment, data))
    second, next_record = jswarm.step(
        experiment, data, first._replace(selection=None, election=None)
    )
    roster, seen = second.selection, second.election
    chex.assert_trees_all_equal(roster.swarm._replace(links=None), seen._replace(links=None))

    assert (seen.round, seen.clock_s) == (1, record.durations.total_s)
    assert seen.nodes.role.tolist() == [swarm.Role.UAV] * 5 + [swarm.Role.STATION]
    assert_array_equal(seen.position_m, next_record.uavs.position_m)
    moved_m = seen.position_m - record.uavs.position_m
    assert_allclose(seen.velocity_mps * record.durations.total_s, moved_m, 1e-5)
    assert_allclose(seen.training_s, SIZES * 71 * 8 * 20 / 2e9, 1e-6)
    assert_allclose(roster.uplink_bps, rate_bps(np.float64(seen.position_m), [300, 0, 100]), 1e-5)
    assert_allclose(seen.last_upload_s, record.ledger.upload_j / 0.1, 1e-5)
    assert_array_equal(seen.last_arrived, record.uavs.aggregated)
    assert 0 < seen.last_arrived.sum() < 4


def test_a_mechanism_of_ones_own_acts_on_each_update_and_on_their_aggregate(data):
    def change(**settings):
        experiment = helpers.experiment(privacy=protocols.ClippedUpdates(**settings))
        start = jswarm.init(helpers.key(), experiment, data)
        after = jswarm.step(experiment, data, start)[0]
        return ravel_pytree(optax.tree.sub(after.model, start.model))[0]

    assert 0.003 < np.linalg.norm(change()) <= 0.01
    assert_allclose((change(deviation=2.0) - change()).std(), 2 / 4, 0.1)


def test_a_run_reports_the_epsilon_that_such_a_mechanism_gives(tmp_path):
    settings = {"privacy": protocols.ClippedUpdates(), "topology": protocols.Ring()}
    for rounds in (1, 3):
        length = {"rounds": rounds, "planned_rounds": 3}
        summary = jswarm.train(helpers.FLIGHT, settings | length, tmp_path).summary
    assert (summary["epsilon"], summary["delta"]) == (1.5, 1e-3)


def faulty(kind, **methods):
    return jswarm.component(type("Mine", (kind,), methods))()


@pytest.mark.parametrize(
    ("key", "component", "message"),
    [
        (
            "election",
            faulty(swarm.Election, elect=lambda self, key, state, ballot: (ballot.present, state)),
            r"the leader's index must have shape \(\); got \(5,\)",
        ),
        (
            "selection",
            faulty(
                federated.All, accept=lambda self, key, state, cohort, _: (cohort.mask[:2], state)
            ),
            "the mask from `accept`",
        ),
        (
            "aggregation",
            faulty(federated.FedAvg, aggregate=lambda *given: federated.Merged(given[-1].models)),
            "the model must have the shapes",
        ),
    ],
)
def test_a_wrong_shape_is_traced_to_its_component(data, key, component, message):
    experiment = helpers.experiment(**{key: component})
    state = jswarm.init.eval_shape(helpers.key(), experiment, data)
    with pytest.raises(jswarm.InputError, match=f"Mine: {message}"):
        jswarm.step.eval_shape(experiment, data, state)
