"""How much memory this process may use, which a container or a Slurm job may limit."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def host_memory_bytes(root: Path = Path("/")) -> int:
    """The least of the machine's memory, the limits of this process's cgroups, and Slurm's."""
    return min([psutil.virtual_memory().total, *_cgroup_limits(root), *_slurm_limits()])


def _cgroup_limits(root: Path) -> Iterator[int]:
    """A limit binds all groups below it. A container sees its own group at the top."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # With no limit, it reads "max".
                yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())


def _slurm_limits() -> Iterator[int]:
    """Not every cluster enforces them through cgroups. They are in MiB, and 0 is no limit."""

    def number(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else 0

    limits = number("MEM_PER_NODE"), number("MEM_PER_CPU") * number("CPUS_ON_NODE")
    return (mebibytes * 2**20 for mebibytes in limits if mebibytes)
