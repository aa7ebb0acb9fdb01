"""`tune:`, on a method whose best options are known."""

import zipfile

import numpy as np
import pytest
from tests.experiment.runs import mlflow_runs, rows, run_here

from confoundry import ConfoundryError, load_results
from confoundry.experiment.cluster.bundle import read_bundle, write_bundle


def climbing(**tune):
    return {"name": "own:Climbing", "label": "climbing", "tune": tune}


def test_the_winner_runs_on_the_reported_seeds_and_is_all_that_the_table_holds(project):
    project.write(methods=[climbing(trials=20)], seeds=2)
    ran = project.run_here()
    assert [trial.seed for trial in ran] == [1_000_000] * 20 + [0, 1]
    assert (ran[0].tuned, ran[0].method.rate) == ({}, 1.0)
    results = load_results(project.out)
    (search,), table, candidates = results.searches, results.table, results.candidates
    assert search["chosen"]["width"] == [4]
    assert search["chosen"]["rate"] == pytest.approx(0.01, rel=0.9)
    assert table["tuned.rate"].tolist() == [search["chosen"]["rate"]] * 2
    assert table.score.tolist() == [search["value"]] * 2 == [candidates.value.max()] * 2
    assert set(candidates.status) == {"ok", "pruned"}
    assert results.experiment["methods"][0]["tune"]["trials"] == 20


def test_asha_stops_just_those_below_the_median_at_a_rung(project):
    project.write(methods=[climbing(trials=12, sampler="random", rate={"loguniform": [1e-4, 1]})])
    rungs, expected = [[], [], []], []
    for trial in project.run_here()[:-1]:
        height, status = -abs(np.log10(trial.method.rate) + 2), "ok"
        for others in rungs:
            lags = bool(others) and height < np.median(others)
            others.append(height)
            if lags:
                status = "pruned"
                break
        expected.append(status)
    assert load_results(project.out).candidates.status.tolist() == expected
    assert "pruned" in expected


def test_a_search_stopped_at_any_trial_goes_on_as_if_it_had_not_been(project, tmp_path):
    project.write(methods=[climbing(trials=9)])
    whole = [(t.id, t.tuned) for t in run_here(project.plan(), tmp_path / "whole")]
    assert [(t.id, t.tuned) for _ in range(11) for t in project.run_here(limit=1)] == whole


def test_a_larger_budget_keeps_the_candidates_so_far(project):
    project.write(methods=[climbing(trials=5)])
    project.run_here(limit=3)
    assert len(project.run_here("methods.tune.trials=7")) == 4 + 1
    with pytest.raises(ConfoundryError, match=r"tune\.trials was 7 and is now 8"):
        project.run_here("methods.tune.trials=8")


def test_a_small_space_is_tried_once_and_each_cell_has_its_own_search(project):
    tune = {"rate": {"choice": [1.0, 0.01, 0.1]}, "asha": False, "metric": "held_out_criterion"}
    project.write(methods=[climbing(**tune)], sweep={"env.steps": [2, 3]})
    assert len(project.run_here()) == 2 * (3 + 1)
    assert [s["chosen"] for s in load_results(project.out).searches] == [{"rate": 0.01}] * 2


def test_an_option_that_is_set_stays_out_of_the_default_space(project):
    project.write(methods=[climbing(trials=3) | {"width": [2]}])
    assert {(*trial.tuned, *trial.method.width) for trial in project.run_here()[1:]} == {
        ("rate", 2)
    }


def test_a_search_in_which_all_fail_fails_its_rows_and_is_tried_again(project):
    project.write(methods=[climbing(trials=2) | {"faults": str(project.faults)}, "zero"])
    project.plant("fail-begun-1", "fail-begun-2")
    project.run_here()
    (error,) = load_results(project.out).failed.error
    assert "No candidate of its search succeeded. The first: RuntimeError: told to fail" in error
    assert len(project.run_here()) == 3
    assert load_results(project.out).failed.empty


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        (20, r"Write tune: \{trials: 20\}"),
        ({"trial": 20}, "Did you mean 'trials'"),
        ({"epoch": {"choice": [1]}}, "Did you mean 'epochs'"),
        ({"epochs": [1, 2]}, r"as in \{choice"),
        ({"epochs": {"choise": [1]}}, "Did you mean 'choice'"),
        ({"epochs": {"uniform": [1, 5]}}, "'epochs' of the method 'bc' cannot be 1.0"),
        ({"epochs": {"randint": [5, 1]}}, "low below high"),
        ({"weight_decay": {"loguniform": [0, 1]}}, "above 0"),
        ({"width": {"choice": [4]}}, "both tuned and set"),
        ({"epochs": {"choice": [1]}, "metric": "scor"}, "Did you mean 'score'"),
        ({"epochs": {"choice": [1]}, "seed": 0}, "reported one"),
        ({"epochs": {"choice": [1]}, "trials": 5000}, "less than or equal to 1000"),
    ],
)
def test_a_mistake_is_explained_before_any_compute(tune, message, project):
    project.write(methods=[{"name": "bc", "width": 8, "tune": tune}])
    with pytest.raises(ConfoundryError, match=rf"own\.yaml, line 1: .*{message}"):
        project.plan()


def test_a_submitted_job_keeps_its_search(project, tmp_path):
    project.write(methods=[climbing(trials=3)])
    write_bundle(planned := project.plan(), tmp_path / "job.zip")
    zipfile.ZipFile(tmp_path / "job.zip").extract("confoundry-plan.json", tmp_path)
    assert read_bundle(tmp_path).trials[0].tuning == planned.trials[0].tuning


def test_on_tune_a_search_goes_on_and_outlives_a_hung_candidate(project):
    project.write(methods=[climbing(trials=9) | {"faults": str(project.faults)}], seeds=2)
    project.plant("spin-begun-6")
    project.run_here(limit=4)
    output = project.run("--set", "trial_timeout=5")
    begun = (project.faults / "begun").read_text().splitlines()
    assert len(begun) == len(set(begun)) == 9 + 2
    assert "failed: It made no progress for 5 seconds" in output
    assert "stopped early" in output
    assert [row["status"] for row in rows(project.out)] == ["ok", "ok"]
    (stacks,) = project.out.glob("trials/*/error.txt")
    assert "in _suffer" in stacks.read_text()
    runs = mlflow_runs(project.out)
    assert sorted(run.info.status for run in runs.values()) == ["FAILED", *["FINISHED"] * 10]
    reported = runs[rows(project.out)[0]["trial"]].data
    assert reported.tags["tuned.rate"] == rows(project.out)[0]["tuned.rate"]
