"""The choice that Mrad et al. pose in Eq. 9-11, in integers, so that solvers agree on ties.

Among the sets of eligible UAVs whose size is allowed, each criterion in turn narrows the field:

1. the most classes covered;
2. the lowest class distance D, where every D within the tolerance counts alike;
3. the least power;
4. the highest minimum battery;
5. the highest sum of batteries.

D is the L1 distance from uniform of the set's pooled class shares, over the reachable classes:
those that some eligible UAV holds.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.federated.selection.base import Cohort, Roster

STEPS = 10_000
"""Battery levels and the tolerance are counted in steps of 1 / STEPS."""

_POWER_STEPS_PER_W = 100
_MAX_POWER_W = 1e5


class Problem(NamedTuple):
    eligible: jax.Array  # [K]
    counts: jax.Array  # [K, classes], zero for the ineligible
    power: jax.Array  # [K] in hundredths of a watt
    battery: jax.Array  # [K] in steps
    tolerance: jax.Array  # [] in steps
    min_size: jax.Array  # []
    max_size: jax.Array  # []

    @classmethod
    def pose(
        cls, roster: Roster, min_battery: float, tolerance: float, sizes: tuple[int, int]
    ) -> Problem:
        """The problem for sets of `sizes[0]` to `sizes[1]` UAVs, or of all if there are fewer."""
        eligible = roster.eligible & (roster.battery >= min_battery)
        eligible &= roster.class_counts.any(-1)

        def whole(x: jax.Array | float) -> jax.Array:
            return jnp.round(x).astype(jnp.int32)

        power_w = jnp.clip(roster.power_w, 1 / _POWER_STEPS_PER_W, _MAX_POWER_W)
        return cls(
            eligible,
            jnp.where(eligible[:, None], roster.class_counts, 0),
            whole(jnp.where(eligible, power_w, 0) * _POWER_STEPS_PER_W),
            whole(jnp.where(eligible, roster.battery, 0) * STEPS),
            whole(tolerance * STEPS),
            *(jnp.minimum(size, eligible.sum()) for size in sizes),
        )

    @property
    def reachable(self) -> jax.Array:
        return self.counts.any(0)

    def pool(self, chosen: jax.Array) -> jax.Array:
        """The class counts of a set, given as a mask."""
        return (chosen[:, None] * self.counts).sum(0)

    def within_tolerance(self, pooled: jax.Array) -> jax.Array:
        deviation, scale = distance_fraction(pooled, self.reachable)
        # floor(tolerance * scale / STEPS), split so that no product overflows int32.
        allowed = self.tolerance * (scale // STEPS) + self.tolerance * (scale % STEPS) // STEPS
        return deviation <= allowed

    def satisfied(self, pooled: jax.Array) -> jax.Array:
        """Whether pooled counts cover every reachable class, within the tolerance."""
        return ((pooled > 0) == self.reachable).all(-1) & self.within_tolerance(pooled)

    def by_power(self) -> jax.Array:
        """The UAVs in order of eligibility, least power, highest battery and lowest index."""
        return jnp.lexsort((-self.battery, self.power, ~self.eligible))


def distance_fraction(pooled: jax.Array, reachable: jax.Array) -> tuple[jax.Array, jax.Array]:
    """D for class counts `[..., classes]`, as a numerator and a denominator. Also for NumPy."""
    classes, examples = reachable.sum(), pooled.sum(-1)
    return (reachable * abs(classes * pooled - examples[..., None])).sum(-1), classes * examples


def class_distance(pooled: jax.Array, reachable: jax.Array) -> jax.Array:
    """D for class counts `[..., classes]`: 0 if they are uniform, below 2 always, NaN if empty.

    >>> float(class_distance(jnp.array([30, 30, 0, 0]), jnp.ones(4, bool)))
    1.0
    """
    deviation, scale = distance_fraction(pooled.astype(jnp.float32), reachable)
    return deviation / scale


def narrow(candidates: jax.Array, *costs: jax.Array) -> jax.Array:
    """The index of the candidate with the lowest of each cost in turn, and then the first."""
    for cost in costs:
        candidates &= cost == jnp.where(candidates, cost, cost.max()).min()
    return candidates.argmax()


def describe_cohort(cohort: Cohort, roster: Roster) -> dict[str, jax.Array]:
    """The classes and the power of any rule's choice. D is over all that the swarm holds.

    It returns the columns `classes_covered`, `class_distance` and `selected_power_w`.
    """
    pooled = jnp.where(cohort.mask[:, None], roster.class_counts[cohort.uavs], 0).sum(0)
    return {
        "classes_covered": (pooled > 0).sum(),
        "class_distance": class_distance(pooled, roster.class_counts.any(0)),
        "selected_power_w": roster.power_w[cohort.uavs].sum(where=cohort.mask),
    }
