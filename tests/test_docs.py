"""Runs the manual's examples, in order, as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`(\w+\.py)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def follow(page, folder):
    """Save each YAML block under its `name`, and each named module; run the other blocks."""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for module, language, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if module:
            (folder / module).write_text(text)
        elif language == "yaml":
            (folder / f"{re.match(r'name: (.+)', text)[1]}.yaml").write_text(text)
        elif language in ("sh", "python"):
            command = ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(command, cwd=folder, env=os.environ | path, capture_output=True)
            assert done.returncode == 0, f"{text}\n{done.stdout.decode()}{done.stderr.decode()}"


def test_own_log_and_the_experiment_file(tmp_path):
    follow("own-log.md", tmp_path)
    assert len(pd.read_csv(tmp_path / "actions.csv")) == 2000
    follow("experiments.md", tmp_path)
    quick = "--set seeds=1 --set methods=[bc,iv] --set methods.k=5 --set methods.epochs=5"
    command = [Path(sys.executable).with_name("confoundry"), "run", "on-my-log.yaml"]
    subprocess.run([*command, *quick.split()], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "results/on-my-log/results.csv", index_col="method")
    assert table.logged_mse["bc"] < table.logged_mse["iv"]
    assert table.moment_statistic.notna().all()


def test_extending(tmp_path):
    follow("extending.md", tmp_path)
    errors = pd.read_csv(tmp_path / "results/heating/results.csv").groupby("method").mse.mean()
    assert errors["expert"] < 1e-12 < errors["iv"] < errors["ridge"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
