import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jswarm import InputError
from jswarm.data import ClassImbalance, Dirichlet, Iid, distribute
from jswarm.federated import class_distance
from tests import helpers

LABELS = np.arange(60_000) % 10


def class_counts(partitioner, uavs, seed=0, labels=LABELS):
    owners = partitioner.assign(np.random.default_rng(seed), labels, 10, uavs)
    counts = np.zeros((uavs + 1, 10), int)
    np.add.at(counts, (owners, labels), 1)
    return counts[:-1]


@given(
    st.one_of(st.just(Iid()), st.floats(-3, 4).map(lambda power: Dirichlet(alpha=10**power))),
    st.integers(1, 700),
    st.integers(0, 2**32 - 1),
)
def test_shards_are_disjoint_and_complete(partitioner, uavs, seed):
    dataset, partition = distribute(helpers.small_dataset(), partitioner, uavs, seed)
    indices, start, size, counts = map(np.asarray, partition[:4])
    shards = [indices[a : a + n] for a, n in zip(start, size, strict=True)]
    assert sorted(np.concatenate(shards)) == list(range(600))
    labels = np.asarray(dataset.train.labels)
    assert_array_equal(counts, [np.bincount(labels[shard], minlength=10) for shard in shards])


@pytest.mark.parametrize("partitioner", [Iid, Dirichlet, ClassImbalance])
def test_examples_per_uav_caps_the_data(partitioner):
    assert class_counts(partitioner(examples_per_uav=605), 10).sum() == 6050


def test_iid_shards_are_equal():
    assert set(class_counts(Iid(), 20).sum(1)) == {3000}


@pytest.mark.parametrize("alpha", [0.1, 1, 100])
def test_dirichlet_shares_have_the_distributions_variance(alpha):
    shares = [class_counts(Dirichlet(alpha=alpha), 5, seed) / 6000 for seed in range(40)]
    assert_allclose(np.var(shares), 0.2 * 0.8 / (5 * alpha + 1), rtol=0.12)


def test_a_very_skewed_dirichlet_leaves_uavs_empty_rather_than_redrawing():
    counts = class_counts(Dirichlet(alpha=0.01), 100, labels=LABELS[:1000])
    assert counts.sum() == 1000
    assert (counts.sum(1) == 0).sum() > 30


@pytest.mark.parametrize(
    ("mu", "shards", "distance"),
    [
        (0, [1] * 10, 0),
        (0.2, [2, 2, 1, 1, 1, 1, 1, 1], 0.4),
        (0.5, [2] * 5, 1.0),
        (0.7, [4, 3, 3], 1.4),
        (1, [10], 1.8),
    ],
)
def test_a_uavs_shards_and_distance_under_class_imbalance(mu, shards, distance):
    counts = class_counts(ClassImbalance(600, mu), 10)
    for row in counts:
        assert sorted(row[row > 0] / 60, reverse=True) == shards
    assert_allclose(class_distance(counts, np.ones(10, bool)), distance, 1e-5)


def test_three_swarms_in_four_hold_every_class_at_mu_0_7():
    labels = LABELS[:1000]
    swarms = [class_counts(ClassImbalance(10), 10, seed, labels) for seed in range(1500)]
    assert_allclose(np.mean([counts.any(0).all() for counts in swarms]), 0.75, atol=0.035)


@pytest.mark.parametrize("uavs", [2, 10])
def test_cyclic_windows_come_in_complementary_pairs(uavs):
    counts = class_counts(ClassImbalance(600, 0.5, "cyclic"), uavs)
    assert_array_equal(counts + np.roll(counts, uavs // 2, 0), 120)


@pytest.mark.parametrize("uavs", [10, 1000, 10_000])
def test_scarce_data_shrinks_all_uavs_alike_and_no_more_than_it_must(uavs):
    counts = class_counts(ClassImbalance(), uavs)
    (size,) = set(counts.sum(1))
    assert size > 0
    assert counts.sum(0).max() + (counts > 0).sum(0).max() > 6000


def test_more_uavs_than_examples_are_refused_under_class_imbalance():
    with pytest.raises(InputError, match="uavs is too large"):
        class_counts(ClassImbalance(), 101, labels=LABELS[:100])
