"""The `jswarm` command. JAX is imported only by the commands that need it, so help is quick."""

from jswarm.cli.commands import main

__all__ = ["main"]
