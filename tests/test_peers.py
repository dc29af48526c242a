"""Agreement with the libraries that the neurons and the network say they follow."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jswarm import federated, privacy, snn
from jswarm.core.settings import flatten
from jswarm.data import FashionMnistSample
from tests import helpers

pytestmark = pytest.mark.peer


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def spikingjelly_steps(currents, threshold):
    from spikingjelly.activation_based import neuron, surrogate

    node = neuron.LIFNode(
        tau=4.0, v_threshold=threshold, detach_reset=True, surrogate_function=surrogate.ATan(3.0)
    )
    return [(node(current), node.v) for current in currents]


def snntorch_steps(currents, threshold):
    import snntorch
    from snntorch import surrogate

    node = snntorch.Leaky(beta=0.75, threshold=threshold, spike_grad=surrogate.fast_sigmoid(25))
    return [node(current) for current in currents]


@pytest.mark.parametrize("threshold", [1.0, 0.7])
@pytest.mark.parametrize("steps", [6, 40])
@pytest.mark.parametrize(
    ("neuron", "peer"), [(snn.Lif, spikingjelly_steps), (snn.Leaky, snntorch_steps)]
)
def test_spikes_voltages_and_gradients_of_a_neuron(torch, neuron, peer, steps, threshold):
    currents = 0.8 + jax.random.normal(helpers.key(), (steps, 4, 50))
    theirs = torch.tensor(np.array(currents), requires_grad=True)
    spikes, voltages = (torch.stack(x) for x in zip(*peer(theirs, threshold), strict=True))
    spikes.backward(torch.tensor(np.array(jax.random.normal(helpers.key(1), currents.shape))))

    ours = neuron(0.75, threshold)
    actual, (_, gradient) = helpers.with_gradients(snn.fire, ours, currents)
    assert_array_equal(actual, spikes.detach())
    assert_allclose(snn.simulate(ours, currents)[1], voltages.detach(), atol=1e-5)
    assert_allclose(gradient, theirs.grad, atol=5e-5)


def in_torch_order(params):
    dense1 = params["dense1"]["kernel"].reshape(7, 7, 32, 512).transpose(3, 2, 0, 1)
    blocks = [
        (
            params[f"conv{i}"]["kernel"].transpose(3, 2, 0, 1),
            *(params[f"norm{i}"][k] for k in ("scale", "bias")),
        )
        for i in (1, 2)
    ]
    return [*blocks[0], *blocks[1], dense1.reshape(512, -1), params["dense2"]["kernel"].T]


@pytest.mark.parametrize("hoist", [False, True], ids=["stock", "tuned"])
def test_spikes_and_gradients_of_the_whole_network(torch, hoist):
    from benchmarks.peers import shang

    dataset = FashionMnistSample().load()
    batch = federated.Batch(
        dataset.transform(dataset.train.inputs[:5]), dataset.train.labels[:5], jnp.ones(5, bool)
    )
    classifier = snn.Classifier(snn.ConvNet(dropout=0), 10)
    variables = jax.jit(classifier.init)(helpers.key(), batch.inputs)
    for name in ("dense1", "dense2"):  # At their initial size, these layers are silent.
        variables["params"][name]["kernel"] *= 10

    net, spikes = shang.Net(hoist, dropout=0.0), []
    for theirs, ours in zip(net.parameters(), in_torch_order(variables["params"]), strict=True):
        theirs.data = torch.tensor(np.array(ours))
    for index in (1, 5, 9, 12):
        net.rest[index].register_forward_hook(lambda *call: spikes.append(call[2].detach().numpy()))
    rates = net(torch.tensor(np.array(batch.inputs)).permute(0, 3, 1, 2))
    loss = shang.loss(rates, torch.tensor(batch.labels).long())
    loss.backward()

    _, captured = classifier.apply(
        variables,
        batch.inputs,
        train=True,
        rngs={"dropout": helpers.key()},
        mutable=True,
        capture_intermediates=True,
    )
    for i, theirs in enumerate(spikes, 1):
        (ours,) = captured["intermediates"][f"layer{i}"]["__call__"]
        assert theirs.mean() > 0.01
        assert_array_equal(ours.transpose(0, 3, 4, 1, 2) if ours.ndim == 5 else ours, theirs)

    gradient, statistics, tally = jax.jit(
        lambda v: federated.batch_gradient(helpers.key(), classifier, snn.RateMse(), v, batch)
    )(variables)
    assert_allclose(tally.loss / 5, loss.item(), 1e-5)
    for theirs, ours in zip(net.parameters(), in_torch_order(gradient), strict=True):
        assert np.linalg.norm(ours - theirs.grad.numpy()) < 1e-3 * np.linalg.norm(ours)
    for name, theirs in (("norm1", net.first[1]), ("norm2", net.rest[3])):
        ours = statistics["batch_stats"][name]
        assert_allclose(ours["mean"], theirs.running_mean, atol=1e-6)
        assert_allclose(ours["var"], theirs.running_var, 1e-4)


def test_clipped_sums_agree_with_opacus(torch):
    import opacus

    from benchmarks.peers import fedavg, pereira

    inputs = jnp.round(jax.random.normal(helpers.key(), (6, 200, 20)) / 2).clip(-1, 1)
    labels = jnp.arange(6)
    classifier = snn.Classifier(snn.Mlp((256,) * 3, gain=2, neuron=snn.Leaky()), 8)
    params = jax.jit(classifier.init)(helpers.key(), inputs)["params"]

    def in_order(tree):
        return [x for layer in tree.values() for x in (layer["kernel"].T, layer["bias"])]

    net = pereira.Net(8)
    for theirs, ours in zip(net.parameters(), in_order(params), strict=True):
        theirs.data = torch.tensor(np.array(ours))
    model, optimizer = opacus.GradSampleModule(net), fedavg.make_private(net, 0.0, 1.0, 6)
    pereira.loss(model(torch.tensor(np.array(inputs))), torch.arange(6)).backward()
    norms = torch.cat([p.grad_sample.flatten(1) for p in net.parameters()], 1).norm(dim=1)
    optimizer.max_grad_norm = norms.mean().item()
    optimizer.clip_and_accumulate()

    def loss(params, example):
        outputs = classifier.apply({"params": params}, example[0][None])
        return snn.CountMse()(outputs, example[1][None])[0]

    clip = jax.jit(privacy.clipped_sum, static_argnums=0)
    result = clip(loss, params, (inputs, labels), optimizer.max_grad_norm)
    assert 0 < result.clipped == (norms > norms.mean()).sum().item() < 6
    for theirs, ours in zip(net.parameters(), in_order(result.gradient), strict=True):
        assert np.linalg.norm(ours - theirs.summed_grad.numpy()) < 1e-3 * np.linalg.norm(ours)


@pytest.mark.parametrize("steps", [6, 40])
def test_plif_learns_as_spikingjellys_does(torch, steps):
    from spikingjelly.activation_based import neuron, surrogate

    currents = 0.8 + jax.random.normal(helpers.key(), (steps, 4, 50))
    node = neuron.ParametricLIFNode(4.0, detach_reset=True, surrogate_function=surrogate.ATan(3.0))
    spikes = torch.stack([node(current) for current in torch.tensor(np.array(currents))])
    spikes.backward(torch.tensor(np.array(jax.random.normal(helpers.key(1), currents.shape))))

    layer = snn.Neurons(snn.Plif(0.75), steps)
    variables = layer.init(helpers.key(), currents)
    actual, (gradient, _) = helpers.with_gradients(layer.apply, variables, currents)
    assert_allclose(variables["params"]["w"], node.w.item(), 1e-6)
    assert_array_equal(actual, spikes.detach())
    assert_allclose(gradient["params"]["w"], node.w.grad, 1e-3)


@pytest.mark.parametrize(
    ("aggregation", "server", "name", "options"),
    [
        (federated.Median(), federated.Adopt(), "FedMedian", {}),
        (federated.Krum(2), federated.Adopt(), "Krum", {"num_malicious_clients": 2}),
        (
            federated.Krum(1, keep=3),
            federated.Adopt(),
            "Krum",
            {"num_malicious_clients": 1, "num_clients_to_keep": 3},
        ),
        (federated.TrimmedMean(0.25), federated.Adopt(), "FedTrimmedAvg", {"beta": 0.25}),
        (
            federated.FedAvg(),
            federated.FedAvgM(0.7),
            "FedAvgM",
            {"server_learning_rate": 0.7, "server_momentum": 0.9},
        ),
        (
            federated.FedAvg(),
            federated.FedAdam(0.1, eps=1e-9, bias_correction=True),
            "FedAdam",
            {"eta": 0.1, "tau": 1e-9},
        ),
    ],
)
def test_the_leader_agrees_with_flower_on_the_same_updates(
    monkeypatch, aggregation, server, name, options
):
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    flwr = pytest.importorskip("flwr")
    pack, rng = flwr.common.ndarrays_to_parameters, np.random.default_rng(0)
    model = {"params": rng.normal(size=(3, 5)).astype(np.float32)}
    strategy = getattr(flwr.server.strategy, name)(
        initial_parameters=pack([model["params"]]), **options
    )
    state = server.init(model)
    for done, count in enumerate([9, 8, 4, 1]):
        sent = np.float32(model["params"] + rng.normal(size=(9, 3, 5)))
        size, mask = rng.integers(1, 99, 9), np.arange(9) < count
        updates = federated.Updates({"params": sent}, None, size, mask, 0 * size, 0 * size)
        merged = aggregation.aggregate(helpers.key(), None, model, jax.device_put(updates))
        model, state = server.step(state, model, merged.model)

        results = [
            (None, flwr.common.FitRes(None, pack([x]), int(n), {}))
            for x, n in zip(sent[mask], size[mask], strict=True)
        ]
        # Flower's Adam corrects its bias as if one more round had passed.
        theirs, _ = strategy.aggregate_fit(done + (name != "FedAdam"), results, [])
        assert_allclose(model["params"], *flwr.common.parameters_to_ndarrays(theirs), atol=1e-5)


@pytest.mark.parametrize(("name", "kind"), [("vgg", snn.Vgg), ("resnet", snn.ResNet)])
def test_spikes_and_gradients_of_a_deep_network(torch, name, kind):
    from benchmarks.peers import deep, fedavg, work

    sizes = {"channels": (8, 16), "depths": (2, 1), "steps": 4}
    network = kind(**sizes, **{"hidden": ()} if name == "vgg" else {})
    images, labels = jax.random.normal(helpers.key(), (5, 12, 12, 3)), jnp.arange(5)
    classifier = snn.Classifier(network, 10)
    variables = jax.jit(classifier.init)(helpers.key(), images)
    variables["params"] = jax.tree.map(lambda x: 2 * x, variables["params"])  # So that all fire.

    def in_torch(variables):
        net = deep.network({f"network.{k}": x for k, x in (sizes | {"name": name}).items()}, 12)
        arrays = jax.tree.map(np.array, flatten({"first": variables}))
        fedavg.load_weights(net, work.ClientUpdates(*[None] * 4, arrays, "cpu"), "first")
        return net

    net, spikes = in_torch(variables), {}
    for path, module in net.named_modules():
        if path.endswith("neurons"):
            module.register_forward_hook(lambda *call, p=path: spikes.update({p: call[2]}))
    outputs = net(torch.tensor(np.array(images)).permute(0, 3, 1, 2).contiguous())
    deep.loss(outputs, torch.arange(5)).backward()

    _, captured = classifier.apply(
        variables, images, train=True, mutable=True, capture_intermediates=True
    )
    for path, theirs in spikes.items():
        (ours,) = flatten(captured["intermediates"])[f"{path}.__call__"]
        assert theirs.mean() > 0.01
        if ours.shape[1] < theirs.shape[-1]:  # Ours are pooled as they fire.
            theirs = torch.nn.functional.avg_pool3d(theirs, (1, 2, 2))
        assert_array_equal(ours.transpose(0, 3, 4, 1, 2), theirs.detach())

    batch = federated.Batch(images, labels, jnp.ones(5, bool))
    gradient = federated.batch_gradient(
        helpers.key(), classifier, snn.CrossEntropy(), variables, batch
    )[0]
    for ours, theirs in zip(
        in_torch({"params": gradient}).parameters(), net.parameters(), strict=True
    ):
        assert (ours - theirs.grad).norm() < 1e-3 * ours.norm()
