import itertools
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm import federated
from jswarm.federated import ClassCoverage, GreedyCoverage, Roster
from jswarm.federated.selection.coverage import exhaustive, milp, small_sets
from jswarm.federated.selection.coverage.problem import Problem
from tests import helpers

REFERENCE = Roster(
    np.ones(6, bool),
    np.array(
        [[30, 30, 0, 0], [0, 0, 30, 30], [0, 0, 30, 30], [45, 5, 5, 5], [15] * 4, [30, 30, 0, 0]]
    ),
    np.array([0.9, 0.6, 0.8, 0.95, 0.1, 0.85]),
    np.full(6, 578.831),
)


@jax.jit
def invite(rule, roster, seed=0):
    return rule.invite(helpers.key(seed), rule.init(len(roster.eligible)), roster)[0]


def chosen_by(rule, roster, seed=0):
    cohort = jax.device_get(invite(rule, roster, seed))
    return sorted(cohort.uavs[cohort.mask].tolist())


def padded(roster, uavs):
    """The same swarm with absent UAVs added, which takes it past the size of the table."""
    extra = uavs - len(roster.eligible)
    roster = jax.tree.map(
        lambda x: np.concatenate([x, np.ones_like(x[:1]).repeat(extra, 0)]), roster
    )
    return roster._replace(eligible=roster.eligible & (np.arange(uavs) < uavs - extra))


@pytest.mark.parametrize("uavs", [6, 16, 17], ids=["table", "largest table", "milp"])
@pytest.mark.parametrize(
    ("min_battery", "tolerance", "expected"),
    [(0.2, 2, [3]), (0.2, 0.5, [2, 3]), (0.2, 0, [0, 2]), (0.05, 0.5, [4])],
)
def test_the_reference_swarm(uavs, min_battery, tolerance, expected):
    assert chosen_by(ClassCoverage(min_battery, tolerance), padded(REFERENCE, uavs)) == expected


def random_swarm(seed, uavs=8, classes=5):
    """Few distinct values, for ties; sparse counts, for unreachable classes and no feasible set."""
    rng = np.random.default_rng(seed)
    top = rng.choice([2, 4, 60, 3000])
    counts = rng.integers(1, top, (uavs, classes)) * (
        rng.random((uavs, classes)) < rng.uniform(0.15, 0.7)
    )
    battery = rng.integers(0, 11, uavs) / 10 if seed % 2 else rng.integers(0, 10**4, uavs) / 10**4
    power_w = [np.full(uavs, 500), rng.integers(1, 4, uavs) * 100, rng.integers(100, 200, uavs)][
        seed % 3
    ]
    roster = Roster(
        (rng.random(uavs) < 0.9) & counts.any(1), counts, battery, power_w.astype(float)
    )
    count = rng.integers(1, 6) if rng.random() < 0.3 else None
    sizes = (count, count) if count else (1, rng.choice([2, uavs, uavs]))
    return roster, str(rng.choice([0, 0.1, 0.3, 0.5, 0.7, 1, 2])), sizes


def criteria(roster, tolerance, uavs, fewest_classes=False):
    """A set's rank, straight from the definition, in exact fractions."""
    uavs = list(uavs)
    reachable = roster.class_counts[roster.eligible & (roster.battery >= 0.2)].any(0)
    pooled = roster.class_counts[uavs].sum(0)[reachable].tolist()
    distance = sum(abs(Fraction(n, sum(pooled)) - Fraction(1, len(pooled))) for n in pooled)
    battery = np.round(roster.battery[uavs] * 10**4)
    classes = np.count_nonzero(pooled) * (1 if fewest_classes else -1)
    floor = battery.min(initial=10**4)
    return (
        classes,
        max(distance, Fraction(tolerance)),
        roster.power_w[uavs].sum(),
        -floor,
        -battery.sum(),
    )


def brute_force(roster, tolerance, sizes, fewest_classes=False):
    (eligible,) = np.nonzero(roster.eligible & (roster.battery >= 0.2))
    low, high = (min(size, len(eligible)) for size in sizes)
    sets = [list(s) for n in range(low, high + 1) for s in itertools.combinations(eligible, n)]
    return min(sets, key=lambda s: (criteria(roster, tolerance, s, fewest_classes), s))


@pytest.mark.parametrize(("fewest_classes", "swarms"), [(False, 400), (True, 80)])
@pytest.mark.heavy
def test_both_exact_solvers_agree_with_brute_force(fewest_classes, swarms):
    pose, table = jax.jit(Problem.pose), jax.jit(exhaustive.solve, static_argnums=1)
    fallbacks = unreachable = 0
    for seed in range(swarms):
        roster, tolerance, sizes = random_swarm(seed)
        problem = jax.device_get(pose(roster, 0.2, float(tolerance), sizes))
        expected = brute_force(roster, tolerance, sizes, fewest_classes)
        rank = criteria(roster, tolerance, expected, fewest_classes)
        assert np.flatnonzero(table(problem, fewest_classes)).tolist() == expected, seed
        found = milp.solve(problem, fewest_classes)
        assert criteria(roster, tolerance, found, fewest_classes) == rank, seed
        if not fewest_classes and (listed := small_sets.search(problem)) is not None:
            assert criteria(roster, tolerance, listed) == rank, seed
        fallbacks += rank[1] > Fraction(tolerance)
        unreachable += not problem.reachable.all()
    assert min(fallbacks, unreachable) > swarms / 10


