"""Reads WAV and FLAC clips, and encodes any number of them in constant working memory."""

import io
import itertools
import math
import struct
from collections.abc import Iterable

import numpy as np

from jswarm.core.errors import InputError
from jswarm.data.encoder import BANDS, SAMPLE_RATE_HZ, STEPS, encode_speech

MAX_CLIP_BYTES = 2**26

_CLIPS_AT_ONCE = 32
_MAX_RATE_HZ = 384_000
# Recorders that stream a WAV can't know its length, and put a huge number in its place.
_UNKNOWN_LENGTH = 2**31 - 2**16


def decode(name: object, content: bytes) -> np.ndarray:
    """A clip's first second as mono at 16 kHz, padded with silence. Errors call it `name`."""
    import soundfile  # It loads a system library, which only audio should need.

    if len(content) > MAX_CLIP_BYTES:
        raise InputError(f"Cannot read {name}: a clip may have at most {MAX_CLIP_BYTES:,} bytes.")
    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            rate_hz = file.samplerate
            samples = file.read(rate_hz, dtype="float32", always_2d=True).mean(1)
    except soundfile.LibsndfileError as error:
        raise InputError(f"Cannot read {name}: {error.error_string}") from None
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
    second = np.zeros(SAMPLE_RATE_HZ, np.float32)
    second[: len(samples)] = samples[:SAMPLE_RATE_HZ]
    return second


def encode_all(waveforms: Iterable[np.ndarray]) -> np.ndarray:
    """`encode_speech` over a stream of clips, a few at a time."""
    waveforms, spikes, count = iter(waveforms), bytearray(), 0
    # Each block is fetched a turn late, so that it is encoded while the next one is decoded.
    pending = np.zeros(0, np.int8)
    while clips := list(itertools.islice(waveforms, _CLIPS_AT_ONCE)):
        encoded = encode_speech(np.stack(clips + clips[:1] * (_CLIPS_AT_ONCE - len(clips))))
        spikes += pending.tobytes()
        pending, count = encoded, count + len(clips)
    spikes += pending.tobytes()
    return np.frombuffer(spikes, np.int8).reshape(-1, STEPS, BANDS)[:count]
