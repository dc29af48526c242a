"""Speech as spikes: a log-mel spectrogram, then delta modulation of each band."""

import jax
import jax.numpy as jnp
import numpy as np

SAMPLE_RATE_HZ = 16_000
BANDS = 20
STEPS = 200

_WINDOW = 512
_HOP = 80


def mel_filters(low_hz: float = 20.0, high_hz: float = 4000.0) -> np.ndarray:
    """Triangles of height 1, evenly spaced on the HTK mel scale: `[257, BANDS]`."""
    mels = np.linspace(np.log10(1 + low_hz / 700), np.log10(1 + high_hz / 700), BANDS + 2)
    corners_hz = 700 * (10**mels - 1)
    bins_hz = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE_HZ)
    triangles = [np.interp(bins_hz, corners_hz[i : i + 3], [0, 1, 0]) for i in range(BANDS)]
    return np.stack(triangles, -1).astype(np.float32)


def log_mel(waveform: jax.Array) -> jax.Array:
    """`[samples]` in [-1, 1] as `[frames, BANDS]`, with frames centred by reflection.

    It is ln(x + 1e-6) of a power spectrogram, with a Hann window of 512 and a hop of 80, in 20 mel
    bands from 20 to 4,000 Hz.
    """
    padded = jnp.pad(waveform, _WINDOW // 2, mode="reflect")
    starts = jnp.arange(len(waveform) // _HOP + 1) * _HOP
    frames = jax.vmap(lambda start: jax.lax.dynamic_slice(padded, (start,), (_WINDOW,)))(starts)
    hann = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)
    spectrum = jnp.fft.rfft(frames * hann)
    power = jnp.square(spectrum.real) + jnp.square(spectrum.imag)
    return jnp.log(jnp.matmul(power, mel_filters(), precision="highest") + 1e-6)


def delta_modulate(signal: jax.Array) -> jax.Array:
    """Signed spikes that track `[frames, ...]`, as int8.

    A level starts at the first frame, rounded. A frame more than 1 above or below it emits +1 or
    -1, and moves the level by that.

    >>> delta_modulate(jnp.array([0.2, 1.5, 3.2, 3.3, 0.9, 0.8, 1.0])).tolist()
    [0, 1, 1, 1, -1, -1, 0]
    """

    def track(level: jax.Array, frame: jax.Array) -> tuple[jax.Array, jax.Array]:
        spike = jnp.where(jnp.abs(frame - level) > 1, jnp.sign(frame - level), 0)
        return level + spike, spike.astype(jnp.int8)

    return jax.lax.scan(track, jnp.round(signal[0]), signal)[1]


@jax.jit
def encode_speech(waveforms: jax.Array) -> jax.Array:
    """Clips at 16 kHz, `[N, samples]`, as signed int8 spikes: `STEPS` a second in each band.

    It is `delta_modulate` of `log_mel`, as in NeuroBench (Yik et al. 2025, arXiv:2304.04640), and
    returns `[N, steps, BANDS]`.
    """
    # The first frame only sets the level, and never fires.
    return jax.vmap(lambda waveform: delta_modulate(log_mel(waveform))[1:])(waveforms)
