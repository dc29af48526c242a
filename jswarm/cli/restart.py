"""Starts a command again, with an allocator that suits XLA."""

import os
import sys
from pathlib import Path

from jswarm.runs import allocator


def restart_tuned() -> None:
    """Replaces the process, unless it is more than the command: a debugger or a notebook, say."""
    main = sys.modules["__main__"].__spec__
    typed = ["-m", main.name.removesuffix(".__main__")] if main else sys.argv[:1]
    plain = sys.orig_argv[1:] == [*typed, *sys.argv[1:]] and Path(sys.argv[0]).is_file()
    if plain and "jax" not in sys.modules and (tuning := allocator.tuning()):
        sys.stdout.flush()
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | tuning)
