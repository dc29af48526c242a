"""The private round of `pereira` in snnTorch with Opacus."""

import functools
import itertools
from collections.abc import Sequence

import snntorch
import torch
from snntorch import surrogate
from torch import nn

from benchmarks.peers import fedavg
from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant


class Net(nn.Module):
    """Each dense layer is applied once to `[batch, time, features]`, as Opacus handles best."""

    def __init__(self, classes: int, hidden: Sequence[int] = (256,) * 3, compiled: bool = False):
        super().__init__()
        widths = itertools.pairwise([20, *hidden, classes])
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        # In a list, so that Opacus does not take the neuron's constants for BatchNorm's buffers.
        self.neuron = [snntorch.Leaky(beta=0.9, spike_grad=surrogate.fast_sigmoid(25))]
        # Ten steps at a time, since all 200 take too long to compile.
        self.fire = torch.compile(self._fire, dynamic=True) if compiled else self._fire

    def _fire(self, currents: torch.Tensor, voltage: torch.Tensor) -> tuple:
        spikes = []
        for current in currents.unbind(1):
            spike, voltage = self.neuron[0](current, voltage)
            spikes.append(spike)
        return torch.stack(spikes, 1), voltage

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.neuron[0].to(x.device)
        for layer in self.layers:
            currents, pieces = layer(x), []
            voltage = torch.zeros_like(currents[:, 0], requires_grad=torch.is_grad_enabled())
            for piece in currents.split(10, 1):
                spikes, voltage = self.fire(piece, voltage)
                pieces.append(spikes)
            x = torch.cat(pieces, 1)
        return x


def loss(spikes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    target = 5 + 45 * nn.functional.one_hot(labels, spikes.shape[-1])
    return (spikes.sum(1) - target).square().mean() / spikes.shape[1]


def stock(work: ClientUpdates, compiled: bool = False) -> Contestant:
    net = Net(work.settings["classes"], work.settings["network.hidden"], compiled)
    adam = functools.partial(torch.optim.Adam, lr=work.learning_rate)
    return fedavg.in_turn(net, loss, adam, work, 64, readout=lambda spikes: spikes.sum(1))


def tuned(work: ClientUpdates) -> Contestant:
    torch._dynamo.config.recompile_limit = 64
    return stock(work, compiled=True)
