"""A folder of sound clips, as people keep them."""

import logging
import math
from pathlib import Path

import numpy as np

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.data import audio
from jswarm.data.dataset import Dataset, Normalize
from jswarm.data.encoder import BANDS, SAMPLE_RATE_HZ, STEPS
from jswarm.data.folders import Folder
from jswarm.data.splitting import check_size

SUFFIXES = {".aif", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".wav"}

_USUAL_MAX_S = 10
_log = logging.getLogger(__name__)


@component
class AudioFolder(Folder):
    """Your own sound clips, in a subfolder for each class, as 200 steps of 20 spikes a second.

    Each clip is mixed to mono, resampled to 16 kHz, cut or padded, and passed through
    `encode_speech`.
    """

    seconds: int | None = field(
        None,
        f"Clips are cut or padded to this; their median, up to {_USUAL_MAX_S}, unless set",
        low=1,
        high=50,
    )

    def load(self) -> Dataset:
        root = Path(self.path).expanduser()
        (paths, arrangement), advice = self.list_examples(SUFFIXES), "Set a smaller data.seconds."
        bytes_a_second = len(paths) * STEPS * BANDS
        check_size(root, (self.seconds or 1) * bytes_a_second, advice)
        lengths_s, rates_hz, channels = np.array([audio.header(path) for path in paths]).T
        seconds = self.seconds or _usual_seconds(lengths_s[arrangement.telling])
        check_size(root, seconds * bytes_a_second, advice)

        changes = {"mixed to mono": channels > 1, "resampled to 16 kHz": rates_hz != SAMPLE_RATE_HZ}
        changes |= {
            f"cut to {seconds} s": lengths_s > seconds,
            f"padded to {seconds} s": lengths_s < seconds,
        }
        if done := [
            f"{clips.sum():,} {change}" for change, clips in changes.items() if clips.any()
        ]:
            _log.info(f"Of {len(lengths_s):,} clips, {', '.join(done)}.")
        names = [paths[i].removeprefix(f"{root}/") for i in arrangement.order]
        return arrangement.dataset(audio.encode_files(root, names, seconds), Normalize())


def _usual_seconds(lengths_s: np.ndarray) -> int:
    if not len(lengths_s):
        _log.warning(
            "Under privacy, and with no test folder to go by, clips last 1 s unless data.seconds "
            "says otherwise."
        )
        return 1
    # A clip a few milliseconds over a whole second does not call for another.
    return min(max(math.ceil(np.median(lengths_s) - 0.1), 1), _USUAL_MAX_S)
