"""Runs the manual's examples, in order, as a reader would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK_SWEEP = """```sh
confoundry run on-my-log.yaml --set seeds=1 --set methods=[bc,iv] \\
  --set methods.k=5 --set methods.epochs=5
```"""


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The folder of a reader who has followed these pages."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "sweep.md").write_text(QUICK_SWEEP)
    pages = [ROOT / "docs" / f"{name}.md" for name in ("own-log", "experiments", "extending")]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, ROOT / "tests" / "manual.py", *pages, "sweep.md"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def test_own_log(followed):
    found = json.loads((followed / "valve" / "diagnostics.json").read_text())
    slopes = {effect["observation"]: effect["slope"] for effect in found["effects"]}
    assert (found["verdict"], slopes) == (
        "sound",
        pytest.approx({"Tank": 8, "Outside": 1.5}, rel=0.1),
    )
    assert len(pd.read_csv(followed / "actions.csv")) == 4800


def test_the_experiment_file(followed):
    table = pd.read_csv(followed / "results/on-my-log/results.csv", index_col="method")
    assert table.logged_mse["bc"] < table.logged_mse["iv"]
    assert table.moment_statistic.notna().all()


def test_extending(followed):
    errors = pd.read_csv(followed / "results/heating/results.csv").groupby("method").mse.mean()
    assert errors["expert"] < 1e-12 < errors["iv"] < errors["ridge"]
    cloning, own = pd.read_csv(followed / "results/own-estimator/results.csv").mse
    assert own < cloning / 2


def test_each_extension_is_one_short_file_that_runs_in_a_sweep(followed):
    modules = re.findall(r"`(\w+)\.py`:\n\n```", (ROOT / "docs" / "extending.md").read_text())
    sweeps = "".join(path.read_text() for path in followed.glob("results/*/experiment.json"))
    for module in modules:
        assert f'"{module}:' in sweeps
        lines = len((followed / f"{module}.py").read_text().splitlines())
        assert lines < 40 or module == "heater"  # That one holds three classes.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
