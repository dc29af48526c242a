"""The round of `shang` in SpikingJelly."""

import functools
from collections.abc import Callable

import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

from benchmarks.peers.fedavg import Workload, plain_round

STEPS = 6


def lif() -> nn.Module:
    return neuron.LIFNode(tau=2.0, detach_reset=True, surrogate_function=surrogate.ATan(3.0))


class Net(nn.Module):
    """In multi-step mode. With `hoist`, the still image is convolved once and not at each step."""

    def __init__(self, hoist: bool, dropout: float = 0.5) -> None:
        super().__init__()
        self.hoist = hoist
        self.first = nn.Sequential(nn.Conv2d(1, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32))
        self.rest = nn.Sequential(
            *(lif(), layer.AvgPool2d(2)),
            *(layer.Conv2d(32, 32, 3, padding=1, bias=False), layer.BatchNorm2d(32)),
            *(lif(), layer.AvgPool2d(2), layer.Flatten()),
            *(layer.Dropout(dropout), layer.Linear(32 * 7 * 7, 512, bias=False), lif()),
            *(layer.Dropout(dropout), layer.Linear(512, 100, bias=False), lif()),
            layer.VotingLayer(10),
        )
        functional.set_step_mode(self.rest, "m")

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.hoist:
            currents = self.first(images).expand(STEPS, -1, -1, -1, -1)
        else:
            currents = functional.seq_to_ann_forward(images.repeat(STEPS, 1, 1, 1, 1), self.first)
        return self.rest(currents).mean(0)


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


def stock(work: Workload) -> Callable[[Workload], float]:
    adam = functools.partial(torch.optim.Adam, lr=work.learning_rate)
    model = Resetting(Net(hoist=False))
    return lambda work: plain_round(model, loss, adam, work, test_batch_size=50)


def tuned(work: Workload) -> Callable[[Workload], float]:
    adam = functools.partial(torch.optim.Adam, lr=work.learning_rate, fused=True)
    net = Net(hoist=True).to(memory_format=torch.channels_last)
    model = Resetting(torch.compile(net, dynamic=False))
    return lambda work: plain_round(model, loss, adam, work, test_batch_size=50)
