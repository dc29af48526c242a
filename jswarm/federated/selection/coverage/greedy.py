"""A quick, inexact answer to the coverage problem, under jit, for any number of UAVs."""

import jax
import jax.numpy as jnp

from jswarm.federated.selection.coverage.problem import STEPS, Problem, class_distance, narrow


def solve(problem: Problem, starts: int) -> jax.Array:
    """The best of the sets grown from the cheapest UAVs and from the most even, as a mask."""
    cheapest = problem.by_power()
    _, distance = _shortfall(problem, problem.counts[cheapest])
    most_even = cheapest[jnp.argsort(jnp.where(problem.eligible[cheapest], distance, jnp.inf))]
    firsts = jnp.concatenate([cheapest[: starts // 2], most_even[: starts - starts // 2]])
    sets = jax.vmap(_grow, (None, 0))(problem, firsts)
    pooled = jax.vmap(problem.pool)(sets)
    best = narrow(
        jnp.ones(len(sets), bool),
        *_shortfall(problem, pooled),
        jnp.where(sets, problem.power, 0).sum(1, dtype=jnp.float32),
        -jnp.where(sets, problem.battery, STEPS).min(1),
        -jnp.where(sets, problem.battery, 0).sum(1),
    )
    return sets[best]


def _shortfall(problem: Problem, pooled: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The costs of the first two criteria."""
    distance = class_distance(pooled, problem.reachable)
    return -(pooled > 0).sum(-1), jnp.where(problem.within_tolerance(pooled), 0, distance)


def _grow(problem: Problem, first: jax.Array) -> jax.Array:
    """Adds the UAV that does best by the criteria, until the set will do or none helps."""

    def add(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        chosen, _ = carry
        pooled = problem.pool(chosen)
        classes, distance = _shortfall(problem, pooled + problem.counts)
        uav = narrow(problem.eligible & ~chosen, classes, distance, problem.power, -problem.battery)
        classes_now, distance_now = _shortfall(problem, pooled)
        helps = (classes[uav] < classes_now) | (distance[uav] < distance_now)
        wanted = (helps | (chosen.sum() < problem.min_size)) & (chosen.sum() < problem.max_size)
        return chosen | (jnp.arange(len(chosen)) == uav) & wanted, wanted

    start = (jnp.arange(len(problem.eligible)) == first) & problem.eligible
    return jax.lax.while_loop(lambda carry: carry[1], add, (start, start.any()))[0]
