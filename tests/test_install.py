"""The package as users install it, run from another folder."""

import json
import subprocess
import sys

import pytest

from tests import helpers

pytestmark = pytest.mark.install


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_package_runs_quickstart(tmp_path, route):
    def call(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    call(sys.executable, "-m", "venv", "venv")
    scripts = tmp_path / "venv" / "bin"
    if route == "wheel":
        call(scripts / "pip", "wheel", "--quiet", "--no-deps", helpers.ROOT)
    (target,) = tmp_path.glob("*.whl") if route == "wheel" else [f"git+{helpers.ROOT.as_uri()}"]
    call(scripts / "pip", "install", "--quiet", target)
    call(scripts / "jswarm", "train", "--workdir=run")
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["test_accuracy"] >= 0.75
