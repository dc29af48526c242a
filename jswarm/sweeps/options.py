"""How and where a sweep runs. None of this is part of a point's identity."""

from typing import Any

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.runs.execution import callbacks
from jswarm.sweeps.sizing import MAX_AT_ONCE


@component
class Options:
    batch: int | None = field(
        None, "Points in one vmap; sized to the device unless set", low=1, high=MAX_AT_ONCE
    )
    devices: int | None = field(None, "Devices that a process uses; all unless set", low=1)
    shard: str = field("points", "What is dealt over them", options=("points", "clients"))
    workers: int | None = field(None, "Local processes, each with a GPU of its own", low=1, high=64)
    jobs: int | None = field(None, "Jobs in the Slurm array; 16 unless set", low=1, high=1000)
    on_round: Any = field(None, "A function that sees each round, or its name as module:function")

    def validate(self) -> None:
        if self.workers and self.jobs:
            raise InputError("workers are local and jobs are Slurm's: choose one or the other.")
        callbacks.resolve(self.on_round)
