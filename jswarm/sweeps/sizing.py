"""How many points go through a device at once."""

from jswarm.runs.execution.devices import count_cores
from jswarm.simulation.sizing import Device
from jswarm.sweeps.points import Point

MAX_AT_ONCE = 200
"""Each holds a lock, and some systems allow a process only 256 open files."""

# On the CPU, about this many UAVs in one program hide the cost of its many small operations.
_CPU_UAVS = 1000


def batch_width(point: Point, count: int, device: Device, rows: int, asked: int | None) -> int:
    """The points in one program, if `count` like this one are to run on a mesh of `rows`."""
    room = (device.bytes - point.fit.data_bytes) // 2 // point.fit.run_bytes
    most = max(min(room, MAX_AT_ONCE // rows), 1)
    if asked:
        return -(-min(asked, point.peers) // rows) * rows
    if device.is_cpu:
        # This must not follow `count`, or a resumed sweep would round differently. Training is
        # fastest with one point on each core, whose weights then stay in the cache.
        experiment = point.plan.experiment
        most = (
            min(most, max(_CPU_UAVS // experiment.participants, 1))
            if experiment.training.skip
            else 1
        )
        count = point.peers
    batches = -(-count // (most * rows))
    return -(-count // (batches * rows)) * rows


def thread_count(batches: list[tuple[Point, int]], device: Device, devices: int) -> int:
    """The batches that run side by side, given a point of each and its width."""
    if devices > 1 or not device.is_cpu:
        return 1
    room = min(
        min((device.bytes - point.fit.data_bytes) // 2 // point.fit.run_bytes, MAX_AT_ONCE) // width
        for point, width in batches
    )
    return max(min(count_cores(), room, len(batches)), 1)
