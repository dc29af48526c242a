"""Solves the coverage problem under jit, from a table of every subset."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jswarm.federated.selection.coverage.problem import STEPS, Problem, distance_fraction, narrow

MAX_UAVS = 16


def solve(problem: Problem, fewest_classes: bool = False) -> jax.Array:
    """The best set, as a mask; the one with the lowest indices in a tie.

    With `fewest_classes`, the first criterion is turned round.
    """
    uavs = len(problem.eligible)
    size = _over_subsets(jnp.add, 0, jnp.ones(uavs, jnp.int32))
    allowed = _over_subsets(jnp.logical_and, True, problem.eligible)
    allowed &= (problem.min_size <= size) & (size <= problem.max_size)
    pooled = _over_subsets(jnp.add, 0, problem.counts)
    covered, within = (pooled > 0).sum(-1), problem.within_tolerance(pooled)
    distance = _binary_digits(*distance_fraction(pooled, problem.reachable))
    row = narrow(
        allowed,
        covered if fewest_classes else -covered,
        *(jnp.where(within, -1, word) for word in distance),
        _over_subsets(jnp.add, 0, problem.power),
        -_over_subsets(jnp.minimum, STEPS, problem.battery),
        -_over_subsets(jnp.add, 0, problem.battery),
    )
    return (row >> jnp.arange(uavs)[::-1]) & 1 == 0


def _over_subsets(combine: Callable, empty: int, values: jax.Array) -> jax.Array:
    """Folds `values[K, ...]` over each subset. A row's bit K - 1 - k is 0 if UAV k is in it."""
    table = jnp.full_like(values[:1], empty)
    for value in values[::-1]:
        # The barrier keeps XLA from fusing all doublings into one exponential expression.
        table = jax.lax.optimization_barrier(jnp.concatenate([combine(table, value), table]))
    return table


def _binary_digits(numerator: jax.Array, denominator: jax.Array) -> list[jax.Array]:
    """A fraction's whole part and two words of 30 bits, by long division.

    Distinct fractions with denominators below 2^30 differ within these; float32 would tie them.
    """
    denominator = jnp.maximum(denominator, 1)

    def next_bit(_: int, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        word, remainder = carry
        bit = 2 * remainder >= denominator
        return 2 * word + bit, 2 * remainder - bit * denominator

    whole, remainder = jnp.divmod(numerator, denominator)
    words = [whole]
    for _ in range(2):
        word, remainder = jax.lax.fori_loop(0, 30, next_bit, (jnp.zeros_like(whole), remainder))
        words.append(word)
    return words
