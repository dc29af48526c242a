"""The published event data sets: N-MNIST, the Spiking Heidelberg Digits, and DVS Gesture."""

import functools
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.data.binning import cached_frames, count_events, naming
from jswarm.data.dataset import Dataset, Normalize
from jswarm.data.folders import Folder
from jswarm.data.splitting import SPLITS, OwnData

_STEPS = "Frames into which each recording is binned"
_PACKET = struct.Struct("<HHIIIIII")


@component
class NMnist(Folder):
    """N-MNIST: MNIST as seen by a moving event camera, as frames `[T, 34, 34, 2]` of event counts.

    Orchard, Jayawant, Cohen and Thakor (2015, doi:10.3389/fnins.2015.00437). The channels are the
    off and the on events.
    """

    path: str = field("", "The folder that holds Train and Test")
    steps: int = field(10, _STEPS, low=2, high=10000)
    duration_s: float = field(0.32, "What those cover, from the start", above=0, high=10)

    def load(self) -> Dataset:
        paths, arrangement = self.list_examples({".bin"})
        files, shape = [Path(paths[i]) for i in arrangement.order], (self.steps, 34, 34, 2)
        frames = (self._frames(file, shape) for file in files)
        inputs = cached_frames(self.duration_s, files, (len(files), *shape), frames)
        return arrangement.dataset(inputs, Normalize(), spikes=True)

    def _frames(self, path: Path, shape: tuple[int, ...]) -> np.ndarray:
        """An event is x, y, a bit of polarity, and 23 of microseconds, most significant first."""
        with naming(path):
            x, y, high, middle, low = np.fromfile(path, np.uint8).reshape(-1, 5).T.astype(int)
            overflows = y == 240  # These only move the clock on.
            seconds = (((high & 127) << 16 | middle << 8 | low) + 2**13 * overflows.cumsum()) / 1e6
            if seconds.max(initial=0) < 0.25:
                raise ValueError("it ends before the last of its three saccades")
            place = y[~overflows], x[~overflows], high[~overflows] >> 7
            return count_events(seconds[~overflows] / self.duration_s, place, shape)


