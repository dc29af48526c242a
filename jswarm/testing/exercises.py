"""For each kind of component, one use of it, as a round would make.

Each takes a mask of who takes part, and fills the other rows with values that follow a seed. It
returns what must not depend on those.
"""

import collections
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jswarm import data, federated, snn, swarm
from jswarm.core import trees
from jswarm.testing.expectations import expect, expect_like, expect_shape, expect_type

Exercise = Callable[[Any, jax.Array, int], Any]
CLASSES = 4


def rows(mask: jax.Array, seed: int, *shape: int) -> jax.Array:
    """Values from 0.3 to 1, which are the same for any seed where the mask is True."""
    kept, other = (np.random.default_rng(s).uniform(0.3, 1, (len(mask), *shape)) for s in (0, seed))
    return jnp.where(mask.reshape(-1, *[1] * len(shape)), kept, other)


def _key() -> jax.Array:
    return jax.random.key(7)


def _params() -> dict[str, Any]:
    return {"layer": {"kernel": jnp.linspace(-1, 2, 35).reshape(5, 7), "bias": jnp.arange(7.0)}}


def _reports(mask: jax.Array, seed: int) -> federated.Report:
    now, before = (
        federated.FiringRates(x, {"layer1": x}, scale * rows(mask, seed, CLASSES))
        for scale, x in ((1, rows(mask, seed)), (0.5, rows(mask, seed) / 2))
    )
    return federated.Report(rows(mask, seed), now, before, rows(mask, seed))


def _view(mask: jax.Array, seed: int) -> swarm.SwarmView:
    position_m, each = 900 * rows(mask, seed, 3), rows(mask, seed)
    return swarm.SwarmView(
        round=jnp.int32(3),
        clock_s=jnp.float32(60),
        nodes=swarm.Nodes.of_swarm(position_m, 2e9),
        links=swarm.Links.between(_key(), swarm.LogDistance(), swarm.Dedicated(), position_m),
        present=mask,
        velocity_mps=rows(mask, seed, 3),
        battery=each,
        flight_w=100 * each,
        size=(50 * each).astype(int),
        training_s=each,
        model_bits=1e6,
        last_energy_j=5e3 * each,
        last_upload_s=each,
        last_arrived=mask,
    )


def _carried(component: Any, before: Any, after: Any, uavs: int) -> None:
    expect_like(after, before, "Its state")
    for name, value in component.metrics(after).items():
        expect(
            jnp.shape(value) in ((), (uavs,)),
            f"Its metric {name} must be a scalar, or one for each UAV",
        )


def _pair(result: Any, what: str) -> tuple[Any, Any]:
    expect(type(result) is tuple and len(result) == 2, f"{what}, and then the state")
    return result


def selection(rule: federated.Selection, mask: jax.Array, seed: int) -> jax.Array:
    uavs, counts = len(mask), (rows(mask, seed, CLASSES) * 3).astype(int).at[:, 0].add(1)
    view = _view(mask, seed)._replace(size=counts.sum(1))
    roster = federated.Roster(mask, counts, view.battery, view.flight_w, view.size)
    roster = roster._replace(swarm=view, uplink_bps=1e7 * rows(mask, seed))
    if "poll" in rule.reads:
        polled = rule.poll(_key(), rule.init(uavs), roster)
        expect_type(polled, federated.Cohort, "What `poll` returns")
        roster = roster._replace(loss=polled.spread(rows(mask, seed)[polled.uavs], uavs, jnp.nan))
    cohort, state = _pair(
        rule.invite(_key(), rule.init(uavs), roster), "`invite` must return a Cohort"
    )
    expect_type(cohort, federated.Cohort, "What `invite` returns first")
    for slots in cohort[:2]:
        expect_shape(slots, (rule.capacity(uavs),), "A cohort, which has `capacity` slots,")
    reports = _reports(cohort.mask, seed)
    accepted, state = _pair(
        rule.accept(_key(), state, cohort, reports), "`accept` must return a mask"
    )
    expect_shape(accepted, cohort.mask.shape, "The mask from `accept`")
    _carried(rule, rule.init(uavs), state, uavs)
    return jnp.stack(
        [jnp.zeros(uavs).at[cohort.uavs].add(x & cohort.mask) for x in (True, accepted)]
    )


def election(rule: swarm.Election, mask: jax.Array, seed: int) -> jax.Array:
    view, uavs = _view(mask, seed), len(mask)
    ballot = swarm.Ballot(view.links, mask, mask, view.last_energy_j, view)
    leader, state = _pair(
        rule.elect(_key(), rule.init(uavs), ballot), "`elect` must return an index"
    )
    expect_shape(leader, (), "The leader's index")
    _carried(rule, rule.init(uavs), state, uavs)
    return ((jnp.arange(uavs) == leader) & mask.any())[None]


