"""A user's components, all the way through a run."""

import json

import chex
import jax
import numpy as np
import pandas as pd
import pytest

import jswarm
from jswarm import federated, snn
from jswarm.cli.commands import execute
from tests import components, helpers

SETTINGS = {"rounds": 4, "uavs": 4, "partition.examples_per_uav": 40, "privacy.name": "dp_sgd"}
SETTINGS |= {"planned_rounds": 4, "selection.name": "random", "selection.count": 3}
OWN = {
    "training.rule": "Drift",
    "compression": "Signs",
    "election": "Rota",
    "loss": "TopTwo",
    "network": "Loopy",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    instances = {key: getattr(components, name)() for key, name in OWN.items()}
    return jswarm.train("quickstart", SETTINGS | instances, tmp_path_factory.mktemp("own")).folder


def test_named_components_resume_with_their_state_and_each_round_is_seen_once(folder, tmp_path):
    named = {f"{key}.name": f"tests.components:{name}" for key, name in OWN.items()}
    for rounds in (1, 4):
        flags = helpers.flags(SETTINGS | named | {"rounds": rounds})
        flags += ["--on_round=tests.components:note_round", f"--workdir={tmp_path / 'run'}"]
        assert execute(["train", *flags]) == 0
    assert helpers.tables(tmp_path / "run") == helpers.tables(folder)
    seen = pd.DataFrame(map(json.loads, (tmp_path / "seen.jsonl").read_text().splitlines()))
    rounds = pd.read_csv(folder / "rounds.csv")
    pd.testing.assert_frame_equal(seen[rounds.columns], rounds, check_dtype=False)


def test_their_metrics_reach_the_tables(folder):
    _, rounds, uavs = jswarm.load(folder)
    assert list(rounds.leader) == [0, 1, 2, 3] and list(uavs.terms[-4:]) == [1] * 4
    assert list(rounds.most_drift) == list(uavs.groupby("round").drift.max())
    moved = uavs.groupby("uav").drift.diff().fillna(uavs.drift) > 0
    assert list(moved) == list(uavs.aggregated == 1)
    assert (rounds.top_two >= rounds.test_accuracy).all() and rounds.doubles.between(0, 1).all()


def test_a_recurrent_residual_network_gets_rates_operations_and_privacy(folder):
    last = jswarm.load(folder).rounds.iloc[-1]
    assert 0 < last.firing_rate_loop < 1 and 0 < last.firing_rate_block < 1
    assert last.macs == 784 * 9 + 3 * 9 * 10
    # The block takes all the loop's spikes, and the loop those of its first two steps.
    assert 3 * 81 * last.firing_rate_loop < last.acs < 2 * 3 * 81 * last.firing_rate_loop
    assert 4 < last.epsilon <= 5


def test_a_compressions_bits_set_the_time_on_the_air(folder):
    _, rounds, uavs = jswarm.load(folder)
    bits = 784 * 9 + 2 * 81 + 90 + 10 + 5 * 32
    by_round = uavs.groupby("round").uplink_bps
    np.testing.assert_allclose(rounds.upload_bits, bits * by_round.count())
    np.testing.assert_allclose(rounds.upload_s, bits / by_round.min(), rtol=1e-5)


@pytest.mark.heavy
def test_a_rule_steers_each_step_and_the_leader_gets_what_was_sent():
    data = helpers.dealt([8])
    plain = federated.Training(0.1, 8, 2, federated.Sgd())
    start = jswarm.init(helpers.key(), helpers.experiment(uavs=1), data).model["params"]

    def change(training, **parts):
        model = helpers.simulate(helpers.experiment(uavs=1, training=training, **parts), data, 1)[
            0
        ].model
        return jax.tree.map(np.subtract, model["params"], start)

    one, two = change(jswarm.replace(plain, {"epochs": 1})), change(plain)
    # The second step is pulled back by the rate times mu times the first.
    expected = jax.tree.map(lambda a, b: b - 0.1 * 3 * a, one, two)
    chex.assert_trees_all_close(
        change(jswarm.replace(plain, {"rule": components.Drift(3)})), expected, atol=1e-6
    )
    signs = jax.tree.map(lambda x: np.sign(x) * np.abs(x).mean(), two)
    chex.assert_trees_all_close(change(plain, compression=components.Signs()), signs, atol=1e-6)


@pytest.mark.heavy
def test_uncounted_weights_leave_no_count_and_a_metric_hides_no_column(tmp_path):
    @jswarm.component
    class Hidden(snn.Network):
        def forward(self, x, classes, mask, train):
            return components.nn.DenseGeneral(classes)(snn.flatten(x))

    @jswarm.component
    class Clashing(components.Rota):
        def metrics(self, state):
            return {"leader": state[0].sum()}

    small = {"rounds": 1, "uavs": 2, "partition.examples_per_uav": 9}
    jswarm.train("quickstart", small | {"network": Hidden()}, tmp_path / "a")
    assert "macs" not in jswarm.load(tmp_path / "a").rounds
    with pytest.raises(jswarm.InputError, match="already a column leader"):
        jswarm.train(
            "quickstart", small | {"election": Clashing(), "training.skip": True}, tmp_path / "b"
        )


def test_a_sweep_calls_back_for_each_point_and_round(tmp_path):
    seen, skip = [], {"training.skip": True, "rounds": 3}
    jswarm.sweep(
        "quickstart",
        {"seed": [0, 1]},
        skip,
        tmp_path,
        on_round=lambda f, row: seen.append((f, row["round"])),
    )
    assert sorted(seen) == [
        (path, n) for path in sorted(tmp_path.glob("points/*")) for n in (1, 2, 3)
    ]
    with pytest.raises(jswarm.InputError, match="on_round: cannot load"):
        jswarm.train(on_round="absent:function")


@pytest.mark.parametrize(
    ("value", "message"),
    [(components.Drift(), "subclass of Election"), ("flax.linen:Dense", "subclass of Election")],
)
def test_a_component_of_the_wrong_kind_is_refused(value, message):
    with pytest.raises(jswarm.InputError, match=message):
        jswarm.configure("quickstart", {"election": value})