@component
class Shd(OwnData):
    """The Spiking Heidelberg Digits, as time series of spike counts, with speakers as groups.

    Cramer, Stradmann, Schemmel and Zenke (2020, arXiv:1910.07407). It needs the extra `events`.
    """

    path: str = field("", "The folder that holds shd_train.h5 and shd_test.h5")
    steps: int = field(100, _STEPS, low=2, high=10000)
    duration_s: float = field(1.4, "What those cover, from the start", above=0, high=10)
    channels: int = field(140, "Into which the 700 are summed", low=1, high=700)

    def load(self) -> Dataset:
        try:
            import h5py
        except ImportError:
            raise InputError('SHD needs h5py: install jswarm with ".[events]".') from None
        files = self._files()
        rows: list[tuple[str, int, int, int]] = []
        for split, path in files.items():
            with naming(path), h5py.File(path) as file:
                columns = file["labels"][:].tolist(), file["extra/speaker"][:].tolist()
                rows += [(split, i, *row) for i, row in enumerate(zip(*columns, strict=True))]
        splits, indices, labels, speakers = map(np.array, zip(*rows, strict=True))
        arrangement = self.arrange(labels, splits, list(map(str, indices)), speakers)
        order, shape = arrangement.order, (self.steps, self.channels)

        def frames() -> Iterator[np.ndarray]:
            spikes = functools.lru_cache(1)(functools.partial(_spikes, h5py))
            for split, index in zip(splits[order], indices[order], strict=True):
                with naming(files[split]):
                    seconds, units = (column[index] for column in spikes(files[split]))
                    place = (units.astype(int) * self.channels // 700,)
                    yield count_events(seconds.astype(float) / self.duration_s, place, shape)

        settings = self.duration_s, order.tolist()
        inputs = cached_frames(settings, files.values(), (len(order), *shape), frames())
        return arrangement.dataset(inputs, Normalize(), spikes=True)

    def _files(self) -> dict[str, Path]:
        root = Path(self.path).expanduser()
        paths = sorted(root.glob("**/shd_*.h5", case_sensitive=False))
        files = {SPLITS[x]: path for path in paths if (x := path.stem[4:].lower()) in SPLITS}
        if "train" not in files or len(files) < len(paths):
            raise InputError(f"{root} must hold one shd_train.h5 and one shd_test.h5, unpacked.")
        return files


def _spikes(h5py: Any, path: Path) -> tuple[np.ndarray, np.ndarray]:
    with h5py.File(path) as file:
        return file["spikes/times"][:], file["spikes/units"][:]


class _Gesture(NamedTuple):
    user: int
    label: int
    key: str
    files: tuple[Path, ...]  # that of its events first
    events: Callable[[], np.ndarray]  # rows of x, y, polarity and time


@component
class DvsGesture(OwnData):
    """IBM's DVS128 Gesture, as frames `[T, size, size, 2]` of event counts, with users as groups.

    Amir et al. (2017, doi:10.1109/CVPR.2017.781). Users 1 to 23 train, and the rest test. Each
    gesture is cut into steps of equal time. It reads the original .aedat files, or the .npy files
    that Tonic downloads.
    """

    path: str = field("", "The folder that holds the recordings")
    steps: int = field(16, _STEPS, low=2, high=10000)
    size: int = field(64, "Pixels a side, into which the 128 are summed", low=1, high=128)

    def load(self) -> Dataset:
        root = Path(self.path).expanduser()
        if not (gestures := [*_cut_gestures(root)] or [*_recorded_gestures(root)]):
            raise InputError(
                f"{root} holds neither recordings such as user01_led.aedat, nor Tonic's "
                "user01_led/0.npy."
            )
        users, labels, keys, *_ = map(list, zip(*gestures, strict=True))
        splits = np.where(np.array(users) <= 23, "train", "test")
        arrangement = self.arrange(np.array(labels), splits, keys, np.array(users))
        gestures, shape = (
            [gestures[i] for i in arrangement.order],
            (self.steps, *[self.size] * 2, 2),
        )
        files = [file for gesture in gestures for file in gesture.files]
        frames = (self._frames(gesture, shape) for gesture in gestures)
        inputs = cached_frames([x.key for x in gestures], files, (len(gestures), *shape), frames)
        return arrangement.dataset(inputs, Normalize(), spikes=True)

    def _frames(self, gesture: _Gesture, shape: tuple[int, ...]) -> np.ndarray:
        with naming(gesture.files[0]):
            x, y, polarity, time = gesture.events().astype(float).T
            share = (time - time.min()) / (np.ptp(time) * (1 + 1e-9))
            return count_events(
                share, (y * self.size // 128, x * self.size // 128, polarity), shape
            )


def _cut_gestures(root: Path) -> Iterator[_Gesture]:
    """Tonic's layout, in which a file is one gesture, and is named for its class."""
    for path in sorted(root.glob("**/user*/*.npy", case_sensitive=False)):
        if found := re.fullmatch(
            r"user(\d+).*/(\d+)", key := f"{path.parent.name}/{path.stem}".lower()
        ):
            yield _Gesture(
                int(found[1]), int(found[2]), key, (path,), functools.partial(np.load, path)
            )


def _recorded_gestures(root: Path) -> Iterator[_Gesture]:
    """The original layout, in which a table gives each gesture's class, from 1, and its span."""
    read = functools.lru_cache(1)(_read_aedat)

    def events(path: Path, start_us: int, end_us: int) -> np.ndarray:
        recording = read(path)
        if (time_us := recording[:, 3]).max() < end_us - 1e5:
            raise ValueError("it ends before its last gesture does")
        return recording[(start_us <= time_us) & (time_us < end_us)]

    for path in sorted(root.glob("**/user[0-9]*.aedat", case_sensitive=False)):
        name, user = f"{path.stem}_labels.csv", int(re.findall(r"\d+", path.stem)[0])
        table = next(path.parent.glob(name, case_sensitive=False), path.with_name(name))
        for row, (label, *span_us) in enumerate(_spans(table)):
            key, read_own = f"{path.stem.lower()}/{row}", functools.partial(events, path, *span_us)
            yield _Gesture(user, label - 1, key, (path, table), read_own)


def _read_aedat(path: Path) -> np.ndarray:
    """AEDAT 3.1: lines of text, and then packets, of which type 1 holds addresses and times."""
    text, found, packets = path.read_bytes().partition(b"#!END-HEADER\r\n")
    if not found or not text.startswith(b"#!AER-DAT3"):
        raise ValueError("it does not begin as AEDAT 3 does")
    parts, offset = [], 0
    while offset < len(packets):
        kind, _, size, _, _, capacity, count, _ = _PACKET.unpack_from(packets, offset)
        if kind == 1:
            parts.append(np.frombuffer(packets, "<u4", 2 * count, offset + _PACKET.size))
        offset += _PACKET.size + size * capacity
    address, time_us = np.concatenate(parts).reshape(-1, 2).T
    return np.column_stack([address >> 17, address >> 2 & 0x7FFF, address >> 1 & 1, time_us])


def _spans(table: Path) -> list[list[int]]:
    with naming(table):
        text = table.read_text("utf-8-sig")
        below_header = re.split(r"(?i)class\W+start.*", text)[-1].splitlines()
        rows = list(filter(None, (re.findall(r"\d+(?:\.\d+)?", line) for line in below_header)))
        spans = [[int(float(number)) for number in row] for row in rows]
        if not spans or any(len(x) != 3 or not 1 <= x[0] <= 11 or x[1] >= x[2] for x in spans):
            raise ValueError("each row needs a class from 1 to 11, a start, and a later end")
    return spans
