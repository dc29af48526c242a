"""A trained network as a graph in the Neuromorphic Intermediate Representation."""

import io
import itertools
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.files import atomic_write
from jswarm.data import Transform
from jswarm.runs.config import schema
from jswarm.snn import BatchNorm, Classifier, ConvNet, Leaky, Lif, Mlp, Plif, Variables

try:
    import nir
except ImportError:
    raise InputError('Exporting needs nir: install jswarm with ".[nir]".') from None

STEP_S = 1e-4
"""NIR's time is continuous. snnTorch and SpikingJelly read it in steps of this length."""


class Exportable(Protocol):
    """What a graph is made from."""

    @property
    def classifier(self) -> Classifier: ...
    @property
    def variables(self) -> Variables: ...
    @property
    def transform(self) -> Transform: ...
    @property
    def input_shape(self) -> tuple[int, ...]: ...
    @property
    def class_names(self) -> tuple[str, ...]: ...


def write_nir(model: Exportable, path: Path) -> None:
    """Inputs are normalised, and flat; or for a convolution, with their channels first."""
    network: Any = model.classifier.network
    if type(network) not in (Mlp, ConvNet) or type(network.neuron) not in (Lif, Plif, Leaky):
        raise InputError(
            "NIR export takes the networks mlp and conv, with plif, lif or leaky neurons."
        )
    if getattr(network, "norm", None) == "group":
        raise InputError("NIR has no GroupNorm, which cannot be folded into the weights.")
    graph = _Graph(network.neuron, model.variables["params"])
    (_add_mlp if isinstance(network, Mlp) else _add_conv_net)(graph, model)
    graph.add("output", nir.Output(np.array([len(model.class_names)])))
    metadata = {"dt": STEP_S, "steps": network.steps, "class_names": "\n".join(model.class_names)}
    metadata |= {f"input_{key}": value for key, value in schema.describe(model.transform).items()}
    if isinstance(network, Mlp):
        metadata |= {"frames_per_step": network.frames_per_step, "context": network.context}
    content = io.BytesIO()
    nir.write(content, nir.NIRGraph(graph.nodes, graph.edges(), metadata=metadata))
    with atomic_write(path) as file:
        file.write(content.getvalue())


class _Graph:
    """A chain of nodes, and the loops that reset neurons by subtraction."""

    def __init__(self, neuron: Lif | Leaky, params: dict[str, Any]) -> None:
        self.neuron, self.params = neuron, params
        self.nodes: dict[str, Any] = {}
        self.chain: list[str] = []
        self.loops: list[tuple[str, str]] = []

    def add(self, name: str, node: Any) -> None:
        self.nodes[name] = node
        self.chain.append(name)

    def edges(self) -> list[tuple[str, str]]:
        return [*itertools.pairwise(self.chain), *self.loops]

    def add_neurons(self, name: str, shape: tuple[int, ...]) -> None:
        learnt = self.params.get(name, {})
        neuron: Any = self.neuron.in_layer(lambda name, first, last=None: learnt[name])
        ones, decay, threshold = np.ones(shape), neuron.decay, neuron.threshold
        if isinstance(neuron, Lif):
            self.add(name, nir.LIF(ones * STEP_S / (1 - decay), ones, 0 * ones, threshold * ones))
            return
        # NIR's own neurons reset to a fixed voltage, so each spike is fed back as a current.
        voltage, reset, gain = f"{name}_voltage", f"{name}_reset", ones / (1 - decay or STEP_S)
        self.add(voltage, nir.LI(gain * STEP_S, gain, 0 * ones) if decay < 1 else nir.I(gain))
        self.add(name, nir.Threshold(threshold * ones))
        self.nodes[reset] = nir.Scale(-threshold * ones)
        self.loops += [(name, reset), (reset, voltage)]


def _add_mlp(graph: _Graph, model: Exportable) -> None:
    network: Any = model.classifier.network
    graph.add("input", nir.Input(np.array(model.variables["params"]["dense1"]["kernel"].shape[:1])))
    for i in range(1, len(network.hidden) + 2):
        layer = model.variables["params"][f"dense{i}"]
        if "bias" in layer:
            graph.add(f"dense{i}", nir.Affine(layer["kernel"].T, layer["bias"]))
        else:  # A centred readout.
            graph.add(f"dense{i}", nir.Linear((layer["kernel"] - layer["kernel"].mean(0)).T))
        if i <= len(network.hidden) or network.readout == "spikes":
            graph.add_neurons(f"layer{i}", layer["bias"].shape)


def _add_conv_net(graph: _Graph, model: Exportable) -> None:
    network: Any = model.classifier.network
    params, (height, width, channels) = model.variables["params"], model.input_shape
    graph.add("input", nir.Input(np.array([channels, height, width])))
    for i, channels in enumerate(network.channels, 1):
        norm, running = params[f"norm{i}"], model.variables["batch_stats"][f"norm{i}"]
        gain = norm["scale"] / np.sqrt(running["var"] + BatchNorm.epsilon)
        kernel = (params[f"conv{i}"]["kernel"] * gain).transpose(3, 2, 0, 1)
        bias = norm["bias"] - running["mean"] * gain
        graph.add(f"conv{i}", nir.Conv2d((height, width), kernel, 1, 1, 1, 1, bias))
        graph.add_neurons(f"layer{i}", (channels, height, width))
        graph.add(f"pool{i}", nir.AvgPool2d(np.array([2, 2]), np.array([2, 2]), np.array([0, 0])))
        height, width = height // 2, width // 2
    shape = channels, height, width
    graph.add("flatten", nir.Flatten({"input": np.array(shape)}, start_dim=0))
    for i in range(1, len(network.hidden) + 2):
        weight = params[f"dense{i}"]["kernel"].T
        if i == 1:  # jswarm flattens with the channels last.
            images = weight.reshape(-1, height, width, channels)
            weight = np.moveaxis(images, 3, 1).reshape(weight.shape)
        graph.add(f"dense{i}", nir.Linear(weight))
        graph.add_neurons(f"layer{len(network.channels) + i}", weight.shape[:1])
    votes = np.eye(len(model.class_names), dtype=np.float32).repeat(network.votes, 1)
    graph.add("votes", nir.Linear(votes / network.votes))
