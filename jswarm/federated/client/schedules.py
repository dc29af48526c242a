"""Schedules of the local learning rate, which holds through each round."""

from typing import ClassVar, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field


class Annealing(Protocol):
    """A schedule of the local learning rate.

    Write `factor`. It is asked once a round, and the rate holds through that round.
    """

    spans_the_run: ClassVar[bool] = True
    """False if it ignores `planned_rounds`, so that a run can be extended freely."""

    def factor(self, rounds_done: jax.Array, planned_rounds: int | None) -> jax.Array:
        """What the learning rate is multiplied by."""


@component
class Constant(Annealing):
    """The same rate throughout.

    Its factor is 1, so a run can be extended freely.
    """

    spans_the_run: ClassVar[bool] = False

    def factor(self, rounds_done: jax.Array, planned_rounds: int | None) -> jax.Array:
        return jnp.ones(())


@component
class Cosine(Annealing):
    """A linear rise, and then half a cosine. Past `planned_rounds`, the last rate holds.

    After W rounds of warm-up, round r of R has floor + (1 - floor) cos^2(pi (r - W) / (2 (R - W)))
    of the rate (Loshchilov and Hutter 2017, arXiv:1608.03983).
    """

    warmup_rounds: float = field(0.0, "Rounds before the full rate", low=0, high=10**6)
    floor: float = field(0.0, "The share of the rate towards which it falls", low=0, high=1)

    def factor(self, rounds_done: jax.Array, planned_rounds: int | None) -> jax.Array:
        if planned_rounds is None:
            raise InputError("planned_rounds must be set, since the schedule spans the run.")
        done, warmup = jnp.minimum(rounds_done, planned_rounds - 1), self.warmup_rounds
        progress = (done - warmup) / jnp.maximum(planned_rounds - warmup, 1)
        falling = self.floor + (1 - self.floor) * jnp.square(jnp.cos(jnp.pi / 2 * progress))
        return jnp.where(done < warmup, (done + 1) / (warmup + 1), falling)


@component
class Exponential(Annealing):
    """A fixed share of the rate is kept every so many rounds.

    After r rounds, the rate is multiplied by decay^floor(r / every).
    """

    decay: float = field(0.98, "The share kept", above=0, high=1)
    every: int = field(1, "Rounds between cuts", low=1, high=10**6)

    spans_the_run: ClassVar[bool] = False

    def factor(self, rounds_done: jax.Array, planned_rounds: int | None) -> jax.Array:
        return jnp.power(self.decay, rounds_done // self.every * 1.0)


ANNEALINGS = {"constant": Constant, "cosine": Cosine, "exponential": Exponential}
