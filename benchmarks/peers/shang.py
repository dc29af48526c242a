"""The round of `shang` in SpikingJelly, at any size."""

import functools
import itertools
from collections.abc import Sequence

import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

from benchmarks.peers import fedavg
from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant


class Net(nn.Module):
    """In multi-step mode. With `hoist`, the still image is convolved once and not at each step.

    With several `clients`, their images are side by side as channels, and each layer is grouped.
    """

    def __init__(
        self,
        hoist: bool,
        dropout: float = 0.5,
        channels: Sequence[int] = (32, 32),
        hidden: Sequence[int] = (512,),
        steps: int = 6,
        side: int = 28,
        spiking: bool = True,
        clients: int = 1,
    ) -> None:
        super().__init__()
        self.hoist, self.steps = hoist, steps if spiking else 1

        def unit() -> nn.Module:
            atan = surrogate.ATan(3.0)
            return (
                neuron.LIFNode(2.0, detach_reset=True, surrogate_function=atan)
                if spiking
                else nn.ReLU()
            )

        def block(library: object, fan_in: int, width: int) -> list[nn.Module]:
            sizes = clients * fan_in, clients * width, 3
            return [
                library.Conv2d(*sizes, padding=1, groups=clients, bias=False),
                library.BatchNorm2d(sizes[1]),
            ]

        self.first, layers = nn.Sequential(*block(nn, 1, channels[0])), [unit(), layer.AvgPool2d(2)]
        for pair in itertools.pairwise(channels):
            layers += [*block(layer, *pair), unit(), layer.AvgPool2d(2)]
        layers.append(layer.Flatten())
        for pair in itertools.pairwise([channels[-1] * (side >> len(channels)) ** 2, *hidden, 100]):
            dense = layer.Linear(*pair, bias=False) if clients == 1 else Batched(clients, *pair)
            layers += [layer.Dropout(dropout), dense, unit()]
        self.rest = nn.Sequential(*layers[: None if spiking else -1], layer.VotingLayer(10))
        functional.set_step_mode(self.rest, "m")

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.hoist:
            currents = self.first(images).expand(self.steps, -1, -1, -1, -1)
        else:
            currents = functional.seq_to_ann_forward(
                images.repeat(self.steps, 1, 1, 1, 1), self.first
            )
        return self.rest(currents).mean(0)


class Batched(nn.Module):
    """A dense layer for each client."""

    def __init__(self, clients: int, fan_in: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(clients * width, fan_in))
        self.clients = clients

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.unflatten(-1, (self.clients, -1))
        weight = self.weight.unflatten(0, (self.clients, -1))
        return torch.einsum("tbki,koi->tbko", x, weight).flatten(2)


