"""Which modules of a network hold its variables, and in which order they run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from flax import traverse_util

from jswarm.snn.networks import Classifier


@jax.tree_util.register_static
class Layers(tuple["Layer", ...]):
    """In the order in which they run. As a pytree it is a constant, so `jit` can return it."""


class Layer(NamedTuple):
    """A module of a network that holds parameters or statistics.

    Attributes:
        path: Its place in the model, below the collection.
        has_matrix: It holds weights between neurons, and not only a value for each.
        is_norm: It holds a scale, or running statistics.
    """

    path: tuple[str, ...]
    has_matrix: bool
    is_norm: bool


def list_layers(classifier: Classifier, batch: jax.Array) -> Layers:
    """Initialises the network, and notes each module as it is entered."""
    entered: dict[tuple[str, ...], None] = {}

    def note(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if context.module.scope is not None:
            entered[context.module.path] = None
        return call(*args, **kwargs)

    with nn.intercept_methods(note):
        model = traverse_util.flatten_dict(classifier.init(jax.random.key(0), batch))
    layers = []
    for path in entered:
        if own := {key: x for key, x in model.items() if key[1:-1] == path}:
            is_norm = any(key[0] == "batch_stats" or key[-1] == "scale" for key in own)
            layers.append(Layer(path, any(x.ndim > 1 for x in own.values()), is_norm))
    return Layers(layers)
