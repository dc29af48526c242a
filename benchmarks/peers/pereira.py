"""A private step of `pereira` in snnTorch with Opacus, as their manuals show them."""

import itertools
import time

import opacus
import snntorch
import torch
from snntorch import surrogate
from torch import nn


class Net(nn.Module):
    """Each dense layer is applied once to `[batch, time, features]`, as Opacus handles best."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        widths = itertools.pairwise([20, 256, 256, 256, classes])
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        # In a list, so that Opacus does not take the neuron's constants for BatchNorm's buffers.
        self.neuron = [snntorch.Leaky(beta=0.9, spike_grad=surrogate.fast_sigmoid(25))]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            currents = layer(x)
            voltage, spikes = torch.zeros_like(currents[:, 0]), []
            for current in currents.unbind(1):
                spike, voltage = self.neuron[0](current, voltage)
                spikes.append(spike)
            x = torch.stack(spikes, 1)
        return x


def loss(spikes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    target = 5 + 45 * nn.functional.one_hot(labels, spikes.shape[-1])
    return (spikes.sum(1) - target).square().mean() / spikes.shape[1]


def make_private(net: Net, noise_multiplier: float, clip_norm: float, batch_size: int) -> tuple:
    model = opacus.GradSampleModule(net)
    optimizer = opacus.optimizers.DPOptimizer(
        torch.optim.Adam(model.parameters(), 1e-3),
        noise_multiplier=noise_multiplier,
        max_grad_norm=clip_norm,
        expected_batch_size=batch_size,
    )
    return model, optimizer


def step_s(inputs: torch.Tensor, labels: torch.Tensor, batch_size: int, steps: int) -> float:
    """The mean time of a step on Poisson batches."""
    model, optimizer = make_private(Net(int(labels.max()) + 1), 1.0, 1.0, batch_size)
    for step in range(-2, steps):
        if step == 0:
            began = time.perf_counter()
        rows = torch.rand(len(labels)) < batch_size / len(labels)
        optimizer.zero_grad()
        loss(model(inputs[rows].float()), labels[rows]).backward()
        optimizer.step()
    return (time.perf_counter() - began) / steps


if __name__ == "__main__":
    import sys

    import numpy as np

    torch.manual_seed(0)
    stored = np.load(sys.argv[1])
    clips = torch.from_numpy(stored["inputs"]), torch.from_numpy(stored["labels"]).long()
    print(step_s(*clips, int(sys.argv[2]), int(sys.argv[3])))
