"""The weights that a run starts from: new ones, or another run's."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from jswarm.core import checkpoint
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.files import stamp
from jswarm.core.settings import flatten, nest
from jswarm.snn import Variables


@component
class Start:
    """Starts from the model of another run. All else starts afresh.

    It takes the weights and running statistics. Under privacy, the run then reports only
    `gradient_epsilon`.
    """

    path: str | None = field(None, "That run's folder; the weights are new unless set")
    partial: bool = field(False, "Arrays that it lacks, or has in another shape, start new")
    weights: dict | None = field(None, "Read from the folder", derived=True)

    def derive(self) -> dict[str, Any]:
        if self.path is None:
            return {"weights": None}
        try:
            file = checkpoint.locate(Path(self.path).expanduser())
            return {"weights": _read(file, stamp(file))}
        except InputError as error:
            raise InputError(f"path: {error}") from None

    def apply(self, fresh: Variables) -> Variables:
        """A new model, with the stored arrays in their places."""
        if self.weights is None:
            return fresh
        ours, theirs = flatten(fresh), flatten(self.weights)
        shapes = {
            name: [jnp.shape(x[name]) if name in x else "absent" for x in (ours, theirs)]
            for name in ours | theirs
        }
        unfit = [name for name, (a, b) in shapes.items() if a != b]
        if unfit and (not self.partial or len(unfit) == len(shapes)):
            here, there = shapes[unfit[0]]
            advice = "" if self.partial else " To take only the arrays that fit, set start.partial."
            raise InputError(
                f"start.path has another network: {unfit[0]} is {there} there, and {here} here."
                + advice
            )
        return jax.tree.map(
            jnp.asarray, nest(ours | {k: x for k, x in theirs.items() if k not in unfit})
        )


@functools.lru_cache(maxsize=4)
def _read(file: Path, stamp: object) -> Variables:
    return checkpoint.load(file).model()
