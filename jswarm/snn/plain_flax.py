"""A Flax module that was not written for jswarm, as a network."""

import inspect

import flax.linen as nn
import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.foreign import Foreign, attributes
from jswarm.snn.networks import Network

_TRUE_IN_TRAINING = {"train": True, "training": True, "is_training": True, "deterministic": False}


@component
class FlaxNetwork(Network):
    """Any Flax Linen module from an ordinary batch to `[B, classes]`, such as `[B, H, W, C]`.

    Pass the module itself as `network`, and it is wrapped in this. If its `__call__` has an
    argument `train`, `training`, `is_training` or `deterministic`, that is set. It may use the
    random stream `dropout` and the collection `batch_stats`.
    """

    module: Foreign | None = field(None, "As module:Class, or module:Class(width=32)")

    @classmethod
    def adapt(cls, value: object) -> object:
        """A Flax module in this wrapper, and anything else as it is."""
        return cls(Foreign(value)) if isinstance(value, nn.Module) else value

    def validate(self) -> None:
        if self.module is None or not isinstance(self.module.value, nn.Module):
            raise InputError("module must be a Flax Linen module, such as my_file:MyNet(width=32).")

    def forward(self, x: jax.Array, classes: int, mask: jax.Array, train: bool) -> jax.Array:
        given = self.module.value  # type: ignore[union-attr]
        module, title = type(given)(**attributes(given), name="module"), type(given).__name__
        accepted = inspect.signature(given.__call__).parameters
        modes = {name: train == x for name, x in _TRUE_IN_TRAINING.items() if name in accepted}
        batch = jnp.moveaxis(x[0] if len(x) == 1 else x, -2, 0)
        outputs = module(batch, **modes)
        if getattr(outputs, "shape", None) != (len(batch), classes):
            raise InputError(
                f"network {title} must map a batch of shape {batch.shape} to one of "
                f"{(len(batch), classes)}; got {jax.tree.map(jnp.shape, outputs)}."
            )
        return outputs[None]
