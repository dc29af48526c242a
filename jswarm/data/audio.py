"""Reads sound clips, encodes any number of them in constant working memory, and caches that."""

import contextlib
import hashlib
import io
import itertools
import logging
import math
import os
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.files import atomic_write, stamp
from jswarm.data.download import cache_folder
from jswarm.data.encoder import BANDS, SAMPLE_RATE_HZ, STEPS, encode_speech

MAX_CLIP_BYTES = 2**26

_CLIPS_AT_ONCE = 32
_MAX_RATE_HZ = 384_000
# Recorders that stream a WAV can't know its length, and put a huge number in its place.
_UNKNOWN_LENGTH = 2**31 - 2**16
_ENCODER_VERSION = 1  # Part of each cache's name: raise it when `encode_speech` changes.
_log = logging.getLogger(__name__)

Clips = Iterable[tuple[str, bytes]]
"""Each clip's name, below some folder, and its contents."""


@contextlib.contextmanager
def _opened(name: object, source: Any) -> Iterator[Any]:
    import soundfile  # It loads a system library, which only audio should need.

    try:
        with soundfile.SoundFile(source) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise InputError(f"Cannot read {name}: {error.error_string}") from None


def header(path: str) -> tuple[float, int, int]:
    """A clip's length in seconds, its sampling rate and its channels."""
    # Python opens it, since libsndfile reads a path in Windows' narrow code page.
    try:
        with Path(path).open("rb") as source, _opened(path, source) as file:
            return file.frames / file.samplerate, file.samplerate, file.channels
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def decode(name: object, content: bytes, seconds: int = 1) -> np.ndarray:
    """A clip's first seconds as mono at 16 kHz, padded with silence. Errors call it `name`."""
    if len(content) > MAX_CLIP_BYTES:
        raise InputError(f"Cannot read {name}: a clip may have at most {MAX_CLIP_BYTES:,} bytes.")
    with _opened(name, io.BytesIO(content)) as file:
        rate_hz = file.samplerate
        samples = file.read(seconds * rate_hz, dtype="float32", always_2d=True).mean(1)
    # libsndfile reads a cut-off WAV as a short clip. Writers disagree by a few bytes of header.
    if (
        content[:4] == b"RIFF"
        and len(content) < struct.unpack("<I", content[4:8])[0] < _UNKNOWN_LENGTH
    ):
        raise InputError(f"Cannot read {name}: it is cut off.")
    if not len(samples) or not np.isfinite(samples).all() or rate_hz > _MAX_RATE_HZ:
        raise InputError(f"Cannot read {name}: it holds no usable audio.")
    if rate_hz != SAMPLE_RATE_HZ:
        from scipy import signal

        common = math.gcd(rate_hz, SAMPLE_RATE_HZ)
        samples = signal.resample_poly(samples, SAMPLE_RATE_HZ // common, rate_hz // common)
    padded = np.zeros(seconds * SAMPLE_RATE_HZ, np.float32)
    padded[: len(samples)] = samples[: len(padded)]
    return padded


def encode_all(waveforms: Iterable[np.ndarray], seconds: int = 1) -> np.ndarray:
    """`encode_speech` over a stream of clips, a few at a time."""
    waveforms, spikes, count = iter(waveforms), bytearray(), 0
    # Each block is fetched a turn late, so that it is encoded while the next one is decoded.
    pending = np.zeros(0, np.int8)
    while clips := list(itertools.islice(waveforms, _CLIPS_AT_ONCE)):
        encoded = encode_speech(np.stack(clips + clips[:1] * (_CLIPS_AT_ONCE - len(clips))))
        spikes += pending.tobytes()
        pending, count = encoded, count + len(clips)
    spikes += pending.tobytes()
    return np.frombuffer(spikes, np.int8).reshape(-1, seconds * STEPS, BANDS)[:count]


def read_files(root: Path, names: Sequence[str | Path]) -> Clips:
    for name in names:
        try:
            with (root / name).open("rb") as file:
                content = file.read(min(os.fstat(file.fileno()).st_size, MAX_CLIP_BYTES + 1))
        except OSError as error:
            raise InputError(f"Cannot read {root / name}: {error.strerror}.") from error
        yield str(name), content


def encode_clips(clips: Clips, origin: Path, seconds: int) -> tuple[np.ndarray, np.ndarray]:
    """The clips' names and their spikes."""
    names: list[str] = []

    def waveforms() -> Iterator[np.ndarray]:
        for name, content in clips:
            names.append(name)
            yield decode(origin / name, content, seconds)

    spikes = encode_all(waveforms(), seconds)
    return np.array(names), spikes


def encode_files(root: Path, names: list[str], seconds: int = 1) -> np.ndarray:
    """Those files' spikes, which are cached until any of them changes."""
    key = hashlib.sha256(ascii([seconds, *((name, stamp(root / name)) for name in names)]).encode())
    return cached(key.hexdigest(), lambda: read_files(root, names), root, seconds)[1]


def cached(
    key: str, clips: Callable[[], Clips], origin: Path, seconds: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """What `encode_clips` gives, from the cache if it is there and whole."""
    path = cache_folder() / f"speech-{_ENCODER_VERSION}-{key[:24]}.npz"
    unusable = OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile
    with contextlib.suppress(*unusable), path.open("rb") as file, np.load(file) as stored:
        return stored["names"], stored["spikes"]
    _log.info("Encoding the clips of %s, once.", origin)
    names, spikes = encode_clips(clips(), origin, seconds)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as target:
            np.savez(target, names=names, spikes=spikes)
    except OSError, InputError:
        _log.warning("Cannot write to %s, so the next run will encode them again.", path.parent)
    return names, spikes
