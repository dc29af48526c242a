"""Runs points in this process, in batches. A point's failure is recorded, and stops no other."""

import concurrent.futures
import contextlib
import datetime
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from jax.sharding import Mesh

from jswarm.core.errors import WriteError
from jswarm.data import Data
from jswarm.runs import hosts
from jswarm.runs.execution import callbacks
from jswarm.runs.execution.batch import Layout, drive
from jswarm.runs.execution.cache import persistent_cache
from jswarm.runs.execution.compilation import in_32_bits
from jswarm.runs.execution.devices import for_sweep
from jswarm.runs.execution.run import Run
from jswarm.runs.storage.folder import RunFolder
from jswarm.runs.storage.locks import BusyError
from jswarm.simulation.parallel import device_mesh
from jswarm.simulation.sizing import Device, staged
from jswarm.sweeps import manifest
from jswarm.sweeps.options import Options
from jswarm.sweeps.points import DatasetCache, Point, signature, source_key
from jswarm.sweeps.sizing import batch_width, thread_count

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 5.0


@persistent_cache()
def run_points(points: list[Point], folder: Path, datasets: DatasetCache, options: Options) -> None:
    """Takes each point to its end, unless it fails or another process has it."""
    progress = _Progress(points)
    for alike in _grouped(points, lambda point: source_key(point.plan)):
        _Worker(folder, datasets, options, progress).run(alike)


def arrange(points: list[Point], options: Options) -> list[tuple[list[Point], Mesh, int]]:
    """Cuts points that share their data into batches, each with its mesh and its width."""
    devices, device, batches = for_sweep(options.devices), Device.default(), []
    for alike in _grouped(points, lambda point: point.program):
        at_once = 1 if options.shard == "clients" else min(len(alike), options.batch or len(alike))
        mesh = device_mesh(at_once, devices)
        width = batch_width(alike[0], len(alike), device, len(mesh.devices), options.batch)
        batches += [(alike[i : i + width], mesh, width) for i in range(0, len(alike), width)]
    return batches


class _StoppedError(BaseException):
    """Ends a thread's batch, because another thread or the user has ended the sweep."""


class _Worker:
    """Runs points that share a data set."""

    def __init__(
        self, folder: Path, datasets: DatasetCache, options: Options, progress: _Progress
    ) -> None:
        self.folder, self.datasets, self.options, self.progress = (
            folder,
            datasets,
            options,
            progress,
        )
        self.stop = threading.Event()

    def run(self, points: list[Point]) -> None:
        dataset, _ = self.datasets.load(points[0].plan)
        dataset = staged(dataset, Device.default())
        self.place = functools.lru_cache(1)(functools.partial(hosts.place, dataset))
        batches = arrange(points, self.options)
        widths = [(batch[0], width) for batch, _, width in batches]
        threads = thread_count(widths, Device.default(), batches[0][1].size)
        self.place(batches[0][1])
        # Even one batch at a time runs apart from the main thread, which is then free for signals.
        with concurrent.futures.ThreadPoolExecutor(threads) as pool:
            try:
                futures = [pool.submit(self._attempt, *batch) for batch in batches]
                for future in concurrent.futures.as_completed(futures):
                    future.result()
            finally:
                self.stop.set()
                pool.shutdown(cancel_futures=True)

    @in_32_bits()
    def _attempt(self, points: list[Point], mesh: Mesh, width: int) -> None:
        try:
            self._run(points, Layout(mesh, self.place(mesh), width))
        except WriteError:
            raise
        except Exception as error:
            if width > len(mesh.devices) or len(points) > 1:
                # Alone, only the point at fault fails; and if memory was short, none may.
                alone = device_mesh(1, list(mesh.devices.flat))
                for point in points:
                    self._attempt([point], alone, 1)
                return
            name, values, plan, *_ = points[0]
            if hosts.is_writer():
                manifest.record_failure(self.folder, name, values, plan.settings(), error)
        self.progress.add(ended=points)

    def _run(self, points: list[Point], layout: Layout) -> None:
        dataset, runs = hosts.local(layout.dataset), []
        on_round = callbacks.resolve(self.options.on_round)
        with contextlib.ExitStack() as locks:
            for point in points:
                plan, path = point.plan, manifest.point_folder(self.folder, point.name)
                opening = RunFolder.open(path, plan.settings(), point.identity)
                with contextlib.suppress(BusyError):
                    folder = locks.enter_context(opening)
                    data = Data(dataset, plan.deal(dataset))
                    runs.append(Run(plan, point.fit.widths, data, folder, on_round))
            # Runs that began on another device may have kept other widths.
            for alike in _grouped(runs, lambda run: signature(run.experiment)):
                drive(alike, layout, functools.partial(self._after_round, len(alike)))

    def _after_round(self, points: int, record: Any) -> None:
        if self.stop.is_set():
            raise _StoppedError
        self.progress.add(rounds=points)


class _Progress:
    """Logs a line now and then."""

    def __init__(self, points: list[Point]) -> None:
        self.total, self.points, self.rounds = len(points), 0, 0
        # Beside points that train, those that only fly take no time worth counting.
        training = {point.name for point in points if not point.plan.experiment.training.skip}
        self.slow_left = training or {point.name for point in points}
        self.slow_total = len(self.slow_left)
        self.began = self.logged = time.monotonic()
        self.lock = threading.Lock()

    def add(self, ended: Sequence[Point] = (), rounds: int = 0) -> None:
        with self.lock:
            self.points += len(ended)
            self.slow_left -= {point.name for point in ended}
            self.rounds += rounds
            now = time.monotonic()
            if now - self.logged < _SECONDS_BETWEEN_LINES:
                return
            self.logged = now
            line = f"{self.points:,}/{self.total:,} points, {self.rounds:,} rounds"
            if 0 < (left := len(self.slow_left)) < self.slow_total:
                left_s = (now - self.began) * left / (self.slow_total - left)
                line += f", about {datetime.timedelta(seconds=round(left_s))} left"
            _log.info(line)


def _grouped[T](items: Iterable[T], key: Callable[[T], Any]) -> list[list[T]]:
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
