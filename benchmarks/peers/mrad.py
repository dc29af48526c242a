"""The round of `mrad`, with every UAV training, in PyTorch."""

import functools
from collections.abc import Callable

import torch
from torch import nn

from benchmarks.peers.fedavg import Workload, plain_round

MOMENTUM = 0.5


def stock(work: Workload) -> Callable[[Workload], float]:
    model = nn.Sequential(
        nn.Flatten(),
        *(nn.Linear(784, 200), nn.ReLU()),
        *(nn.Linear(200, 200), nn.ReLU()),
        nn.Linear(200, 10),
    )
    sgd = functools.partial(torch.optim.SGD, lr=work.learning_rate, momentum=MOMENTUM)
    loss = nn.functional.cross_entropy
    return lambda work: plain_round(model, loss, sgd, work, test_batch_size=1000)
