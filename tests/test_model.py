"""The trained model, out of its folder."""

import shutil

import chex
import jax
import nir
import numpy as np
import pytest
from PIL import Image

import jswarm
from jswarm import snn
from jswarm.cli.commands import execute
from jswarm.data import FashionMnistSample, Normalize
from jswarm.runs.model.trained import Model
from tests import helpers


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return jswarm.train("quickstart", helpers.QUICK, tmp_path_factory.mktemp("trained"))


def untrained(network, shape, classes=4):
    """A model whose statistics and biases are not at their neutral values."""
    classifier = snn.Classifier(network, classes)
    variables = classifier.init(helpers.key(), np.zeros((1, *shape), np.float32))
    rng = np.random.default_rng(0)
    variables = jax.tree.map(
        lambda x: np.float32(3 * x + rng.uniform(0, 0.3, x.shape) * (x.ndim == 1)), variables
    )
    return Model(classifier, variables, Normalize(0.2, 0.5), shape, tuple("abcd"[:classes]))


def test_a_loaded_model_scores_what_its_run_did(run):
    inputs, labels = FashionMnistSample().load().test
    model = jswarm.load_model(run.folder)
    assert (model.predict(inputs[..., 0]) == labels).mean() == pytest.approx(
        run.summary["test_accuracy"], abs=0.002
    )
    with pytest.raises(jswarm.InputError, match=r"of shape \(28, 28, 1\); got \(28, 28, 1\)"):
        model.predict(inputs[0])


@pytest.mark.heavy
def test_files_are_named_by_their_folders_classes_without_the_data(tmp_path, capsys):
    for name, shade in (("night", 10), ("day", 240)):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for i in range(10):
            Image.new("RGB", (5, 4), (shade + i,) * 3).save(tmp_path / "photos" / name / f"{i}.png")
        Image.new("L", (90, 90), shade).save(tmp_path / f"{name}.jpg")
    own = {"data.name": "image_folder", "data.path": str(tmp_path / "photos"), "rounds": 8}
    jswarm.train("quickstart", helpers.QUICK | own, tmp_path / "run")
    shutil.rmtree(tmp_path / "photos")
    files = [str(tmp_path / f"{name}.jpg") for name in ("day", "night")]
    assert execute(["predict", str(tmp_path / "run"), *files]) == 0
    assert capsys.readouterr().out == f"{files[0]}\tday\n{files[1]}\tnight\n"
    assert execute(["predict", str(tmp_path), *files]) == 2


@pytest.mark.heavy
def test_a_run_starts_from_anothers_weights_and_then_claims_no_epsilon(run, tmp_path):
    settings = helpers.QUICK | {
        "start.path": str(run.folder),
        "training.learning_rate": 0,
        "seed": 9,
    }
    summary = jswarm.train(
        "quickstart", settings | {"privacy.name": "dp_sgd", "rounds": 1}, tmp_path
    ).summary
    chex.assert_trees_all_close(
        *(jswarm.load_model(f).variables for f in (tmp_path, run.folder)), atol=1e-7
    )
    assert summary["epsilon"] is None and summary["gradient_epsilon"] > 0


def test_another_network_takes_only_what_fits_and_only_if_asked(run):
    settings = helpers.QUICK | {"start.path": str(run.folder), "network.hidden": (16, 7)}
    with pytest.raises(jswarm.InputError, match=r"dense2.\w+ is .* there.*start.partial"):
        jswarm.prepare(jswarm.configure("quickstart", settings))
    experiment, data = jswarm.prepare(
        jswarm.configure("quickstart", settings | {"start.partial": True})
    )
    params = jswarm.init(helpers.key(), experiment, data).model["params"]
    chex.assert_trees_all_equal(
        params["dense1"], jswarm.load_model(run.folder).variables["params"]["dense1"]
    )
    assert params["dense2"]["kernel"].shape == (16, 7)


