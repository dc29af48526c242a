"""Federated averaging as a plain PyTorch loop over clients."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch


class Workload(NamedTuple):
    """The data and settings that jswarm ran with."""

    shards: list[tuple[torch.Tensor, torch.Tensor]]
    test: tuple[torch.Tensor, torch.Tensor]
    batch_size: int
    epochs: int
    learning_rate: float

    @classmethod
    def load(cls, path: str) -> "Workload":
        stored = dict(np.load(path))

        def split(name: str) -> tuple[torch.Tensor, torch.Tensor]:
            images = torch.from_numpy(stored[f"{name}_inputs"]).float()
            images = images.sub_(float(stored["mean"])).div_(float(stored["std"]))
            labels = torch.from_numpy(stored[f"{name}_labels"]).long()
            return images.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format), labels

        images, labels = split("train")
        rows = [
            stored["indices"][a : a + n]
            for a, n in zip(stored["start"], stored["size"], strict=True)
        ]
        settings = (stored[name].item() for name in cls._fields[2:])
        return cls([(images[r], labels[r]) for r in rows], split("test"), *settings)

    def shortened(self) -> "Workload":
        """Enough of it to meet every batch shape, for warming up."""
        kept = 2 * self.batch_size + len(self.shards[0][1]) % self.batch_size
        return self._replace(shards=[(x[:kept], y[:kept]) for x, y in self.shards], epochs=1)


@torch.no_grad()
def accuracy(model: Callable, work: Workload, batch_size: int) -> float:
    batches = zip(*(tensor.split(batch_size) for tensor in work.test), strict=True)
    return sum((model(x).argmax(1) == y).sum().item() for x, y in batches) / len(work.test[1])


def plain_round(
    model: torch.nn.Module,
    loss: Callable,
    optimizer: Callable[[Iterable], torch.optim.Optimizer],
    work: Workload,
    test_batch_size: int,
) -> float:
    """Trains each client in turn, leaves their mean in `model`, and returns its accuracy."""
    start = {name: value.clone() for name, value in model.state_dict().items()}
    mean = {name: torch.zeros(value.shape) for name, value in start.items()}
    examples = sum(len(labels) for _, labels in work.shards)
    model.train()
    for images, labels in work.shards:
        model.load_state_dict(start)
        local = optimizer(model.parameters())
        for _ in range(work.epochs):
            for rows in torch.randperm(len(labels)).split(work.batch_size):
                local.zero_grad()
                loss(model(images[rows]), labels[rows]).backward()
                local.step()
        for name, value in model.state_dict().items():
            mean[name] += value * (len(labels) / examples)
    model.load_state_dict(mean)
    return accuracy(model.eval(), work, test_batch_size)
