"""What each client keeps for itself: some of the layers, or a whole second model."""

from collections.abc import Callable, Collection, Sequence
from typing import ClassVar

import jax
import optax
from flax import traverse_util

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.trees import PyTree
from jswarm.federated.client.rules import Local, LocalRule
from jswarm.snn import Variables
from jswarm.snn.structure import Layer

type Path = tuple[str, ...]
"""A layer's place in the model, below the collection."""


@component
class Personalization:
    """Gives each client a model of its own, which is scored on examples held out from its shard.

    Write `local_layers`, for layers that never leave the client; or `train_own`, for a second
    model that it trains beside the shared one.
    """

    holdout: float = field(
        0.2, "Share of each client's examples kept back to score its own model", low=0, below=1
    )

    second_model: ClassVar[bool] = False
    """True if it has `train_own`, which doubles a client's time and energy of training."""

    def local_layers(self, layers: Sequence[Layer]) -> Sequence[Layer]:
        """Of the layers, in the order in which they run, those that are never sent."""
        return ()

    def train_own(
        self, own: Variables, shared: Variables, train: Callable[[Variables, LocalRule], Variables]
    ) -> Variables:
        """A client's next second model, given the shared one that it has just received."""
        return own


@component
class SharedModel(Personalization):
    """Every client uses the shared model.

    With a `holdout`, that is scored on the clients' own examples, as the baseline for the others.
    """

    holdout: float = field(
        0.0, "Share of each client's examples kept back to score its own model", low=0, below=1
    )


@component
class FedPer(Personalization):
    """Each client keeps the last layers to itself (Arivazhagan et al. 2019, arXiv:1912.00818).

    Only the layers before them are sent, and averaged.
    """

    layers: int = field(1, "How many of the last layers of weights", low=1)

    def local_layers(self, layers: Sequence[Layer]) -> Sequence[Layer]:
        matrices = [i for i, layer in enumerate(layers) if layer.has_matrix]
        if self.layers >= len(matrices):
            raise InputError(
                f"personalization.layers must be below the network's {len(matrices)} layers of "
                "weights, or nothing would be shared."
            )
        return layers[matrices[-self.layers] :]


@component
class FedBn(Personalization):
    """Each client keeps its norm layers, with their statistics (Li et al. 2021, arXiv:2102.07623).

    That suits clients whose inputs differ, more than those whose classes do.
    """

    def local_layers(self, layers: Sequence[Layer]) -> Sequence[Layer]:
        if not (norms := [layer for layer in layers if layer.is_norm]):
            raise InputError("personalization fedbn needs a network with norm layers.")
        return norms


@component
class Ditto(Personalization):
    """Each client also trains a model of its own, which is pulled towards the shared one.

    Its gradient gains `strength` (v - w), where w is the model received (Li et al. 2021,
    arXiv:2012.04221). At a strength of 0 that is training alone. The shared model is unchanged.
    """

    strength: float = field(0.1, "Of the pull; lambda in the paper", low=0)

    second_model: ClassVar[bool] = True

    def train_own(
        self, own: Variables, shared: Variables, train: Callable[[Variables, LocalRule], Variables]
    ) -> Variables:
        return train(own, _Pull(self.strength, shared["params"]))


@component
class _Pull(LocalRule):
    strength: float
    anchor: PyTree

    def adjust(self, gradient: PyTree, params: PyTree, local: Local) -> PyTree:
        return optax.tree.add_scale(gradient, self.strength, optax.tree.sub(params, self.anchor))


def split_layers(model: Variables, local: Collection[Path]) -> tuple[Variables, Variables]:
    """A model's shared layers, and its local ones."""
    if not local:
        return model, {}
    flat = traverse_util.flatten_dict(model)
    own = {path: x for path, x in flat.items() if path[1:-1] in local}
    shared = {path: x for path, x in flat.items() if path not in own}
    return traverse_util.unflatten_dict(shared), traverse_util.unflatten_dict(own)


def with_layers(model: Variables, layers: Variables | None) -> Variables:
    """A model in which those layers take the place of its own."""
    if not jax.tree.leaves(layers):
        return model
    flat = traverse_util.flatten_dict(model) | traverse_util.flatten_dict(layers)
    return traverse_util.unflatten_dict(flat)


PERSONALIZATIONS = {"none": SharedModel, "fedper": FedPer, "fedbn": FedBn, "ditto": Ditto}
