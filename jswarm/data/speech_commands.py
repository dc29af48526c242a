"""Speech Commands (Warden 2018), from a folder or a download, encoded once and cached."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError, suggest
from jswarm.core.fields import field
from jswarm.data import audio
from jswarm.data.dataset import Dataset, Source, Split
from jswarm.data.download import cache_folder, download
from jswarm.data.splitting import check_trained, number_groups

SHA256 = "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58"
MAX_CLIPS = 1_000_000

_ARCHIVE_BYTES = 2_428_923_189


def split_of(file_name: str) -> str:
    """The official split of a clip, by a hash of its speaker."""
    speaker = file_name.partition("_nohash_")[0]
    digest = int(hashlib.sha1(speaker.encode(errors="surrogateescape")).hexdigest(), 16)
    percent = digest % 2**27 * 100 / (2**27 - 1)
    return "validation" if percent < 10 else "test" if percent < 20 else "train"


@component
class SpeechCommands(Source):
    """Spoken words (Warden 2018) as 200 steps of 20 signed spikes, split by speaker.

    The split is the official one, by a hash of each speaker's name. arXiv:1804.03209.
    """

    path: str | None = field(
        None,
        "Folder of WAV or FLAC clips, a subfolder a word; all 2.4 GB are downloaded unless set",
    )
    words: str | None = field(None, "The words to use, with commas between; all unless set")
    url: str = field(
        "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
        "Where to download from",
    )

    def load(self) -> Dataset:
        names, spikes = self._from_folder() if self.path is not None else self._from_download()
        word_of = np.array([name.partition("/")[0] for name in names])
        words = self._chosen(set(word_of.tolist()))
        split = np.array([split_of(name.partition("/")[2]) for name in names])

        def rows_of(name: str) -> np.ndarray:
            (rows,) = np.nonzero((split == name) & np.isin(word_of, words))
            return rows[np.argsort(names[rows])]

        def take(rows: np.ndarray) -> Split | None:
            labels = np.searchsorted(words, word_of[rows]).astype(np.int32)
            return Split(spikes[rows], labels) if len(rows) else None

        train, validation, test = (take(rows_of(x)) for x in ("train", "validation", "test"))
        if train is None or test is None:
            raise InputError(
                f"{self.path} has too few speakers for both a training and a test split."
            )
        check_trained(self.path, words, np.arange(len(words)), np.asarray(train.labels))
        speakers = [x.partition("/")[2].partition("_nohash_")[0] for x in names[rows_of("train")]]
        named: Any = {"class_names": tuple(words), "groups": number_groups(np.array(speakers))}
        return Dataset(train, test, len(words), validation=validation, **named)

    def _chosen(self, found: set[str]) -> list[str]:
        """The words to use. Their sorted order gives the labels."""
        if self.words is None:
            return sorted(found)
        known = {word.lower(): word for word in found}
        asked = [word.strip().lower() for word in self.words.split(",")]
        for word in asked:
            if word not in known:
                raise InputError(f"data.words has {word!r}, of no clip. {suggest(word, found)}")
        return sorted({known[word] for word in asked})

    def _from_folder(self) -> tuple[np.ndarray, np.ndarray]:
        root = Path(self.path or "").expanduser()
        try:
            names = list(_clips_in(root))
            if not names:
                raise InputError(
                    f"{root} holds no WAV or FLAC clips in subfolders named for words."
                )
            words = set(self._chosen({name.partition("/")[0] for name in names}))
            names = sorted(name for name in names if name.partition("/")[0] in words)
            # A clip kept as both WAV and FLAC is one example.
            names = list({name.rpartition(".")[0]: name for name in names}.values())
            return np.array(names), audio.encode_files(root, names)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename or root}: {error.strerror}.") from error

    def _from_download(self) -> tuple[np.ndarray, np.ndarray]:
        archive = cache_folder() / "speech_commands_v0.02.tar.gz"

        def check(path: Path) -> None:
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
                    raise InputError(f"{self.url} is cut off, or is not Speech Commands v0.02.")

        def clips() -> audio.Clips:
            if not archive.exists():
                download(self.url, archive, _ARCHIVE_BYTES, check)
            return _read_archive(archive)

        return audio.cached(SHA256, clips, archive)


def _is_clip(name: str) -> bool:
    """Leaves out `_background_noise_`, hidden files, and anything that is not audio."""
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "_")) for part in path.parts)
    return len(path.parts) == 2 and not hidden and path.suffix.lower() in (".wav", ".flac")


def _clips_in(root: Path) -> Iterator[str]:
    folders = (folder for folder in root.iterdir() if folder.is_dir())
    names = (f"{folder.name}/{entry.name}" for folder in folders for entry in os.scandir(folder))
    for count, name in enumerate(filter(_is_clip, names)):
        if count == MAX_CLIPS:
            raise InputError(f"{root} holds more than the limit of {MAX_CLIPS:,} clips.")
        yield name


def _read_archive(path: Path) -> audio.Clips:
    """Streams the clips out of the archive, which is never unpacked."""
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                name = str(PurePosixPath(member.name))
                if _is_clip(name) and member.isfile() and (file := archive.extractfile(member)):
                    yield name, file.read()
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path} is damaged. Delete it, and it will be fetched again.") from error