def aggregation(rule: federated.Aggregation, mask: jax.Array, seed: int) -> Any:
    model, size = {"params": _params()}, (rows(mask, seed) * 50).astype(int)
    # A slot that is masked out may hold anything.
    spoilt = jnp.where(mask, 1, jnp.nan if seed == 2 else 5)
    models = jax.tree.map(lambda x: (rows(mask, seed, *x.shape).T * spoilt).T, model)
    updates = federated.Updates(
        models, _reports(mask, seed), size, mask, size % 3, rows(mask, seed)
    )
    updates = updates._replace(
        client=jnp.arange(len(mask)),
        changes=jax.tree.map(jnp.subtract, models, model),
        version=3 - updates.age,
        rate_bps=1e7 * rows(mask, seed),
        notes=collections.defaultdict(lambda: rows(mask, seed)),  # Whichever it asks for.
    )
    state = rule.init_for_clients(model, (rows(mask, 0) * 50).astype(int))
    merged = rule.aggregate(_key(), state, model, updates)
    expect_type(merged, federated.Merged, "What `aggregate` returns")
    expect_like(merged.model, model, "The model")
    _carried(rule, state, merged.state, len(mask))
    return trees.select(mask.any(), merged.model, model)


def local_rule(rule: federated.LocalRule, mask: jax.Array, seed: int) -> Any:
    start, state = _params(), trees.repeat(rule.init(_params()), len(mask))
    pooled = rule.pool(state, 20 * mask)
    local = federated.Local(start, rule.init(start), pooled, jnp.int32(3), 0.1)
    params = jax.tree.map(jnp.cos, start)
    gradient = rule.adjust(jax.tree.map(jnp.sin, start), params, local)
    expect_like(gradient, params, "The gradient")
    memory = rule.remember(params, gradient, local)
    _carried(rule, state, trees.repeat(memory, len(mask)), len(mask))
    return gradient, memory


def compression(rule: federated.Compression, mask: jax.Array, seed: int) -> Any:
    change, memory = jax.tree.map(lambda x: x * mask.any(), _params()), rule.init(_params())
    sent = rule.compress(_key(), memory, change)
    expect_type(sent, federated.Compressed, "What `compress` returns")
    expect_like(sent.change, change, "The change")
    expect_shape(sent.bits, (), "The count of bits")
    before, after = trees.repeat((memory, sent.memory), len(mask))
    _carried(rule, before, after, len(mask))
    return sent._replace(bits=jnp.float32(sent.bits))


def server(rule: federated.Server, mask: jax.Array, seed: int) -> Any:
    model = {"params": _params(), "batch_stats": {"var": jnp.ones(3)}}
    merged = jax.tree.map(lambda x: x + mask.any() * jnp.cos(x), model)
    after, state = _pair(rule.step(rule.init(model), model, merged), "`step` must return a model")
    expect_like((after, state), (model, rule.init(model)), "The model and the state")
    return after


def faults(rule: federated.Faults, mask: jax.Array, seed: int) -> Any:
    faulty, sent = rule.faulty(_key(), len(mask)), rule.corrupt(_key(), _params())
    expect_like(mask if faulty is None else faulty, mask, "The mask from `faulty`")
    expect_like(sent, _params(), "The change")
    return faulty, sent


def annealing(rule: federated.Annealing, mask: jax.Array, seed: int) -> jax.Array:
    """The last two rounds are past the horizon."""
    factors = jax.vmap(lambda done: rule.factor(done, len(mask)))(jnp.arange(len(mask) + 2))
    expect_shape(factors[0], (), "The factor")
    return factors


def augmentation(
    input_shape: tuple[int, ...], change: data.Augmentation, mask: jax.Array, seed: int
) -> jax.Array:
    example = (255 * rows(mask, 0, *input_shape)[0]).astype(jnp.uint8)
    expect_shape(change(_key(), example), input_shape, "The example")
    return change(_key(), example)


def mobility(model: swarm.Mobility, mask: jax.Array, seed: int) -> jax.Array:
    start = model.init(_key(), len(mask))
    expect_type(start, swarm.Flight, "What `init` returns")
    expect_shape(start.position_m, (len(mask), 3), "position_m")
    expect_shape(start.speed_mps, (len(mask),), "speed_mps")
    end = model.fly(_key(), start, 30 * rows(mask, 0))
    _carried(model, start, end, len(mask))
    return end.position_m


def channel(model: swarm.Channel, mask: jax.Array, seed: int) -> jax.Array:
    """The first link has no length, as when a leader is paired with itself."""
    points = 900 * rows(mask, 0, 3)
    losses = jax.vmap(model.loss_db, (None, 0, None))(_key(), points, points[0])
    expect_shape(losses[0], (), "One link's loss")
    return losses


def fading(model: swarm.Fading, mask: jax.Array, seed: int) -> swarm.Fades:
    fades = model.fades(_key())
    expect_type(fades, swarm.Fades, "What `fades` returns")
    for values in fades:
        expect_shape(values, (jnp.size(fades.gain_db),), "Its gains and its shares")
    return fades


