"""A run's folder, kept so that a process may die at any moment.

Each file is replaced whole. The tables are written before the checkpoint, which notes how long
they were; so rows that a killed process wrote after its last checkpoint are written again, not
twice.
"""

import collections
import contextlib
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jswarm.core import checkpoint
from jswarm.core.errors import InputError
from jswarm.core.files import PARTIAL, atomic_write, write_text
from jswarm.core.run_format import CORRECTION, ERROR_FILE, WIDTH_KEYS
from jswarm.core.settings import Settings, flatten
from jswarm.runs import hosts
from jswarm.runs.storage.identity import Identity, differences
from jswarm.runs.storage.locks import locked
from jswarm.simulation import State

_RESULTS = ("rounds.csv", "uavs.csv", "links.csv", "summary.json", "report.html")
_BLOCK_BYTES = 2**22


class RunFolder:
    """The files of one run, for the process that holds its lock.

    Under `jax.distributed`, the others get a copy of it, which writes nothing.
    """

    def __init__(self, path: Path, settings: Settings, identity: Identity) -> None:
        self.path, self.identity = path, identity
        stored = path / "checkpoint.npz"
        self.checkpoint = checkpoint.load(stored) if stored.exists() else None
        self._check_same_run(settings)
        # For each table, the length and the CRC of what the checkpoint covers.
        self._tables: dict[str, list[int]] = {}
        if self.checkpoint:
            self._tables = self.checkpoint.header["tables"]
        for name in self._tables:
            collections.deque(self._blocks(name), maxlen=0)
        for leftover in [*path.glob(PARTIAL), path / ERROR_FILE]:
            leftover.unlink(missing_ok=True)

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path, settings: Settings, identity: Identity) -> Iterator[RunFolder]:
        """Locks a folder that is new or holds this same run. The lock dies with the process."""
        with contextlib.ExitStack() as stack:

            def acquire() -> RunFolder:
                stack.enter_context(locked(path))
                return cls(path, settings, identity)

            yield hosts.from_writer(acquire)

    def write_text(self, name: str, text: str) -> None:
        if hosts.is_writer():
            write_text(self.path / name, text)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write_text(name, json.dumps(content, indent=2, allow_nan=False) + "\n")

    def commit(self, state: State, rows: dict[str, pd.DataFrame], header: dict[str, Any]) -> None:
        """Adds rows to the tables, and then makes `state` the point to resume from."""
        if not hosts.is_writer():
            return
        tables = self._tables | {name: self._extend(name, frame) for name, frame in rows.items()}
        header = header | {"identity": self.identity.facts, "tables": tables}
        checkpoint.save(self.path / "checkpoint.npz", state, header)
        self._tables = tables

    def _extend(self, name: str, rows: pd.DataFrame) -> list[int]:
        length, crc = self._tables.get(name, (0, 0))
        added = rows.to_csv(index=False, header=not length, lineterminator="\n").encode()
        with atomic_write(self.path / name) as file:
            file.writelines(self._blocks(name))
            file.write(added)
        return [length + len(added), zlib.crc32(added, crc)]

    def _blocks(self, name: str) -> Iterator[bytes]:
        """What the checkpoint covers of a table, which must be as it was written."""
        (length, expected), crc = self._tables.get(name, (0, 0)), 0
        with contextlib.suppress(OSError), (self.path / name).open("rb") as file:
            for start in range(0, length, _BLOCK_BYTES):
                block = file.read(min(_BLOCK_BYTES, length - start))
                crc = zlib.crc32(block, crc)
                yield block
        if crc != expected:
            raise InputError(
                f"{self.path / name} was changed or removed after the run wrote it, so the run "
                "cannot go on from it. Put it back, or choose another --workdir."
            )

    def _check_same_run(self, settings: Settings) -> None:
        config = self.path / "config.json"
        if self.checkpoint:
            changed = self.identity.differences(self.checkpoint.header["identity"])
        elif found := [name for name in _RESULTS if (self.path / name).exists()]:
            raise InputError(
                f"{self.path} holds {found[0]} but no checkpoint. Choose another --workdir."
            )
        elif config.exists():
            try:
                stored = flatten(json.loads(config.read_bytes()))
            except OSError, ValueError, AttributeError:
                raise InputError(f"{config} is not a run's. Choose another --workdir.") from None
            shared = {key: x for key, x in flatten(settings).items() if key in stored}
            changed = differences(stored, shared)
        else:
            changed = []
        changed = [key for key in changed if key not in WIDTH_KEYS]
        if changed and all(key.startswith(CORRECTION) for key in changed):
            fixes = " and ".join(key.removeprefix(CORRECTION) for key in changed)
            raise InputError(
                f"{self.path} was run before jswarm corrected {fixes}, so it can be read but not "
                "continued. Choose another --workdir, and see the changelog."
            )
        if changed:
            raise InputError(
                f"{self.path} holds another run, which differs in {', '.join(changed[:8])}. "
                "Choose another --workdir."
            )
