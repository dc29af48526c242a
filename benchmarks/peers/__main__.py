"""Times a peer on what jswarm left in a file.

python -m benchmarks.peers MODULE.FUNCTION WORKLOAD.npz ROUNDS DEVICE SHARE SHARES
"""

import functools
import importlib
import os
import sys

from benchmarks.race import race


def main(builder: str, path: str, rounds: str, device: str, share: str, shares: str) -> None:
    if int(shares) > 1:  # Before any library counts the cores.
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[int(share)]])
    from benchmarks.peers.work import ClientUpdates

    module, name = builder.split(".")
    build = getattr(importlib.import_module(f"benchmarks.peers.{module}"), name)
    work = ClientUpdates.load(path, device, int(share), int(shares))
    start = functools.partial(race, rounds=int(rounds))
    if name == "serve":  # A framework that keeps the main loop to itself.
        build(work, start)
    else:
        start(build(work))


if __name__ == "__main__":
    main(*sys.argv[1:])
