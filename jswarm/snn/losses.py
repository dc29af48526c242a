"""Losses, each giving one value for each example."""

from typing import Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field


class Loss(Protocol):
    """What training minimises.

    Write `__call__`. It returns one value for each example, so that padding can be masked and
    gradients clipped.
    """

    def __call__(self, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        """Maps outputs `[T, B, classes]` and labels `[B]` to losses `[B]`."""

    def metrics(self, outputs: jax.Array, labels: jax.Array) -> dict[str, jax.Array]:
        """Further values, `[B]` each, whose means on the test split are columns of rounds.csv."""
        return {}


@component
class RateMse(Loss):
    """The mean squared error between output rates and the one-hot label.

    mean_c (mean_t(outputs) - one_hot(label))^2, as in SpikingJelly's examples.
    """

    def __call__(self, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        target = jax.nn.one_hot(labels, outputs.shape[-1], dtype=outputs.dtype)
        return jnp.square(outputs.mean(0) - target).mean(-1)


@component
class CountMse(Loss):
    """The mean squared error between spike counts and their targets, divided by T.

    The targets are T `true_rate` spikes for the right class, and T `false_rate` for the others, as
    in snnTorch's `mse_count_loss`.
    """

    true_rate: float = field(0.25, "Target firing rate of the true class", low=0, high=1)
    false_rate: float = field(0.025, "Target firing rate of the other classes", low=0, high=1)

    def __call__(self, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        steps, _, classes = outputs.shape
        true = jax.nn.one_hot(labels, classes, dtype=bool)
        target = steps * jnp.where(true, self.true_rate, self.false_rate)
        return jnp.square(outputs.sum(0) - target).mean(-1) / steps


@component
class CrossEntropy(Loss):
    """Softmax cross-entropy of the mean output over time.

    -log softmax(scale mean_t(outputs))[label].
    """

    scale: float = field(1.0, "Turns outputs into logits; rates need about 10", above=0)

    def __call__(self, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        log_p = jax.nn.log_softmax(self.scale * outputs.mean(0))
        return -jnp.where(jax.nn.one_hot(labels, log_p.shape[-1], dtype=bool), log_p, 0).sum(-1)


LOSSES = {"rate_mse": RateMse, "count_mse": CountMse, "cross_entropy": CrossEntropy}
