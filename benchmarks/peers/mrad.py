"""The round of `mrad`, with every UAV training, in PyTorch."""

import functools
import itertools

import torch
from torch import nn

from benchmarks.peers import fedavg
from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant

loss = nn.functional.cross_entropy


def mlp(work: ClientUpdates) -> nn.Module:
    widths = itertools.pairwise([784, *work.settings["network.hidden"], work.settings["classes"]])
    layers = [layer for pair in widths for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *layers[:-1])


def sgd(work: ClientUpdates) -> functools.partial:
    momentum = work.settings["training.optimizer.momentum"]
    return functools.partial(torch.optim.SGD, lr=work.learning_rate, momentum=momentum)


def stock(work: ClientUpdates) -> Contestant:
    return fedavg.in_turn(mlp(work), loss, sgd(work), work, test_batch_size=1000)


def tuned(work: ClientUpdates) -> Contestant:
    """All clients' steps at once: `vmap` of `grad` and the update, compiled together."""
    model, momentum = mlp(work).to(work.device), work.settings["training.optimizer.momentum"]
    shards, test = fedavg.stacked_shards(work), fedavg.tensors(work.test, work.device)
    rate = work.learning_rate

    def client_loss(params: dict, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return loss(torch.func.functional_call(model, params, inputs), labels)

    @torch.compile(dynamic=False, mode="reduce-overhead" if work.device == "cuda" else None)
    def step(params: dict, velocity: dict, inputs: torch.Tensor, labels: torch.Tensor) -> None:
        gradients = torch.func.vmap(torch.func.grad(client_loss))(params, inputs, labels)
        for name, gradient in gradients.items():
            params[name].sub_(rate * velocity[name].mul_(momentum).add_(gradient))

    @torch.no_grad()
    def run_round() -> float:
        params = {
            n: p.expand(len(work.shards), *p.shape).clone() for n, p in model.named_parameters()
        }
        velocity = {name: torch.zeros_like(value) for name, value in params.items()}
        for batch in fedavg.stacked_batches(*shards, work):
            step(params, velocity, *batch)
        model.load_state_dict({name: value.mean(0) for name, value in params.items()})
        return fedavg.accuracy(model, test, 1000)

    run_round()
    fedavg.load_weights(model, work, "first")
    return Contestant(fedavg.VERSION, run_round, lambda: fedavg.check(model, loss, work))
