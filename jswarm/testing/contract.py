"""Puts a component through what a round, a sweep and a mesh will ask of it."""

import contextlib
import dataclasses
import functools
import traceback
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jswarm import data, federated, snn, swarm
from jswarm.core import trees
from jswarm.core.streams import host_stream
from jswarm.testing import exercises, slopes
from jswarm.testing.expectations import ContractError, agree, expect, expect_shape

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def check(component: Any, uavs: int = 6, input_shape: tuple[int, ...] = (8, 12, 3)) -> None:
    """Raises a `ContractError` that says what is wrong with a component, if anything is.

    Args:
        component: An instance of any kind.
        uavs: The swarm's size, or for a network, neuron or loss, the batch's.
        input_shape: One example's, for a network or an augmentation.

    >>> check(swarm.Minimax())
    """
    name = getattr(component, "__name__", type(component).__name__)
    try:
        expect(not isinstance(component, type), f"Pass an instance: {name}()")
        marked = dataclasses.is_dataclass(component) and jax.tree_util.is_tree_node(type(component))
        expect(marked, "Mark the class @jswarm.component")
        if data.Partitioner in type(component).__mro__:
            return _check_partition(component, uavs)
        known = exercises.EXERCISES | {
            snn.Network: functools.partial(exercises.network, input_shape),
            data.Augmentation: functools.partial(exercises.augmentation, input_shape),
        }
        kinds = [kind for kind in known if kind in type(component).__mro__]
        expect(kinds, f"It must subclass Partitioner, {', '.join(kind.__name__ for kind in known)}")
        return _check_traced(component, known[kinds[0]], kinds[0], uavs)
    except ContractError as error:
        raise ContractError(f"{name}: {error}.") from error.__cause__


def _check_traced(component: Any, use: exercises.Exercise, kind: type, uavs: int) -> None:
    some = jnp.arange(uavs) % 3 != 1
    jitted = jax.jit(use, static_argnums=2)
    with _doing("when it is called"):
        eager = use(component, some, 1)
    with _doing("under jit"):
        result = jitted(component, some, 1)
        fault = "It differs under jit. Draw only from its key, and remember only in its state"
        expect(agree(result, eager), fault)
        expect(trees.all_finite(result), "It gives NaN or infinity for ordinary inputs")
        fault = "Its result depends on rows that are masked out. Apply the mask with jnp.where"
        expect(agree(use(component, some, 2), eager), fault)
    with _doing("when nobody takes part"):
        nobody = jitted(component, some & False, 1)
        expect(
            trees.all_finite(nobody), "It gives NaN or infinity when all that it is given is empty"
        )
    if kind in (federated.Selection, swarm.Election):
        expect(result.max() <= 1, "It chooses a UAV twice")
        expect((result <= some).all() and not nobody.any(), "It chooses a UAV that is masked out")
        expect(result.any() or isinstance(component, swarm.Station), "It chooses nobody")
    if kind is snn.Neuron and component.spiking:
        expect(result[1].any(), "Its spikes pass no gradient. Make them with snn.spike")
    with _doing("under vmap, as in a sweep"):
        stacked = jax.tree.map(lambda x: jnp.stack([jnp.asarray(x)] * 2), component)
        batched = jax.vmap(lambda part, mask: jitted(part, mask, 1))(
            stacked, jnp.stack([~some, some])
        )
        expect(agree(trees.index(batched, 1), result), "It gives another result under vmap")
    fixes_its_size = any(np.ndim(leaf) == 1 for leaf in jax.tree.leaves(component))
    if not fixes_its_size:
        with _doing("with one UAV"):
            alone = jitted(component, some[:1], 1)
            expect(trees.all_finite(alone), "It gives NaN or infinity for one UAV")
    if kind in slopes.PROBES:
        with _doing("under grad"):
            slopes.check_slopes(component, slopes.PROBES[kind], uavs)


def _check_partition(partitioner: data.Partitioner, uavs: int) -> None:
    labels = np.random.default_rng(0).integers(exercises.CLASSES, size=40 * uavs)

    def deal(count: int) -> np.ndarray:
        rng = host_stream(0, "partition")
        return np.asarray(partitioner.assign(rng, labels, exercises.CLASSES, count))

    for count in (uavs, 1):
        with _doing(f"for {count} UAVs"):
            first, second = deal(count), deal(count)
        expect_shape(first, labels.shape, "What `assign` returns, an owner for each example,")
        in_range = first.dtype.kind in "iu" and first.min() >= -1 and first.max() < count
        expect(in_range, f"Each owner must be a whole number from 0 to {count - 1}, or -1 for none")
        expect(
            np.array_equal(first, second), "It deals differently on one seed. Draw only from `rng`"
        )


@contextlib.contextmanager
def _doing(when: str) -> Iterator[None]:
    """Turns an error into one that points at the component's own line."""
    try:
        yield
    except ContractError:
        raise
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        own = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in frames
            if not frame.f_globals["__name__"].startswith(
                ("jswarm.", "jax.", "flax.", "numpy.", "contextlib")
            )
        ]
        where, first_line = "".join(own[-1:]), str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, _UNTRACEABLE):
            raise ContractError(
                f"It needs the value of an array or a float field{where}, which jit hides. "
                "Use jnp.where for `if` and jax.numpy for NumPy, and annotate sizes as int"
            ) from error
        raise ContractError(
            f"It fails {when}{where}. {type(error).__name__}: {first_line}"
        ) from error
