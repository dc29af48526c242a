"""What every component promises, whichever it is."""

import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jswarm
from jswarm import federated, snn, swarm, testing
from jswarm.core.fields import fields_of
from jswarm.data.partitions import PARTITIONS
from jswarm.federated.selection import SELECTIONS
from jswarm.snn.neurons import NEURONS
from jswarm.snn.surrogates import SURROGATES
from jswarm.swarm.election import ELECTIONS
from tests import components, helpers

KEY = helpers.key()
FIELDS = fields_of(jswarm.Experiment) | fields_of(federated.Training)
ONLY_IN_A_ROUND = "privacy", "topology", "timing", "personalization"
TABLES = [
    item.choices
    for name, item in FIELDS.items()
    if name not in ("network", "optimizer", *ONLY_IN_A_ROUND)
]
TABLES = [*filter(None, TABLES), NEURONS, SURROGATES, PARTITIONS]
NEED_SETTINGS = swarm.FlightLog, FIELDS["server"].choices["own"]
BUILT_IN = [cls() for table in TABLES for cls in table.values() if cls not in NEED_SETTINGS]
BUILT_IN += [helpers.SMALL_MLP, helpers.SMALL_CONV, swarm.Rician(rate="block")]
BUILT_IN += [swarm.AirToGround(8.0, sight="drawn"), swarm.Processor(spread=0.5)]
OWN = [components.Drift(), components.Signs(), components.Rota(), components.TopTwo()]
OWN += [components.Adaptive(), components.Loopy()]


@pytest.mark.parametrize("component", BUILT_IN + OWN, ids=lambda part: type(part).__name__)
@pytest.mark.heavy
def test_a_component_keeps_its_contract_and_explains_itself(component):
    testing.check(component)
    assert type(component).__doc__.partition("\n")[0].endswith(".")
    assert component in OWN or all(item.help for item in fields_of(type(component)).values())


def faulty(kind, **methods):
    return jswarm.component(type("Mine", (kind,), methods))()


def elects(choose):
    return faulty(swarm.Election, elect=lambda self, key, state, ballot: choose(ballot, state))


def _unmasked_mean(self, key, state, model, updates):
    shares = updates.mask / jnp.maximum(updates.mask.sum(), 1)
    return federated.Merged(jax.tree.map(lambda x: (x.T @ shares).T, updates.models))


def _invites_twice(self, key, state, roster):
    return federated.Cohort(jnp.zeros(len(roster.eligible), int), roster.eligible), state


def _without_gradient(self, key, sender_m, receiver_m):
    return jax.lax.stop_gradient(swarm.LogDistance().loss_db(key, sender_m, receiver_m))


def _uncounted(self, x, classes, mask, train):
    return nn.DenseGeneral(classes)(snn.flatten(x))


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (swarm.Minimax, "Pass an instance"),
        (type("Mine", (swarm.Minimax,), {})(), "Mark the class"),
        (faulty(object), "must subclass"),
        (elects(lambda ballot, state: (jnp.int32(1), state)), "chooses a UAV that is masked out"),
        (elects(lambda ballot, state: ballot.present.argmax()), "and then the state"),
        (elects(lambda ballot, state: (ballot.present.argmax(), 1)), "state must keep the form"),
        (
            elects(lambda b, state: (0 if b.present[0] else 2, state)),
            r"test_contracts.py, line .*jnp.where",
        ),
        (elects(lambda ballot, state: ballot.battery), "fails when it is called .*battery"),
        (faulty(federated.Aggregation, aggregate=_unmasked_mean), "rows that are masked out"),
        (faulty(federated.Selection, invite=_invites_twice), "chooses a UAV twice"),
        (
            faulty(snn.Loss, __call__=lambda self, outputs, labels: outputs.mean()),
            "for each example",
        ),
        (
            faulty(snn.Neuron, step=lambda self, v, i: (v, (i > 1) * jnp.float32(1))),
            "pass no gradient",
        ),
        (
            faulty(snn.Surrogate, derivative=lambda self, x: jnp.exp(x) / (1 + jnp.exp(x)) ** 2),
            "NaN",
        ),
        (faulty(snn.Network, forward=_uncounted), "count no operations"),
        (faulty(swarm.Channel, loss_db=_without_gradient), "not what finite differences give"),
        (
            faulty(jswarm.data.Partitioner, assign=lambda self, rng, labels, *_: labels),
            "from 0 to 0",
        ),
    ],
)
def test_a_fault_is_explained_in_the_users_terms(component, message):
    with pytest.raises(testing.ContractError, match=message):
        testing.check(component)


NETWORKS = [helpers.SMALL_MLP, helpers.SMALL_CONV, snn.Mlp((12,), neuron=snn.Relu())]


@pytest.mark.parametrize("name", SELECTIONS)
@pytest.mark.heavy
def test_every_selection_traces_with_every_election_and_network(data, name):
    networks = NETWORKS[:2] if "rates" in SELECTIONS[name].reads else NETWORKS
    for leader, network in zip(ELECTIONS.values(), itertools.cycle(networks)):
        experiment = helpers.experiment(
            selection=SELECTIONS[name](), election=leader(), network=network
        )
        state = jswarm.init.eval_shape(KEY, experiment, data)
        after, _ = jswarm.step.eval_shape(experiment, data, state)
        assert after == state


@pytest.mark.parametrize(
    ("name", "leader", "network"),
    list(zip(reversed(SELECTIONS), itertools.cycle(ELECTIONS), itertools.cycle(NETWORKS))),
)
@pytest.mark.heavy
def test_every_selection_trains(data, name, leader, network):
    parts = {"selection": SELECTIONS[name](), "election": ELECTIONS[leader](), "network": network}
    experiment = helpers.experiment(battery=swarm.Finite(), **parts)
    start = jswarm.init(KEY, experiment, data)
    state, record = jswarm.step(experiment, data, start)
    assert record.finite
    assert record.uavs.selected.any()
    np.testing.assert_array_equal(record.uavs.aggregated, record.uavs.selected)
    assert not np.array_equal(*(s.model["params"]["dense1"]["kernel"] for s in (start, state)))
