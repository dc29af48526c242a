"""What every component promises, whichever it is."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jswarm
from jswarm import federated, snn, swarm
from jswarm.core.fields import fields_of
from jswarm.federated.aggregation import AGGREGATIONS
from jswarm.federated.selection import SELECTIONS
from jswarm.snn.losses import LOSSES
from jswarm.snn.neurons import NEURONS
from jswarm.swarm.battery import BATTERIES
from jswarm.swarm.election import ELECTIONS
from jswarm.swarm.mobility import MOBILITIES
from tests import helpers

KEY = helpers.key()


def values(mask, seed, *shape):
    """Random rows, the same for any seed where the mask is True."""
    kept, other = (np.random.default_rng(s).uniform(0.3, 1, (len(mask), *shape)) for s in (0, seed))
    return jnp.where(mask.reshape(-1, *[1] * len(shape)), kept, other)


def selection(rule, mask, seed):
    counts = (values(mask, seed, 4) * 3).astype(int) + jnp.array([1, 0, 0, 0])
    roster = federated.Roster(mask, counts, values(mask, seed), 100 * values(mask, seed))
    cohort, state = rule.invite(KEY, rule.init(len(mask)), roster)
    chex.assert_shape([cohort.uavs, cohort.mask], (rule.capacity(len(mask)),))
    times_chosen = jnp.zeros(len(mask)).at[cohort.uavs].add(cohort.mask)
    return times_chosen, (rule.init(len(mask)), state)


def election(rule, mask, seed):
    links = swarm.Links.between(
        KEY, swarm.LogDistance(), swarm.Radio(), 900 * values(mask, seed, 3)
    )
    ballot = swarm.Ballot(links, mask, mask, 5e3 * values(mask, seed))
    leader, state = rule.elect(KEY, rule.init(len(mask)), ballot)
    return (jnp.arange(len(mask)) == leader) & mask.any(), (rule.init(len(mask)), state)


def aggregation(rule, mask, seed):
    model, size = {"params": jnp.ones(3)}, (values(mask, seed) * 50).astype(int)
    rates = federated.Rates(values(mask, seed), {}, values(mask, seed, 4))
    reports = federated.Report(values(mask, seed), rates, rates)
    models = {"params": values(mask, seed, 3)}
    updates = federated.Updates(models, reports, size, mask, size % 3, values(mask, seed))
    merged, state, _ = rule.aggregate(KEY, rule.init(model), model, updates)
    return merged, ((model, rule.init(model)), (merged, state))


def mobility(model, mask, seed):
    start = model.init(KEY, len(mask))
    end = model.fly(KEY, start, 30 * values(mask, seed))
    return jnp.where(mask[:, None], end.position_m, 0), (start, end)


def battery(model, mask, seed):
    airframe, flight = swarm.Airframe(), swarm.Hover().init(KEY, len(mask))
    start, seconds = model.init(KEY, airframe, flight), 90 * values(mask, seed)
    end, _ = model.settle(start, airframe, flight, 10 * seconds, mask, seconds)
    return jnp.where(mask, model.level(end), 0), (start, end)


def neuron(model, mask, seed):
    current = 3 * values(mask, seed, 2)
    state, spikes = model.step(model.init(current), current)
    return jnp.where(mask[:, None], spikes, 0), (model.init(current), state)


def loss(function, mask, seed):
    outputs = jnp.moveaxis(values(mask, seed, 3, 4), 0, 1)
    return jnp.where(mask, function(outputs, jnp.arange(len(mask)) % 4), 0), (None, None)


KINDS = {
    selection: SELECTIONS,
    election: ELECTIONS,
    aggregation: AGGREGATIONS,
    mobility: MOBILITIES,
    battery: BATTERIES,
    neuron: NEURONS,
    loss: LOSSES,
}
CASES = [
    pytest.param(use, cls(), id=f"{use.__name__}-{name}")
    for use, choices in KINDS.items()
    for name, cls in choices.items()
]
SOME = jnp.array([True, False, True, True, False, True])


@pytest.mark.parametrize(("use", "component"), CASES)
def test_a_component_keeps_its_contract(use, component):
    traces = []

    @jax.jit
    def jitted(component, mask):
        traces.append(None)
        return use(component, mask, 1)

    eager, _ = use(component, SOME, 2)
    result, (before, after) = jitted(component, SOME)
    chex.assert_trees_all_close(result, eager, rtol=1e-5, custom_message="jit, or a masked UAV")
    chex.assert_trees_all_equal_shapes_and_dtypes(before, after)
    if use in (selection, election):
        assert np.all(result <= SOME)
        assert result.any() or isinstance(component, swarm.Station)

    other = jax.tree.map(lambda value: 0.9 * value, component)
    expected, _ = jitted(other, ~SOME)
    nobody, _ = jitted(other, SOME & False)
    assert len(traces) == 1
    chex.assert_tree_all_finite(nobody)
    assert use not in (selection, election) or not nobody.any()

    stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), component, other)
    batched, _ = jax.vmap(jitted)(stacked, jnp.stack([SOME, ~SOME]))
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[1], batched), expected, rtol=1e-5)
    chex.assert_tree_all_finite(jitted(component, SOME[:1])[0])


@pytest.mark.parametrize(("use", "component"), CASES)
def test_a_component_explains_itself(use, component):
    assert type(component).__doc__.partition("\n")[0].endswith(".")
    assert all(item.help for item in fields_of(type(component)).values())


NETWORKS = [helpers.SMALL_MLP, helpers.SMALL_CONV, snn.Mlp((12,), neuron=snn.Relu())]


@pytest.mark.parametrize("name", SELECTIONS)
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
def test_every_selection_trains(data, name, leader, network):
    parts = {"selection": SELECTIONS[name](), "election": ELECTIONS[leader](), "network": network}
    experiment = helpers.experiment(battery=swarm.Finite(), **parts)
    start = jswarm.init(KEY, experiment, data)
    state, record = jswarm.step(experiment, data, start)
    assert record.finite
    assert record.uavs.selected.any()
    np.testing.assert_array_equal(record.uavs.aggregated, record.uavs.selected)
    assert not np.array_equal(*(s.model["params"]["dense1"]["kernel"] for s in (start, state)))
