"""What is timed: a preset, its changes, and the peers that can run it."""

from typing import Any, NamedTuple


class Peer(NamedTuple):
    label: str
    builder: str  # `module.function`, under `benchmarks.peers`
    tuned: bool = True
    per_core: bool = False  # a process on each core, which trains its share of the clients
    rounds: int | None = None  # if fewer than the workload's
    tolerance: float = 0.02  # Rounding flips a few spikes.
    devices: tuple[str, ...] = ("cpu", "cuda")


class Workload(NamedTuple):
    preset: str
    overrides: dict[str, Any]
    peers: list[Peer]
    rounds: int = 3  # of which the fastest counts
    training_rounds: int = 3  # between jswarm's fresh weights and its trained ones

    def changed(self, overrides: dict[str, Any], *peers: Peer) -> Workload:
        """The same with other settings, beside each peer in one process and in one a core."""
        settings = self.overrides | overrides
        split = map(_on_each_core, peers) if settings.get("uavs") != 1 else ()
        return Workload(self.preset, settings, [*peers, *split], rounds=2, training_rounds=1)


def _on_each_core(peer: Peer) -> Peer:
    return peer._replace(label=f"{peer.label}, a process a core", per_core=True, devices=("cpu",))


_JELLY = Peer("SpikingJelly, compiled", "shang.tuned")
_OPACUS = Peer("snnTorch with Opacus, compiled", "pereira.tuned")
_SPYX = Peer("Spyx, layer by layer", "spyx_pereira.tuned")
_LOOP = Peer("PyTorch, a plain loop", "mrad.stock", tuned=False)
_VMAP = Peer("PyTorch, vmapped and compiled", "mrad.tuned")
_GPU = ("cuda",)

# The peers have no rules or batteries, so every UAV trains, on equal shards.
_EVERYONE = {"selection.name": "all", "battery.name": "unlimited", "aggregation.name": "fedavg"}
_SPEECH = _EVERYONE | {"partition.name": "iid", "partition.examples_per_uav": 512}
_SPEECH |= {"training.batch_size": 64, "rates.record": False}

HEADLINE = {
    "shang": Workload(
        "shang",
        {},
        [
            _JELLY,
            _on_each_core(_JELLY),
            Peer("SpikingJelly, Triton kernels", "shang.triton", devices=_GPU),
            Peer("SpikingJelly, CuPy kernels", "shang.cupy", devices=_GPU),
            Peer("SpikingJelly, clients in groups", "shang.grouped", devices=_GPU),
            Peer("SpikingJelly, stock", "shang.stock", tuned=False, rounds=1),
        ],
        rounds=2,
        training_rounds=2,
    ),
    "pereira": Workload(
        "pereira",
        _SPEECH,
        [
            _OPACUS,
            _on_each_core(_OPACUS),
            Peer("snnTorch with Opacus, stock", "pereira.stock", False),
        ],
        training_rounds=8,  # The privacy budget lasts ten.
    ),
    "pereira_plain": Workload(
        "pereira",
        _SPEECH | {"privacy.name": "none"},
        [
            _SPYX,
            _on_each_core(_SPYX),
            Peer("Spyx, vmapped over clients", "spyx_pereira.vmapped", devices=_GPU),
            # Each layer lags a step, so the later ones get their biases early.
            Peer("Spyx, stock", "spyx_pereira.stock", tuned=False, tolerance=0.05),
        ],
        training_rounds=29,
    ),
    "mrad": Workload(
        "mrad",
        _EVERYONE,
        [
            _VMAP,
            _on_each_core(_VMAP),
            _LOOP,
            Peer("Flower", "flower.serve", False, devices=("cpu",)),
        ],
        rounds=10,
    ),
}


def _shards(uavs: int, examples: int) -> dict[str, Any]:
    return {"uavs": uavs, "partition.name": "iid", "partition.examples_per_uav": examples}


