import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jswarm
from jswarm.sweeps.axes import parse_axis

LISTS = st.lists(st.integers(), min_size=1, max_size=4, unique=True)


@given(st.dictionaries(st.sampled_from("abcd"), LISTS, min_size=1))
def test_a_grid_has_every_combination_once(axes):
    points = jswarm.grid(axes)
    assert len({tuple(point.items()) for point in points}) == len(points)
    assert len(points) == math.prod(map(len, axes.values()))
    assert all(point[key] in values for point in points for key, values in axes.items())


def test_zipped_keys_stay_together_in_a_grid():
    points = jswarm.grid(jswarm.zipped({"a": [1, 2], "b": [3, 4]}), {"d": [0]})
    assert points == [{"a": 1, "b": 3, "d": 0}, {"a": 2, "b": 4, "d": 0}]


def test_draws_follow_their_distribution_and_outlive_a_wider_search():
    axes = {"rate": stats.loguniform(1e-4, 1), "rule": ["a", "b"]}
    points = jswarm.draws(400, axes)
    exponents = [math.log10(point["rate"]) for point in points]
    assert stats.kstest(exponents, stats.uniform(-4, 4).cdf).pvalue > 0.01
    assert 160 < sum(point["rule"] == "a" for point in points) < 240
    wider = jswarm.draws(500, {"first": range(9)} | axes)
    assert [{key: point[key] for key in axes} for point in wider[:400]] == points
    assert jswarm.draws(400, axes, seed=1) != points


@pytest.mark.parametrize(
    ("text", "axis"),
    [
        ("config.seed = 1, 2,", {"seed": ["1", "2"]}),
        ("x=[1,2],[3]", {"x": ["[1,2]", "[3]"]}),
        ("x=-1..1,0.5", {"x": ["-1", "0", "1", "0.5"]}),
        ("path=../a,a=b", {"path": ["../a", "a=b"]}),
    ],
)
def test_axes_are_read_as_typed(text, axis):
    assert parse_axis(text) == axis


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: parse_axis("seed"), "KEY=VALUE"),
        (lambda: parse_axis("seed=1,,2"), "KEY=VALUE"),
        (lambda: parse_axis("seed=3..1"), "backwards"),
        (lambda: parse_axis("seed=0..99999999999"), "at most 100,000"),
        (lambda: jswarm.grid(dict.fromkeys("abcdefghij", range(10))), "at most 100,000"),
        (lambda: jswarm.grid({"seed": range(10**12)}), "at most 100,000"),
        (lambda: jswarm.grid({"seed": 3}), "seed needs a list"),
        (lambda: jswarm.grid({"seed": []}), "seed has no values"),
        (lambda: jswarm.grid({"seed": [1]}, {"seed": [2]}), "seed is swept twice"),
        (lambda: jswarm.grid([1, 2]), "dictionary of settings"),
        (lambda: jswarm.zipped({"a": [1], "b": [1, 2]}), "a has 1, b has 2"),
    ],
)
def test_bad_axes_are_explained(make, message):
    with pytest.raises(jswarm.InputError, match=message):
        make()
