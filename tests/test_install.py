"""The package as users install it, run from another folder."""

import json
import os
import re
import subprocess
import sys

import pytest
from PIL import Image

import jswarm
from tests import helpers

pytestmark = pytest.mark.install


def test_an_installed_package_runs_quickstart_and_the_walkthroughs(tmp_path):
    def call(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    def quickstart(name):
        call(scripts / "jswarm", "train", f"--workdir={name}")
        return json.loads((tmp_path / name / "summary.json").read_text())["test_accuracy"]

    call(sys.executable, "-m", "venv", "venv")
    scripts = tmp_path / "venv" / "bin"
    install = scripts / "pip", "install", "--quiet", "--no-compile"
    # From a repository, and without Numba.
    call(*install, f"git+{helpers.ROOT.as_uri()}")
    assert quickstart("dense") >= 0.75

    call(scripts / "pip", "uninstall", "--quiet", "--yes", "jswarm")
    call(scripts / "pip", "wheel", "--quiet", "--no-deps", helpers.ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    call(*install, f"{wheel}[cpu,nir]", "tensorboardX")
    assert quickstart("events") >= 0.75
    walk_through(tmp_path, f"{scripts}{os.pathsep}{os.environ['PATH']}")


def walk_through(folder, path):
    """Saves each Python block of the page, and runs each shell block."""
    for i, (pixels, label) in enumerate(
        zip(*jswarm.data.FashionMnistSample().load().train, strict=True)
    ):
        (folder / "photos" / f"kind {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0]).save(folder / "photos" / f"kind {label}" / f"{i}.jpg")
    page = (helpers.ROOT / "docs" / "walkthroughs.md").read_text()
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            (folder / block.split()[1]).write_text(block)
        else:
            subprocess.run(
                ["bash", "-ec", block], check=True, cwd=folder, env=os.environ | {"PATH": path}
            )
    assert jswarm.load(folder / "runs" / "photos").runs.test_accuracy[0] > 0.7
    upload_s = (
        jswarm.load(folder / "runs" / "channel").rounds.groupby("selection.exponent").upload_s
    )
    assert upload_s.mean().is_monotonic_decreasing
    assert list(folder.glob("runs/photos/events/*tfevents*")) and (folder / "photos.nir").exists()