def by_the_specification(graph, inputs):
    """Runs dense NIR nodes by Euler's method, from their equations. A loop takes one step."""
    dt, sources = graph.metadata["dt"], {}
    for source, target in graph.edges:
        sources.setdefault(target, []).append(source)
    order, outputs, voltages = ["input"], {}, {}
    for name in order:
        order += [
            target for source, target in graph.edges if source == name and target not in order
        ]
    for x in inputs:
        outputs["input"] = x
        for name in order[1:]:
            node, v = graph.nodes[name], voltages.get(name, 0)
            x = sum(outputs.get(source, 0) for source in sources[name])
            if isinstance(node, nir.Affine | nir.Linear):
                x = x @ node.weight.T + getattr(node, "bias", 0)
            elif isinstance(node, nir.Scale):
                x = x * node.scale
            elif isinstance(node, nir.Threshold):
                x = 1.0 * (x > node.threshold)
            elif isinstance(node, nir.I):
                x = voltages[name] = v + dt * node.r * x
            elif isinstance(node, nir.LI | nir.LIF):
                x = voltages[name] = v + dt / node.tau * (node.v_leak - v + node.r * x)
            if isinstance(node, nir.LIF):
                x = 1.0 * (x > node.v_threshold)
                voltages[name] = np.where(x, node.v_reset, voltages[name])
            outputs[name] = x
        yield outputs["output"]


@pytest.mark.parametrize("neuron", [snn.Lif(0.6, 0.3), snn.Leaky(0.8, 0.7), snn.Leaky(1.0)])
def test_an_export_means_the_same_spikes(tmp_path, neuron):
    model = untrained(snn.Mlp((11,), neuron=neuron), (9, 5))
    model.export_nir(tmp_path / "model.nir")
    inputs = np.random.default_rng(1).random((6, 9, 5))
    spikes = list(
        by_the_specification(
            nir.read(tmp_path / "model.nir"), model.transform(inputs).swapaxes(0, 1)
        )
    )
    assert 0.05 < np.mean(spikes) < 0.95
    np.testing.assert_array_equal(spikes, model.outputs(inputs))


def test_an_export_holds_a_learnt_decay_and_a_centred_readout(tmp_path):
    model = untrained(snn.Mlp((11,), readout="centred", neuron=snn.Plif(0.5, 0.3)), (9, 5))
    model.variables["params"]["layer1"]["w"] += 1
    model.export_nir(tmp_path / "model.nir")
    inputs, graph = np.random.default_rng(1).random((6, 9, 5)), nir.read(tmp_path / "model.nir")
    outputs = list(by_the_specification(graph, model.transform(inputs).swapaxes(0, 1)))
    assert np.std(outputs) > 0.01
    np.testing.assert_allclose(outputs, model.outputs(inputs), atol=1e-5)


def test_the_command_exports_and_what_nir_cannot_hold_is_refused(run, tmp_path):
    assert execute(["export", str(run.folder), f"--output={tmp_path / 'a.nir'}"]) == 0
    assert nir.read(tmp_path / "a.nir").nodes["dense1"].weight.shape == (16, 784)
    for network, message in (
        (snn.Mlp((3,), neuron=snn.Refractory()), "lif or leaky"),
        (snn.ConvNet((2,), (3,), "group"), "no GroupNorm"),
    ):
        with pytest.raises(jswarm.InputError, match=message):
            untrained(network, (4, 4, 1)).export_nir(tmp_path / "b.nir")


@pytest.mark.peer
@pytest.mark.parametrize("library", ["spikingjelly", "snntorch"])
@pytest.mark.parametrize("convolutional", [False, True])
def test_another_library_reads_an_export_and_gives_the_same_spikes(
    tmp_path, library, convolutional
):
    import torch
    from snntorch.import_nir import import_from_nir
    from spikingjelly.activation_based import nir_exchange

    neuron = snn.Lif(0.6, 0.1)
    network = snn.ConvNet((3, 5), (11,), votes=2, steps=7, neuron=neuron)
    model = untrained(network if convolutional else snn.Mlp((11,), 7, neuron=neuron), (8, 12, 2))
    model.export_nir(tmp_path / "model.nir")
    inputs = np.random.default_rng(1).random((6, 8, 12, 2), np.float32)
    batch = torch.tensor(np.array(model.transform(inputs)))
    batch = batch.permute(0, 3, 1, 2) if convolutional else batch.flatten(1)

    def steps(example):
        graph, state = nir.read(tmp_path / "model.nir"), None
        net = (import_from_nir if library == "snntorch" else nir_exchange.import_from_nir)(graph)
        for _ in range(7):
            output, state = net(example if library == "snntorch" else example[None], state)
            yield output.detach().numpy().ravel()

    spikes = np.stack([list(steps(example)) for example in batch], 1)
    assert 0.05 < spikes.mean() < 0.95
    np.testing.assert_array_equal(spikes, model.outputs(inputs))
