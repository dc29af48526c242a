"""Readies the process for a command that runs experiments."""

import contextlib
import logging
import os
import re
import sys
from collections.abc import Iterator

import jax

from jswarm.cli.arguments import Arguments
from jswarm.core.errors import InputError
from jswarm.runs import hosts
from jswarm.runs.srun import own_gpus


@contextlib.contextmanager
def running(arguments: Arguments) -> Iterator[None]:
    """Joins any other hosts, and shows what the library logs."""
    if "distributed" in arguments.flags and (peers := arguments.text("distributed")):
        _join(peers)
    logger, handler = logging.getLogger("jswarm"), _Notes()
    # JAX logs a host rule's traceback before raising it, and the message alone is wanted.
    logging.getLogger("jax._src.callback").setLevel(logging.CRITICAL)
    logger.setLevel(logging.INFO if hosts.is_writer() else logging.ERROR)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _join(peers: str) -> None:
    given = re.fullmatch(r"(.+:\d+),(\d+),(\d+)", peers)
    if peers != "auto" and not (given and int(given[3]) < int(given[2])):
        raise InputError(f"--distributed takes HOST:PORT,PROCESSES,INDEX from 0; got {peers!r}.")
    # It would swallow SIGTERM, to wait for a checkpoint. A run's folder survives any exit.
    jax.config.update("jax_enable_preemption_service", False)
    address, processes, index = (given[1], int(given[2]), int(given[3])) if given else (None,) * 3
    try:
        jax.distributed.initialize(address, processes, index, own_gpus(os.environ))
    except ValueError as error:
        raise InputError(
            f"JAX found no cluster ({error}) Give --distributed=HOST:PORT,PROCESSES,INDEX."
        ) from None


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar replaces it to print above itself.
        print(record.getMessage(), file=sys.stderr, flush=True)