@pytest.mark.parametrize("max_stored", [10**6, 2000])
def test_listing_small_sets_agrees_with_the_milp_or_stands_aside(monkeypatch, max_stored):
    monkeypatch.setattr(small_sets, "_MAX_STORED", max_stored)
    answered = 0
    for seed in range(30):
        roster, _, _ = random_swarm(seed, uavs=30, classes=8)
        problem = jax.device_get(ClassCoverage().pose(roster))
        if (listed := small_sets.search(problem)) is not None:
            assert criteria(roster, "0.5", listed) == criteria(roster, "0.5", milp.solve(problem))
            answered += 1
    assert answered > 10


def test_distances_too_close_for_float32_are_told_apart():
    counts = np.array([[30_001, 10_000], [30_004, 10_001]])
    roster = Roster(np.ones(2, bool), counts, np.array([0.9, 0.5]), np.ones(2))
    assert chosen_by(ClassCoverage(tolerance=0, count=1), roster) == [1]


@pytest.mark.parametrize("rule", [ClassCoverage, GreedyCoverage])
def test_a_fallback_is_flagged(rule):
    roster = REFERENCE._replace(eligible=np.array([1, 0, 0, 1, 0, 0], bool))
    flags = [invite(rule(tolerance=t), roster).metrics["coverage_fallback"] for t in (0.5, 1)]
    assert flags == [True, False]


def test_the_greedy_rule_is_feasible_and_usually_best():
    as_good = 0
    for seed in range(100):
        roster, tolerance, _ = random_swarm(seed)
        best = criteria(roster, tolerance, brute_force(roster, tolerance, (1, 8)))
        chosen = chosen_by(GreedyCoverage(tolerance=float(tolerance)), roster)
        assert (roster.battery[chosen] >= 0.2).all()
        rank = criteria(roster, tolerance, chosen)
        assert rank >= best
        assert rank[0] == best[0]
        as_good += rank[:3] == best[:3]
    assert as_good > 50


@pytest.mark.parametrize("rule", [ClassCoverage, GreedyCoverage])
@pytest.mark.parametrize(("count", "size"), [(1, 1), (4, 4), (6, 5)])
def test_count_fixes_the_size(rule, count, size):
    assert len(chosen_by(rule(count=count), REFERENCE)) == size


def test_the_baselines_on_the_reference_swarm():
    assert chosen_by(federated.All(), REFERENCE) == list(range(6))
    assert chosen_by(federated.LeastPower(), REFERENCE) == [3]
    assert chosen_by(federated.LeastPowerMatched(), REFERENCE) == [0, 3]
    assert chosen_by(federated.WorstCoverage(count=2), REFERENCE) == [0, 5]
    assert chosen_by(federated.WorstCoverage(count=2), padded(REFERENCE, 17)) == [0, 5]
    cheap = REFERENCE._replace(power_w=np.array([5.0, 2, 3, 4, 1, 6]))
    assert chosen_by(federated.LeastPower(count=2), cheap) == [1, 2]


def test_random_cover_stops_as_soon_as_the_classes_are_covered():
    sets = set()
    for seed in range(40):
        cohort = jax.device_get(invite(federated.RandomCover(), REFERENCE, seed))
        order = cohort.uavs[cohort.mask]
        assert 4 not in order
        assert REFERENCE.class_counts[order].sum(0).all()
        assert not REFERENCE.class_counts[order[:-1]].sum(0).all()
        sets.add(frozenset(order))
    assert len(sets) > 8


def test_a_random_cohort_is_uniform_over_the_eligible():
    roster = REFERENCE._replace(eligible=np.arange(6) != 2)
    cohorts = jax.vmap(lambda seed: invite(federated.Random(2), roster, seed))(jnp.arange(3000))
    assert_allclose(np.bincount(cohorts.uavs.ravel()) / 3000, 0.4 * roster.eligible, atol=0.03)


@jswarm.component
class Fullest(federated.HostSelection):
    above: float = 0.7

    def capacity(self, uavs):
        return min(4, uavs)

    def choose(self, rng, roster):
        assert isinstance(roster.battery, np.ndarray)
        return roster.eligible & (roster.battery > self.above)


def test_a_numpy_rule_runs_under_jit_and_vmap():
    assert chosen_by(Fullest(), REFERENCE) == [0, 2, 3, 5]
    cohorts = jax.vmap(lambda above: invite(Fullest(above), REFERENCE))(jnp.array([0.87, 0.99]))
    assert cohorts.mask.sum(1).tolist() == [2, 0]


def test_a_failure_on_the_host_reaches_the_user_as_one_message(tmp_path, caplog):
    settings = {"selection.name": f"{__name__}:Fullest", "training.skip": True}
    with pytest.raises(jswarm.InputError, match=r"^In round 1: Fullest chose 8 UAVs; its capacity"):
        jswarm.train("quickstart", settings, tmp_path)


def test_the_exact_rule_gives_up_rather_than_guess(monkeypatch):
    monkeypatch.setattr(milp, "TIME_LIMIT_S", 0)
    rng = np.random.default_rng(0)
    roster = Roster(np.ones(99, bool), rng.integers(0, 999, (99, 10)), rng.random(99), np.ones(99))
    with pytest.raises(jswarm.InputError, match="greedy_coverage"):
        milp.solve(jax.device_get(ClassCoverage(tolerance=0).pose(roster)))


def test_a_swarm_too_large_for_the_exact_rule_is_refused():
    with pytest.raises(jswarm.InputError, match=r"at most 2,000.*greedy_coverage"):
        jswarm.prepare({"uavs": 2001, "selection.name": "class_coverage", "training.skip": True})