class Resetting(nn.Module):
    """Puts the neurons at rest before each batch, outside any compiled graph."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net
        self.stateful = [module for module in net.modules() if hasattr(module, "reset")]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        for module in self.stateful:
            module.reset()
        return self.net(images)


def loss(rates: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.mse_loss(rates, nn.functional.one_hot(labels, 10).float())


def network(work: ClientUpdates, hoist: bool = True, clients: int = 1) -> Net:
    sizes = (work.settings[f"network.{key}"] for key in ("dropout", "channels", "hidden", "steps"))
    spiking = work.settings["network.neuron.name"] != "relu"
    return Net(hoist, *sizes, work.test[0].shape[1], spiking, clients)


def _in_turn(net: nn.Module, work: ClientUpdates, fused: bool = True) -> Contestant:
    adam = functools.partial(torch.optim.Adam, lr=work.learning_rate, fused=fused)
    error = loss if work.settings["loss.name"] == "rate_mse" else nn.functional.cross_entropy
    return fedavg.in_turn(Resetting(net), error, adam, work, 50 if work.device == "cpu" else 1000)


def stock(work: ClientUpdates) -> Contestant:
    return _in_turn(network(work, hoist=False), work, fused=False)


def hoisted(work: ClientUpdates) -> Contestant:
    return _in_turn(network(work).to(memory_format=torch.channels_last), work)


def tuned(work: ClientUpdates) -> Contestant:
    net = network(work).to(memory_format=torch.channels_last)
    return _in_turn(torch.compile(net, dynamic=False), work)


def _with_kernels(backend: str, work: ClientUpdates) -> Contestant:
    net = network(work)
    functional.set_backend(net, backend, neuron.LIFNode)
    return _in_turn(net, work)


triton = functools.partial(_with_kernels, "triton")
cupy = functools.partial(_with_kernels, "cupy")


def grouped(work: ClientUpdates) -> Contestant:
    """Every client in one network, compiled."""
    clients, one = len(work.shards), Resetting(network(work)).to(work.device)
    net = network(work, clients=clients).to(work.device)
    swarm = Resetting(torch.compile(net, dynamic=False))
    shards, test = fedavg.stacked_shards(work), fedavg.tensors(work.test, work.device)

    def run_round() -> float:
        start = one.net.state_dict()
        net.load_state_dict(
            {k: torch.cat([x] * clients) if x.ndim else x for k, x in start.items()}
        )
        adam = torch.optim.Adam(net.parameters(), work.learning_rate, fused=True)
        for images, labels in fedavg.stacked_batches(*shards, work):
            adam.zero_grad()
            rates = swarm(images.squeeze(2).transpose(0, 1)).unflatten(1, (clients, -1))
            (clients * loss(rates, labels.T)).backward()
            adam.step()
        ends = net.state_dict().items()
        one.net.load_state_dict(
            {k: x.unflatten(0, (clients, -1)).mean(0) if x.ndim else x for k, x in ends}
        )
        return fedavg.accuracy(one.eval(), test, 1000)

    run_round()
    fedavg.load_weights(one, work, "first")
    return Contestant(fedavg.VERSION, run_round, lambda: fedavg.check(one, loss, work))


class Private(nn.Module):
    """The same layers for Opacus, which needs the batch first: time is folded into the height."""

    def __init__(self, work: ClientUpdates) -> None:
        super().__init__()
        net = network(work)
        self.steps, self.first = net.steps, net.first[0]
        self.norms = nn.ModuleList(nn.GroupNorm(8, c) for c in work.settings["network.channels"])
        convs = [m for m in net.rest if isinstance(m, nn.Conv2d)]
        self.convs = nn.ModuleList(
            nn.Conv2d(m.in_channels, m.out_channels, 3, 1, 1, bias=False) for m in convs
        )
        dense = [m for m in net.rest if isinstance(m, nn.Linear)]
        self.dense = nn.ModuleList(nn.Linear(m.in_features, m.out_features, False) for m in dense)
        self.drops = nn.ModuleList(m for m in net.rest if isinstance(m, layer.Dropout))
        self.units = nn.ModuleList(m for m in net.rest if isinstance(m, neuron.LIFNode))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        units = iter(self.units)

        def fire(x: torch.Tensor) -> torch.Tensor:
            return functional.seq_to_ann_forward(next(units)(x), nn.AvgPool2d(2))

        x = fire(self.norms[0](self.first(images)).expand(self.steps, -1, -1, -1, -1))
        for conv, norm in zip(self.convs, self.norms[1:], strict=True):
            tall = nn.functional.pad(x.permute(1, 2, 0, 3, 4), (0, 0, 0, 1)).flatten(2, 3)
            x = conv(tall).unflatten(2, (self.steps, -1))[:, :, :, :-1]
            x = fire(norm(x.flatten(2, 3)).unflatten(2, (self.steps, -1)).permute(2, 0, 1, 3, 4))
        x = x.flatten(2)
        for drop, dense in zip(self.drops, self.dense, strict=True):
            x = next(units)(dense(drop(x).transpose(0, 1)).transpose(0, 1))
        return x.unflatten(2, (10, -1)).mean((0, 3))


def private(work: ClientUpdates) -> Contestant:
    return _in_turn(Private(work), work)