def radio(model: swarm.Radio, mask: jax.Array, seed: int) -> Any:
    links = swarm.Links.between(_key(), swarm.LogDistance(), model, 900 * rows(mask, seed, 3))
    bits, rates_bps = 1e7 * mask * rows(mask, seed), links.paths(jnp.arange(len(mask)), 0).rates_bps
    upload_hz = model.upload_hz(bits, rates_bps, jnp.float32(300))
    for bandwidth_hz in (links.bandwidth_hz, upload_hz):
        expect_shape(bandwidth_hz, mask.shape, "The bandwidths")
    return jnp.where(mask, upload_hz, 0), model.broadcast_hz(links.bandwidth_hz[0])


def interference(model: swarm.Interference, mask: jax.Array, seed: int) -> jax.Array:
    links = swarm.Links.between(
        _key(), swarm.LogDistance(), swarm.Dedicated(), 900 * rows(mask, 0, 3)
    )
    noise = jnp.asarray(model.noise_dbm_per_hz(jnp.float32(60), links))
    expect(noise.shape in ((), mask.shape), "Its noise must be a scalar, or one for each node")
    return noise


def processor(model: swarm.Processor, mask: jax.Array, seed: int) -> Any:
    model, example = model.drawn(_key(), len(mask)), swarm.Example(6e3, lambda r: (1e6, 1e7 * r))
    seconds = model.training_s(500 * mask * rows(mask, seed), example)
    expect_shape(seconds, mask.shape, "The time of training")
    return seconds, model.energy_j(example.bits)


def battery(model: swarm.Battery, mask: jax.Array, seed: int) -> jax.Array:
    airframe, flight = swarm.Airframe(), swarm.Hover().init(_key(), len(mask))
    start, seconds = model.init(_key(), airframe, flight), 90 * rows(mask, seed)
    end, _ = model.settle(start, airframe, flight, 10 * seconds, mask, seconds)
    expect_like(end, start, "The charge")
    return jnp.where(mask, model.level(end), 0)


def neuron(model: snn.Neuron, mask: jax.Array, seed: int) -> Any:
    current = 3 * rows(mask, seed, 2)
    model = model.in_layer(lambda name, first, last=None: jnp.asarray(first))
    step = model.step(model.init(jnp.zeros_like(current)), current)
    expect(
        type(step) is tuple and len(step) == 2, "`step` must return the state, and then the spikes"
    )
    expect_like(step, (model.init(current), current), "Its state and its spikes")
    spikes, pull = jax.vjp(lambda x: snn.fire(model, x[None], 5), current)
    return jnp.where(mask[:, None], jnp.stack([spikes.sum(0), *pull(jnp.ones_like(spikes))]), 0)


def surrogate(function: snn.Surrogate, mask: jax.Array, seed: int) -> jax.Array:
    x = jnp.array([0.0, 0.1, -0.1, 5.0, -5.0, 1e4, -1e4])
    expect_shape(function.derivative(x), x.shape, "The derivative")
    return function.derivative(x)


def loss(function: snn.Loss, mask: jax.Array, seed: int) -> Any:
    """With no UAV in the mask, the outputs are those of a silent network."""
    outputs = jnp.moveaxis(rows(mask, seed, 3, CLASSES), 0, 1) * mask.any()
    labels = jnp.arange(len(mask)) % CLASSES
    losses, pull = jax.vjp(lambda x: function(x, labels), outputs)
    for name, values in {"loss": losses, **function.metrics(outputs, labels)}.items():
        expect_shape(values, mask.shape, f"Its {name}, one for each example,")
    kept = mask | ~mask.any()
    return jnp.where(kept, losses, 0), pull(kept.astype(losses.dtype))


def network(input_shape: tuple[int, ...], net: snn.Network, mask: jax.Array, seed: int) -> Any:
    classifier, inputs = snn.Classifier(net, CLASSES), 4 * rows(mask, seed, *input_shape) - 2
    model = dict(classifier.init(_key(), inputs))
    options: Any = {
        "rngs": {"dropout": _key()},
        "mutable": [name for name in model if name != "params"],
    }
    outputs, statistics = classifier.apply(model, inputs, mask, train=True, **options)
    expect_shape(
        outputs, (*outputs.shape[:1], len(mask), CLASSES), "Its output, `[T, B, classes]`,"
    )
    fault = "Some of its weights count no operations: use snn.Dense, snn.Conv and snn.Recurrent"
    expect(classifier.observe(model, inputs)[1].counts_all(model["params"]), fault)
    return jnp.where(mask[:, None], outputs, 0), statistics


EXERCISES: dict[type, Exercise] = {
    federated.Selection: selection,
    swarm.Election: election,
    federated.Aggregation: aggregation,
    federated.LocalRule: local_rule,
    federated.Compression: compression,
    federated.Server: server,
    federated.Faults: faults,
    federated.Annealing: annealing,
    swarm.Mobility: mobility,
    swarm.Channel: channel,
    swarm.Fading: fading,
    swarm.Radio: radio,
    swarm.Interference: interference,
    swarm.Processor: processor,
    swarm.Battery: battery,
    snn.Neuron: neuron,
    snn.Surrogate: surrogate,
    snn.Loss: loss,
}
