"""A round of `vgg` or of `resnet` in SpikingJelly. Its modules have jswarm's names."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

from benchmarks.peers import fedavg
from benchmarks.peers.shang import Resetting
from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant


def lif() -> nn.Module:
    return neuron.LIFNode(2.0, detach_reset=True, surrogate_function=surrogate.ATan(3.0))


class Unit(nn.Module):
    """With `steps`, it takes a still image, which it convolves once."""

    def __init__(
        self, fan_in: int, width: int, stride: int = 1, size: int = 3, steps: int | None = None
    ) -> None:
        super().__init__()
        self.conv = layer.Conv2d(fan_in, width, size, stride, size // 2, bias=False)
        self.norm, self.neurons, self.steps = layer.BatchNorm2d(width), lif(), steps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        currents = self.norm(self.conv(x[None] if self.steps else x))
        return self.neurons(currents.expand(self.steps or len(x), -1, -1, -1, -1))


class Vgg(nn.Sequential):
    def __init__(
        self, channels: Sequence[int], depths: Sequence[int], steps: int, side: int
    ) -> None:
        super().__init__()
        fan_in, count = 3, 0
        for width, depth in zip(channels, depths, strict=True):
            for _ in range(depth):
                count += 1
                self.add_module(f"layer{count}", Unit(fan_in, width, steps=steps * (count == 1)))
                fan_in = width
            self.add_module(f"pool{count}", layer.AvgPool2d(2))
        self.flatten = layer.Flatten()
        self.dense1 = layer.Linear(fan_in * (side >> len(channels)) ** 2, 10, bias=False)


class Block(nn.Module):
    def __init__(self, fan_in: int, width: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = Unit(fan_in, width, stride), Unit(width, width)
        self.shortcut = Unit(fan_in, width, stride, size=1) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x)) + self.shortcut(x)


class ResNet(nn.Sequential):
    def __init__(
        self, channels: Sequence[int], depths: Sequence[int], steps: int, side: int
    ) -> None:
        super().__init__()
        self.stem, fan_in, count = Unit(3, channels[0], steps=steps), channels[0], 0
        for width, depth in zip(channels, depths, strict=True):
            for i in range(depth):
                count += 1
                self.add_module(f"block{count}", Block(fan_in, width, 1 + (count > 1 and i == 0)))
                fan_in = width
        self.pool, self.flatten = layer.AdaptiveAvgPool2d(1), layer.Flatten()
        self.dense1 = layer.Linear(fan_in, 10)


def network(settings: dict[str, Any], side: int) -> nn.Module:
    sizes = (settings[f"network.{key}"] for key in ("channels", "depths", "steps"))
    net = {"vgg": Vgg, "resnet": ResNet}[settings["network.name"]](*sizes, side)
    functional.set_step_mode(net, "m")
    return net


def loss(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(outputs.mean(0), labels)


def contestant(work: ClientUpdates, compiled: bool) -> Contestant:
    net = network(work.settings, work.test[0].shape[1]).to(memory_format=torch.channels_last)
    net = Resetting(torch.compile(net, dynamic=False) if compiled else net)
    adam = functools.partial(torch.optim.Adam, lr=work.learning_rate, fused=True)
    return fedavg.in_turn(net, loss, adam, work, work.batch_size, lambda x: x.mean(0))


tuned = functools.partial(contestant, compiled=True)
eager = functools.partial(contestant, compiled=False)
