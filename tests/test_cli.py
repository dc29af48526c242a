import json
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm.cli.arguments import parse
from jswarm.cli.commands import execute
from jswarm.report.reading import ENERGY_PARTS, TIME_PARTS
from jswarm.runs import allocator
from tests import helpers

QUICK = helpers.flags(helpers.QUICK)


def test_quickstart_learns_and_writes_its_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # It runs long enough to be worth optimising.
    process = helpers.start("train", cwd=tmp_path)
    output, progress = process.communicate()
    assert process.returncode == 0, progress
    (folder,) = (tmp_path / "runs").glob("quickstart-*")
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["test_accuracy"] >= 0.75
    assert f"Test accuracy: {summary['test_accuracy']:.2%}" in output
    assert " left" in progress
    assert (folder / "report.html").is_file()
    assert json.loads((folder / "config.json").read_text())["election"]["name"] == "bayes"

    rounds, uavs = pd.read_csv(folder / "rounds.csv"), pd.read_csv(folder / "uavs.csv")
    assert_array_equal(rounds["round"], range(1, 11))
    assert rounds.test_accuracy[0] > 0.3 and "No neuron" not in progress
    assert len(uavs) == 10 * 8
    for column in ("test_accuracy", "time_s", "energy_j"):
        assert_allclose(summary[column], rounds[column].iloc[-1], 1e-12)
    assert summary["epsilon"] is None
    assert rounds["epsilon"].isna().all()
    assert_allclose(rounds[TIME_PARTS].sum(axis=1).cumsum(), rounds["time_s"], 1e-6)
    assert_allclose(rounds[ENERGY_PARTS].sum(axis=1).cumsum(), rounds["energy_j"], 1e-12)
    assert_allclose(uavs.groupby("round")[ENERGY_PARTS].sum(), rounds[ENERGY_PARTS], 1e-6)
    assert_array_equal(uavs.query("leader == 1")["uav"], rounds["leader"])


@pytest.mark.slow  # The command always optimises `init`, so the functions must be optimised too.
def test_the_command_gives_what_the_functions_give(tmp_path):
    assert execute(["train", *QUICK, "--config.seed=5", f"--workdir={tmp_path}"]) == 0
    experiment, data = jswarm.prepare(jswarm.configure("quickstart", helpers.QUICK | {"seed": 5}))
    state, records = helpers.simulate(experiment, data, rounds=3, seed=5)
    assert_allclose(pd.read_csv(tmp_path / "rounds.csv")["test_accuracy"], records.test.accuracy)
    with np.load(tmp_path / "checkpoint.npz", allow_pickle=False) as stored:
        assert stored["format_version"] == 1
        kernel = state.model["params"]["dense1"]["kernel"]
        assert_allclose(stored["model/params/dense1/kernel"], kernel, atol=1e-6)


@pytest.mark.heavy
def test_the_summary_scores_the_last_model_even_between_scored_rounds(tmp_path):
    every = jswarm.train("quickstart", helpers.QUICK, tmp_path / "a")
    seldom = jswarm.train("quickstart", helpers.QUICK | {"evaluation.every": 2}, tmp_path / "b")
    assert seldom.summary["test_accuracy"] == every.summary["test_accuracy"]


def test_a_network_that_never_fires_is_named_after_its_first_round(tmp_path, caplog):
    said = {}

    def note(progress):
        said[progress.round] = caplog.text.count("Lower network.neuron.threshold")

    deaf = helpers.QUICK | {"network.neuron.threshold": 1e3}
    summary = jswarm.train("quickstart", deaf, tmp_path, note).summary
    assert said == {0: 0, 1: 1, 2: 1, 3: 1}
    assert summary["silent_layers"] == "layer1, layer2"
    assert "No neuron of layer1, layer2 fires" in (tmp_path / "report.html").read_text()


def test_64_bit_mode_changes_no_result(tmp_path):
    jswarm.train("quickstart", helpers.QUICK, tmp_path / "32")
    with jax.enable_x64(True):
        jswarm.train("quickstart", helpers.QUICK, tmp_path / "64")
    assert helpers.tables(tmp_path / "32") == helpers.tables(tmp_path / "64")


def test_skip_stores_no_weights_and_claims_no_accuracy(tmp_path):
    assert (
        jswarm.train("quickstart", {"training.skip": True}, tmp_path).summary["test_accuracy"]
        is None
    )
    with np.load(tmp_path / "checkpoint.npz") as stored:
        assert not [name for name in stored if name.startswith("model")]