_SHANG = HEADLINE["shang"].changed(_shards(4, 384) | {"data.name": "fashion_mnist_sample"})
_PRIVATE = HEADLINE["pereira"].changed(_shards(4, 256))
_PLAIN = HEADLINE["pereira_plain"].changed(_shards(4, 256))
_MRAD = HEADLINE["mrad"]
_ANN = {"network.neuron.name": "relu", "loss.name": "cross_entropy"}
_CONV_DP = {"privacy.name": "dp_sgd", "network.norm": "group"} | _shards(4, 128)

# The peers have no augmentation, schedule or server optimiser.
_DEEP = _shards(2, 256) | {
    "data.name": "benchmarks.enlarged:FewCifar10",
    "network.steps": 4,
    "network.neuron.threshold": 1.0,
    "network.neuron.surrogate.slope": 3.0,
    "training.learning_rate": 0.001,
    "training.optimizer.name": "adam",
    "training.augmentation.name": "none",
    "training.schedule.name": "constant",
    "server.name": "none",
    "evaluation.every": 1,
}
_DEEP_PEERS = Peer("SpikingJelly, compiled", "deep.tuned")
_RECURRENT = {"network.name": "recurrent", "network.hidden": (128,), "network.readout": "linear"}
HEADLINE |= {
    "vgg": Workload("small_vgg", _DEEP, []).changed(
        {"network.channels": (32, 64, 128), "network.depths": (2, 2, 3)}, _DEEP_PEERS
    ),
    "resnet": Workload("small_vgg", _DEEP, []).changed(
        {"network.name": "resnet", "network.channels": (32, 64, 128), "network.depths": (1, 1, 1)},
        _DEEP_PEERS,
    ),
    "recurrent": HEADLINE["pereira_plain"].changed(
        _RECURRENT | {"loss.name": "cross_entropy"},
        Peer("Spyx, layer by layer", "recurrent.in_spyx"),
        Peer("jaxpike, layer by layer", "recurrent.in_jaxpike"),
    ),
}

WIDE = {
    "shang, small shards": _SHANG.changed({}, _JELLY),
    "8 channels": _SHANG.changed({"network.channels": (8, 8), "network.hidden": (64,)}, _JELLY),
    "96 channels": _SHANG.changed({"network.channels": (96, 96)} | _shards(2, 192), _JELLY),
    "84x84 images": _SHANG.changed(
        {"data.name": "benchmarks.enlarged:Enlarged"} | _shards(2, 128), _JELLY
    ),
    "batch 4": _SHANG.changed({"training.batch_size": 4}, _JELLY),
    "batch 384": _SHANG.changed({"training.batch_size": 384}, _JELLY),
    "T=4": _SHANG.changed({"network.steps": 4}, _JELLY),
    "T=16": _SHANG.changed({"network.steps": 16} | _shards(2, 256), _JELLY),
    "T=50": _SHANG.changed(
        {"network.steps": 50} | _shards(2, 128),
        _JELLY._replace(builder="shang.hoisted", label="SpikingJelly, not compiled"),
    ),
    "one client": _SHANG.changed(_shards(1, 1536), _JELLY),
    "conv ANN": _SHANG.changed(_ANN, Peer("PyTorch, compiled", "shang.tuned")),
    "conv under DP": _SHANG.changed(_CONV_DP, Peer("SpikingJelly with Opacus", "shang.private")),
    "speech, batch 16": _PRIVATE.changed({"training.batch_size": 16}, _OPACUS),
    "speech, 64 wide": _PRIVATE.changed({"network.hidden": (64, 64)}, _OPACUS),
    "speech, 768 wide": _PRIVATE.changed({"network.hidden": (768, 768)} | _shards(2, 128), _OPACUS),
    "speech, T=1,000": _PLAIN.changed(
        {"data.name": "benchmarks.enlarged:Slowed"} | _shards(2, 128), _SPYX
    ),
    "mrad, K=2": _MRAD.changed(_shards(2, 600), _VMAP),
    "mrad, K=300": _MRAD.changed(_shards(300, 20), _VMAP),
    "mrad, K=10,000": _MRAD.changed(
        _shards(10000, 6) | {"network.hidden": (16,), "training.epochs": 1}, _VMAP
    ),
    "mrad, batch 200": _MRAD.changed({"training.batch_size": 200}, _VMAP),
}
