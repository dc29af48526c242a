"""Federated averaging in PyTorch."""

import copy
import functools
from collections.abc import Callable

import opacus
import torch
from torch import nn

from benchmarks.peers.work import ClientUpdates, Examples
from benchmarks.race import Contestant

VERSION = f"torch {torch.__version__}"
Tensors = tuple[torch.Tensor, torch.Tensor]

# Equal precision: cuDNN would convolve in tensorfloat32.
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
torch.manual_seed(0)


def tensors(examples: Examples, device: str) -> Tensors:
    inputs, labels = (torch.from_numpy(array) for array in examples)
    if inputs.ndim == 4:
        inputs = inputs.permute(0, 3, 1, 2)
    return inputs.clone(memory_format=torch.contiguous_format).to(device), labels.long().to(device)


@torch.no_grad()
def load_weights(model: nn.Module, work: ClientUpdates, which: str) -> None:
    """Copies jswarm's `first` or `trained` weights, layer by layer."""
    kinds = {"conv": nn.Conv2d, "norm": (nn.BatchNorm2d, nn.GroupNorm), "dense": nn.Linear}
    names = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    channels = [m.out_channels for m in model.modules() if isinstance(m, nn.Conv2d)]
    for path, array in work.weights.items():
        root, _, *layers, name = path.split(".")
        if root != which:
            continue
        layer, kind = layers[-1], layers[-1].rstrip("0123456789")
        if len(layers) > 1:  # Within a block, which has the same name there.
            (module,) = [m for n, m in model.named_modules() if n.endswith(".".join(layers))]
        else:
            alike = [m for m in model.modules() if isinstance(m, kinds[kind])]
            module = alike[int(layer[len(kind) :]) - 1]
        value = torch.from_numpy(array)
        if layer == "dense1" and name == "kernel" and channels:  # Torch flattens channels first.
            value = value.unflatten(0, (-1, channels[-1])).transpose(0, 1).flatten(0, 1)
        order = {4: (3, 2, 0, 1), 2: (1, 0), 1: (0,)}[value.ndim]
        getattr(module, names.get(name, name)).copy_(value.permute(order))


def make_private(
    net: nn.Module, noise: float, clip_norm: float, batch_size: int, rate: float = 1e-3
) -> torch.optim.Optimizer:
    """Adam under Opacus, for a net that has its hooks."""
    adam = torch.optim.Adam(net.parameters(), rate, fused=True)
    return opacus.optimizers.DPOptimizer(
        adam, noise_multiplier=noise, max_grad_norm=clip_norm, expected_batch_size=batch_size
    )


def check(model: nn.Module, loss: Callable, work: ClientUpdates) -> tuple[float, float]:
    load_weights(model, work, "trained")
    inputs, labels = tensors(work.checked, work.device)
    model.train().zero_grad()  # Opacus works only while training.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d) or "Dropout" in type(module).__name__:
            module.eval()
    with torch.compiler.set_stance("force_eager"):
        value = loss(model(inputs), labels)
        value.backward()
    gradients = [p.grad for p in model.parameters()]
    if "noise_multiplier" in work.settings:
        make_private(model, 0.0, work.settings["privacy.clip_norm"], 1).clip_and_accumulate()
        gradients = [p.summed_grad for p in model.parameters()]
    return value.item(), torch.nn.utils.get_total_norm(gradients).item()


@torch.no_grad()
def accuracy(predict: Callable, test: Tensors, batch_size: int) -> float:
    batches = zip(*(tensor.split(batch_size) for tensor in test), strict=True)
    return sum((predict(x).argmax(1) == y).sum() for x, y in batches).item() / len(test[1])


def train_client(
    model: nn.Module, loss: Callable, optimizer: Callable, shard: Tensors, work: ClientUpdates
) -> None:
    (inputs, labels), local = shard, optimizer(model.parameters())
    private = "noise_multiplier" in work.settings
    if private:
        noise, clip_norm = (work.settings[k] for k in ("noise_multiplier", "privacy.clip_norm"))
        local = make_private(model, noise, clip_norm, work.batch_size, work.learning_rate)
    for _ in range(work.epochs):
        for rows in torch.randperm(len(labels), device=work.device).split(work.batch_size):
            if private:
                rows = torch.rand(len(labels), device=work.device) < work.batch_size / len(labels)
            local.zero_grad()
            loss(model(inputs[rows]), labels[rows]).backward()
            local.step()
    local.zero_grad()


def in_turn(
    model: nn.Module,
    loss: Callable,
    optimizer: Callable,
    work: ClientUpdates,
    test_batch_size: int,
    readout: Callable = lambda outputs: outputs,
) -> Contestant:
    """A plain loop over the clients, warmed up on the first."""
    shards, test = [tensors(s, work.device) for s in work.shards], tensors(work.test, work.device)
    model = model.to(work.device)
    if "noise_multiplier" in work.settings:
        model = opacus.GradSampleModule(model, strict=False)

    def run_round(shards: list[Tensors], test: Tensors) -> float:
        start = copy.deepcopy(model.train().state_dict())
        mean = {name: torch.zeros_like(value, dtype=torch.float32) for name, value in start.items()}
        examples = sum(len(labels) for _, labels in shards)
        for shard in shards:
            model.load_state_dict(start)
            train_client(model, loss, optimizer, shard, work)
            for name, value in model.state_dict().items():
                mean[name] += value * (len(shard[1]) / examples)
        model.load_state_dict(mean)
        model.eval()
        return accuracy(lambda inputs: readout(model(inputs)), test, test_batch_size)

    # Enough to meet every batch shape.
    kept = 3 * work.batch_size + len(shards[0][1]) % work.batch_size
    scored = test_batch_size + len(test[1]) % test_batch_size
    run_round([(shards[0][0][:kept], shards[0][1][:kept])], (test[0][:scored], test[1][:scored]))
    load_weights(model, work, "first")
    return Contestant(
        VERSION, lambda: run_round(shards, test), functools.partial(check, model, loss, work)
    )


def stacked_batches(inputs: torch.Tensor, labels: torch.Tensor, work: ClientUpdates):
    """Each step's batch for every client at once, from shards stacked on a first axis."""
    clients = torch.arange(len(labels), device=work.device)[:, None]
    for _ in range(work.epochs):
        for rows in (
            torch.rand(labels.shape, device=work.device).argsort(1).split(work.batch_size, 1)
        ):
            yield inputs[clients, rows], labels[clients, rows]


def stacked_shards(work: ClientUpdates) -> Tensors:
    inputs, labels = zip(*(tensors(shard, work.device) for shard in work.shards), strict=True)
    return torch.stack(inputs), torch.stack(labels)
