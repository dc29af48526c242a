"""jswarm as a contestant. It leaves its data and its weights in a file, for the peers.

python -m benchmarks.contestant PRESET OVERRIDES_JSON REPEATS TRAINING_ROUNDS WORKLOAD.npz

It repeats the first round, trains for some more, and repeats the one after those.
"""

from benchmarks.race import Contestant, race  # isort: skip (its clock starts before JAX's import)

import dataclasses
import json
import sys
import time
from collections.abc import Iterator

import jax
import numpy as np
import optax

import jswarm
from benchmarks.peers.work import CHECKED_EXAMPLES
from jswarm.core.settings import flatten
from jswarm.data import Data
from jswarm.privacy import clipped_sum
from jswarm.runs.execution import devices
from jswarm.simulation import compile_step
from jswarm.simulation.sizing import Device, fit


class Ours:
    """The round on the devices that `jswarm train` would choose."""

    def __init__(self, preset: str, overrides: dict) -> None:
        self.config = jswarm.configure(preset, overrides)
        self.experiment, (dataset, partition) = jswarm.prepare(self.config)
        # The peers score only the test split.
        self.data = Data(dataclasses.replace(dataset, validation=None), partition)
        self.first = self.state = jswarm.init(jax.random.key(0), self.experiment, self.data)
        fitted = fit(self.experiment, self.data, Device.default())
        chosen = devices.for_run(None, fitted, self.experiment, self.data)
        self.step = compile_step(self.experiment, self.data, self.state, chosen)
        placed = self.step.input_shardings[0][1].partition.size
        self.arguments = jax.device_put((self.experiment, self.data), placed)

    def run_round(self) -> float:
        self.state, record = self.step(*self.arguments, self.state)
        assert record.uavs.trained.all(), "Every UAV must train, as in the peers."
        return float(record.test.accuracy)

    def fresh_then_trained(self, repeats: int, training_rounds: int) -> Iterator[float]:
        """Runs a round for each item. The time of one follows its firing rates."""
        for rounds_after in (training_rounds, 0):
            start = self.state
            for _ in range(repeats):
                self.state = start
                yield self.run_round()
            for _ in range(rounds_after):
                yield self.run_round()

    def check(self) -> tuple[float, float]:
        experiment = self.experiment
        dataset = self.data.dataset
        model = jax.device_get(self.state.model)
        inputs, labels = (x[:CHECKED_EXAMPLES] for x in dataset.test)

        def loss(params: dict, batch: tuple) -> jax.Array:
            outputs = experiment.classifier(self.data).apply(model | {"params": params}, batch[0])
            return experiment.loss(outputs, batch[1]).mean()

        batch = dataset.transform(inputs), labels
        with jax.default_matmul_precision("float32"):
            value, gradient = jax.jit(jax.value_and_grad(loss))(model["params"], batch)
            if experiment.private:
                singly = jax.tree.map(lambda x: x[:, None], batch)
                clip_norm = experiment.privacy.clip_norm
                gradient = jax.jit(clipped_sum, static_argnums=0)(
                    loss, model["params"], singly, clip_norm
                )[0]
        return float(value), float(optax.tree.norm(gradient))

    def save(self, path: str, **arrays: np.ndarray) -> None:
        dataset, partition = jax.device_get(self.data)
        arrays |= {name: getattr(partition, name) for name in ("indices", "start", "size")}
        arrays |= {"classes": dataset.classes, "floor_s": self.floor_s()}
        for name in ("train", "test"):
            inputs, labels = getattr(dataset, name)
            arrays |= {f"{name}_inputs": dataset.transform(inputs), f"{name}_labels": labels}
        if self.experiment.private:
            arrays["noise_multiplier"] = self.experiment.privacy.schedule.noise_multiplier.max()
        arrays |= flatten({"first": self.first.model, "trained": self.state.model})
        np.savez(path, settings=json.dumps(flatten(self.config.to_dict())), **arrays)

    def floor_s(self) -> float:
        """The time of a dense round's multiplications, at the rate of a large matrix product."""
        dataset, model = self.data.dataset, self.first.model
        activity = self.experiment.classifier(self.data).observe(model, dataset.blank_batch())[1]
        macs = [layer.connections * layer.passes for layer in activity.synapses.values()]
        trained = int(self.data.partition.size.sum()) * self.experiment.training.epochs
        scored = len(dataset.test.labels)
        side = 2048 if jax.default_backend() == "cpu" else 8192
        square, seconds = jax.numpy.ones((side, side)), []
        for _ in range(12):
            began = time.perf_counter()
            jax.numpy.matmul(square, square, precision="highest").block_until_ready()
            seconds.append(time.perf_counter() - began)
        return (trained * (3 * sum(macs) - macs[0]) + scored * sum(macs)) / side**3 * min(seconds)


if __name__ == "__main__":
    ours = Ours(sys.argv[1], json.loads(sys.argv[2]))
    repeats, training_rounds = map(int, sys.argv[3:5])
    rounds = ours.fresh_then_trained(repeats, training_rounds)
    contestant = Contestant(f"jax {jax.__version__}", rounds.__next__, ours.check)
    race(contestant, 2 * repeats + training_rounds)
    ours.save(sys.argv[5])