@pytest.mark.parametrize(
    ("arguments", "overrides"),
    [
        (["--config.a", "false"], {"a": "false"}),
        (["--config.a", "--config.b=-1"], {"a": "true", "b": "-1"}),
        (["--config.a", "-3", "--config", "x"], {"a": "-3"}),
        (["--config.a=1", "--config.a=2=3"], {"a": "2=3"}),
    ],
)
def test_flags_are_read_as_typed(arguments, overrides):
    assert parse(arguments, ["config"], overridden=True).overrides == overrides


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean train?"),
        (["train", "shang"], "--config="),
        (["train", "--workdri=x"], "Did you mean --workdir?"),
        (["train", "--rounds=3"], "--config.KEY=VALUE"),
        (["train", "--workdir"], "Missing value"),
        (["train", "--flagfile=absent"], "absent"),
        (["train", "--config=shnag"], "Did you mean shang?"),
        (["train", "--config=absent.py"], "no config file absent.py"),
        (["train", "--config.rounds=0"], "rounds must be"),
        (["train", "--config.election=fixed", "--config.election.uav=8"], "election.uav must be"),
        (["train", "--config.data.name=mnist", "--config.data.path=absent"], "folder absent"),
        (["train", "--config.data.validation=4000"], "data.validation must be"),
        (
            ["train", "--config.network.channels=2,2,2,2,2"],
            "network.channels halves the images 5 times",
        ),
        (["train", "--config.network.steps=10000", "--config.training.batch_size=65536"], "GB"),
        (["train", "--workdir=file/run"], "Cannot write to the folder file/run"),
        (["report"], "jswarm report DIR"),
        (["report", "."], "holds no run"),
        (["list", "elections"], "Did you mean election?"),
    ],
)
def test_bad_input_gets_one_line_before_any_compiling(
    tmp_path, monkeypatch, capsys, caplog, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with jax.log_compiles():
        assert execute(arguments) == 2
    output, errors = capsys.readouterr()
    assert not output
    assert message in errors.splitlines()[-1]
    assert "Compiling" not in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_run_that_diverges_says_when(tmp_path, capsys):
    settings = {"network.neuron.name": "relu", "training.optimizer.name": "sgd", "rounds": 30}
    settings |= {"training.learning_rate": 5, "training.batch_size": 64}
    quick = {key: value for key, value in helpers.QUICK.items() if "neuron" not in key}
    command = ["train", *helpers.flags(quick | settings), f"--workdir={tmp_path}"]
    for _ in range(2):
        assert execute(command) == 3
        summary = json.loads((tmp_path / "summary.json").read_text())
        assert (summary["status"], summary["test_accuracy"]) == ("diverged", None)
        assert f"diverged in round {summary['diverged_round']}" in capsys.readouterr().err
        assert len(pd.read_csv(tmp_path / "rounds.csv")) == summary["diverged_round"] - 1


def test_list_shows_presets_components_and_fields(capsys):
    assert execute(["list"]) == 0
    output = capsys.readouterr().out
    for text in ("shang ", "minimax: The UAV whose", "election.memory = 1.0", "training.skip"):
        assert text in output


def test_help_needs_no_jax():
    script = "import sys; from jswarm.cli.commands import execute; execute(['train', '--help'])\n"
    script += "assert 'jax' not in sys.modules"
    assert b"jswarm report DIR" in subprocess.check_output([sys.executable, "-c", script])


@pytest.mark.parametrize(
    ("script", "argument", "message"),
    [
        ("train", "--config=x", "preset"),
        ("report", "x", "holds no run"),
        ("list", "x", "top-level"),
    ],
)
def test_launch_scripts_take_the_commands_flags(script, argument, message):
    command = [sys.executable, helpers.ROOT / "launch" / f"{script}.py", argument]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


@pytest.mark.skipif(not allocator.tuning(), reason="Needs glibc, and no tunables set.")
@pytest.mark.parametrize(("before", "restarts"), [([], True), (["-m", "cProfile"], False)])
def test_only_a_plain_command_restarts_with_a_tuned_allocator(tmp_path, before, restarts):
    (tmp_path / "mine.py").write_text("import os\nraise OSError(os.getenv('GLIBC_TUNABLES'))")
    script = helpers.ROOT / "launch" / "train.py"
    errors = helpers.python(*before, script, "--config=mine.py", cwd=tmp_path).communicate()[1]
    assert f"OSError: {allocator.TUNABLES if restarts else None}" in errors
