"""Random changes to training examples."""

from typing import Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.streams import stream


class Augmentation(Protocol):
    """A random change to each training example.

    Write `__call__`. It gets one example, with a key of its own, and must keep its shape. Test
    examples are never changed.
    """

    def __call__(self, key: jax.Array, example: jax.Array) -> jax.Array:
        """Changes one example as it is stored, before it is normalised."""


@component
class Unchanged(Augmentation):
    """Examples as they are.

    This is the default: no augmentation.
    """

    def __call__(self, key: jax.Array, example: jax.Array) -> jax.Array:
        return example


@component
class Crop(Augmentation):
    """A random window of the example padded with zeros, which shifts an image or a time series.

    Each axis but the channels is shifted by a whole number drawn uniformly from -`padding` to
    `padding`. All frames of a recording are shifted alike, and not in time.
    """

    padding: int = field(2, "The farthest shift, in pixels or frames", low=0, high=10**6)
    channel_padding: int = field(
        0, "The same across the channels, as for bands of frequency", low=0, high=10**6
    )

    def __call__(self, key: jax.Array, example: jax.Array) -> jax.Array:
        if example.ndim == 4:
            return jax.vmap(lambda frame: Crop.__call__(self, key, frame))(example)
        axes = example.ndim - 1
        if not axes:
            raise InputError("training.augmentation needs images or time series, not vectors.")
        if self.padding >= (side := min(example.shape[:axes])):
            raise InputError(f"training.augmentation.padding must be below the data's {side}.")
        padded = jnp.pad(example, [(self.padding,) * 2] * axes + [(self.channel_padding,) * 2])
        corner = jax.random.randint(key, (axes,), 0, 2 * self.padding + 1)
        channel = jax.random.randint(stream(key, "channel"), (), 0, 2 * self.channel_padding + 1)
        return jax.lax.dynamic_slice(padded, jnp.append(corner, channel), example.shape)


@component
class FlipAndCrop(Crop):
    """`crop`, and half of the images are mirrored from left to right.

    With a padding of 4, it is the usual augmentation of CIFAR-10 (He et al. 2016,
    arXiv:1512.03385).
    """

    def __call__(self, key: jax.Array, example: jax.Array) -> jax.Array:
        if example.ndim < 3:
            raise InputError(
                "training.augmentation can flip only images. A time series takes crop."
            )
        flip_key, crop_key = jax.random.split(key)
        flipped = jnp.where(jax.random.bernoulli(flip_key), example[..., ::-1, :], example)
        return super().__call__(crop_key, flipped)


AUGMENTATIONS = {"none": Unchanged, "crop": Crop, "flip_and_crop": FlipAndCrop}
