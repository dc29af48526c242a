import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jswarm
from jswarm import snn, swarm
from jswarm.core.settings import flatten
from jswarm.runs.config import presets
from jswarm.runs.config.plan import Plan


@pytest.mark.parametrize("preset", presets.presets())
def test_a_resolved_config_resolves_to_itself_also_through_json(preset):
    plan = Plan.resolve(preset)
    whole = json.loads(json.dumps(plan.settings()))
    for config in (whole, plan.settings(defaults=False), jswarm.configure(preset)):
        assert Plan.resolve(config).parts == plan.parts


def test_shang_is_the_default_experiment():
    assert Plan.resolve("shang").experiment == jswarm.Experiment()


@given(
    st.permutations(
        [
            ("election.uav", "3"),
            ("election.name", "fixed"),
            ("network.neuron.surrogate.slope", "5"),
            ("network.neuron", "leaky"),
            ("network.name", "mlp"),
        ]
    )
)
def test_overrides_work_in_any_order(overrides):
    experiment = Plan.resolve("shang", dict(overrides)).experiment
    assert experiment.election == swarm.FixedLeader(3)
    assert experiment.network == snn.Mlp(neuron=snn.Leaky(surrogate=snn.FastSigmoid(5)))


def test_a_new_name_keeps_only_shared_settings():
    network = Plan.resolve("shang_ann", {"network.name": "mlp"}).experiment.network
    assert network == snn.Mlp(neuron=snn.Relu())


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("start", "key", "name", "kept"),
    [
        ({"network.neuron.decay": 0.25}, "network.neuron", "plif", {"decay": 0.25}),
        ({"network.neuron.decay": 0.5}, "network.neuron", "leaky", {"decay": 0.5}),
        ({}, "network.neuron", "leaky", {"decay": snn.Leaky().decay}),
        ({"network.steps": 4}, "network", "mlp", {"steps": 4}),
        ({"selection": {"name": "random", "count": 3}}, "selection", "least_power", {"count": 3}),
        (
            {"selection": {"name": "random", "count": 3}},
            "selection",
            "class_coverage",
            {"count": 3},
        ),
    ],
)
def test_what_was_set_survives_a_change_of_name(start, key, name, kept, in_place):
    config, overrides = jswarm.configure("shang", start), {f"{key}.name": name}
    if in_place:
        config.update_from_flattened_dict(overrides)
    settings = flatten(Plan.resolve(config, {} if in_place else overrides).settings())
    assert {field: settings[f"{key}.{field}"] for field in kept} == kept


def test_a_name_can_be_changed_in_place():
    config = jswarm.configure("shang")
    config.election.name = "fixed"
    config.election.uav = 2
    config.network.neuron.name = "relu"
    experiment = Plan.resolve(config).experiment
    assert (experiment.election, experiment.network.neuron) == (swarm.FixedLeader(2), snn.Relu())


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("radio.power_dbm", "0.5", 0.5),
        ("radio.power_dbm", "-3", -3.0),
        ("radio.power_dbm", "[1, 2, 3, 4, 5, 6, 7, 8]", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("rounds", "1e3", 1000),
        ("seed", "4294967295", 2**32 - 1),
        ("training.skip", "False", False),
        ("training.skip", "TRUE", True),
        ("training.clients_per_chunk", "None", None),
        ("network.hidden", "(64, 32)", [64, 32]),
        ("network.hidden", "64", [64]),
        ("network.hidden", "[]", []),
    ],
)
def test_text_is_read_as_the_fields_type(key, text, value):
    assert flatten(Plan.resolve("quickstart", {key: text}).settings())[key] == value


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("round", "3", "round is not a setting. Did you mean rounds?"),
        ("training.learning_rat", "1", "training.learning_rat is not .* mean learning_rate?"),
        ("election.name", "bayse", "Choose from: bayes, fixed, ground_station, minimax"),
        ("election.uav", "1", "election.uav is not a setting"),
        ("election.name", "no_such_module:Rule", "cannot load no_such_module:Rule"),
        ("election.name", "pathlib:Path", "subclass of Election"),
        ("election.name", "jswarm.swarm:Election", "marked @jswarm.component"),
        ("election.name", "jswarm.snn:Lif", "must be a subclass of Election"),
        ("election.memory", "1.5", "election.memory must be .* at most 1; got 1.5"),
        ("training.learning_rate", "nan", "training.learning_rate must be a finite number"),
        ("training.learning_rate", "0,01", "training.learning_rate must be .* got '0,01'"),
        ("training.batch_size", "0.5", "training.batch_size must be a whole number"),
        ("training.skip", "maybe", "training.skip must be true or false"),
        ("training", "fast", "training takes keys"),
        ("network.neuron.threshold", "0", "network.neuron.threshold must be .* above 0"),
        ("network.hidden", "64,0", "network.hidden must be"),
        ("mobility.min_speed_mps", "20", "mobility.min_speed_mps must be at most max_speed_mps"),
        ("radio.power_dbm", "1,2", "radio.power_dbm has 2 values for 8 UAVs"),
        ("selection", {"name": "random", "count": 9}, "selection.count must be at most uavs, 8"),
        ("seed", "4294967296", "seed must be .* at most 4,294,967,295"),
        ("seed.x", "1", "seed must be"),
        ("uavs", "1e9", "uavs must be .* at most 100,000"),
        ("rounds", "inf", "rounds must be"),
        ("precision", "half", "precision must be one of float32"),
    ],
)
def test_a_bad_setting_is_named(key, text, message):
    with pytest.raises(jswarm.InputError, match=message):
        Plan.resolve("quickstart", {key: text})


@given(st.sampled_from(sorted(flatten(Plan.resolve("shang").settings()))), st.text(max_size=6))
@pytest.mark.parametrize("prefix", ["", "1", "-"])
def test_any_text_is_taken_or_refused_by_its_key(prefix, key, text):
    try:
        Plan.resolve("shang", {key: prefix + text})
    except jswarm.InputError as error:
        assert key.rpartition(".")[2] in str(error)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def get_config():\n    return 1 / 0", "line 2: ZeroDivisionError"),
        ("def get_config(:", "SyntaxError"),
        ("config = {}", "must define get_config"),
        ("def get_config():\n    return {'election': {'memroy': 0}}", "Did you mean memory"),
        ("def get_config():\n    return {'election': {'name': 'random', 'memory': 0}}", "memory"),
    ],
)
def test_a_bad_config_file_is_explained(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(jswarm.InputError, match=message):
        Plan.resolve(tmp_path / "mine.py")


def test_a_run_is_not_extended_past_its_schedule_unless_that_is_asked_for(tmp_path):
    longer = {"rounds": 50, "training.schedule.name": "cosine"}
    with pytest.raises(jswarm.InputError, match="set planned_rounds=5"):
        Plan.resolve("quickstart", longer).resumed(5, 5, tmp_path)
    for change in ({"planned_rounds": 5}, {"training.schedule.name": "exponential"}):
        plan = Plan.resolve("quickstart", longer | change).resumed(5, 5, tmp_path)
        assert plan.experiment.planned_rounds == 5
