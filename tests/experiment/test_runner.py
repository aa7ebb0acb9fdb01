"""`confoundry run`, end to end, on the Ray that it starts itself."""

import ipaddress
import re
import shutil
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from tests.experiment.runs import (
    BC,
    Project,
    assert_whole,
    finish,
    logged_steps,
    mlflow_runs,
    rows,
    run_here,
)

from confoundry import load_policy


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A run of a user's own environment and method, in which one trial of four fails."""
    project = Project(tmp_path_factory.mktemp("first"))
    project.write(methods=[project.counting, BC], seeds=2)
    git = ["git", "-C", project.source, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init"], ["commit", "--allow-empty", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    project.plant("fail-0-3")
    addresses = set()
    with project.cleaning_up():
        process = project.start_run()
        while process.poll() is None:
            for child in project.processes():
                with suppress(psutil.Error):
                    addresses |= {e.ip for c in child.net_connections() for e in c[3:5] if e}
            time.sleep(0.5)
        output, left = finish(process, 1), project.processes()
    return SimpleNamespace(
        project=project, output=output, addresses=addresses, commit=commit, left=left
    )


def test_a_failed_trial_lets_the_others_finish(first):
    table = rows(first.project.out)
    assert [(row["method"], row["seed"], row["status"]) for row in table] == [
        ("counting", "0", "failed"),
        ("bc", "0", "ok"),
        ("counting", "1", "ok"),
        ("bc", "1", "ok"),
    ]
    assert "counting seed=0 failed: RuntimeError: told to fail" in first.output
    trace = first.project.out / "trials" / table[0]["trial"] / "error.txt"
    assert "own.py" in trace.read_text()


def test_the_output_is_ours_alone(first):
    before, _, after = first.output.partition("Means over seeds")
    assert all(re.match(r"own: 4 trials|(\.\.\. )?\d/4 |\s*$", line) for line in before.split("\n"))
    assert not re.search(r"INFO|WARN|Warning|pid=", after)
    assert f"Report:  {first.project.out / 'report.html'}" in after


def test_it_stays_on_loopback_and_leaves_no_process(first):
    addresses = [ipaddress.ip_address(text.removeprefix("::ffff:")) for text in first.addresses]
    assert addresses
    assert all(address.is_loopback for address in addresses)
    assert first.left == []


def test_mlflow_has_a_run_for_each_trial_with_all_about_it(first):
    out = first.project.out
    table, runs = rows(out), mlflow_runs(out)
    assert [runs[row["trial"]].info.status for row in table] == ["FAILED", *["FINISHED"] * 3]
    assert logged_steps(out, runs[table[2]["trial"]]) == [1, 2, 3, 4, 5, 6]
    cloned = runs[table[1]["trial"]].data
    assert cloned.metrics["score"] == float(table[1]["score"])
    expected = {"method": "bc", "method.epochs": "1", "env.steps": "5", "seed": "0"}
    assert expected.items() <= cloned.params.items()
    assert cloned.tags["mlflow.source.git.commit"] == first.commit
    assert cloned.tags["version.numpy"] == np.__version__


def assert_policy_loads_from_mlflow(out):
    import mlflow

    trial = rows(out)[1]["trial"]
    uri = mlflow_runs(out)[trial].info.artifact_uri
    assert uri.startswith(out.as_uri())
    model = mlflow.pyfunc.load_model(f"{uri}/policy")
    assert model.get_raw_model().files() == load_policy(out / "trials" / trial / "policy").files()
    assert model.predict(np.zeros((3, 1))).shape == (3, 1)


def test_the_logged_policy_is_an_mlflow_model(first):
    assert_policy_loads_from_mlflow(first.project.out)


def test_tensorboard_reads_the_curves(first):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    row = rows(first.project.out)[2]
    events = EventAccumulator(str(first.project.out / "tensorboard" / row["trial"])).Reload()
    assert [point.step for point in events.Scalars("train/total")] == [1, 2, 3, 4, 5, 6]
    assert events.Scalars("final/total")[0].value == pytest.approx(float(row["total"]))


def test_a_changed_experiment_is_refused(first):
    before = (first.project.out / "experiment.json").read_bytes()
    output = first.project.run("--set", "env.steps=6", status=2)
    assert "env.steps was 5 and is now 6" in output
    assert (first.project.out / "experiment.json").read_bytes() == before


def test_a_moved_folder_resumes_and_grows_to_what_a_single_run_gives(first, tmp_path):
    project, moved = first.project, tmp_path / "moved"
    shutil.copytree(project.out, moved)
    kept = {path: path.read_bytes() for path in moved.glob("trials/bc-*/result.json")}
    project.write(methods=[project.counting, BC], seeds=3)
    try:
        assert len(run_here(project.plan(), moved)) == 3
        assert "6 trials, 6 already finished" in project.run("--out", moved)
        assert_whole(project, moved)
    finally:
        project.write(methods=[project.counting, BC], seeds=2)
    assert len(kept) == 2
    assert all(path.read_bytes() == content for path, content in kept.items())
    retried = rows(moved)[0]
    assert float(retried["resumed_from"]) == 3
    assert "error" not in mlflow_runs(moved)[retried["trial"]].data.tags
    assert_policy_loads_from_mlflow(moved)


def test_a_ray_address_for_the_wrong_command_is_explained(tmp_path):
    output = Project(tmp_path).run(status=2, RAY_ADDRESS="http://127.0.0.1:8265")
    assert "confoundry submit --address" in output
