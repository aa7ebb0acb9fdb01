"""Release 0.1.0 (commit cf6fa9e) saved these files, and every later one must open them.

Never write them again. `actions.json` holds what that release's `Policy.act` answered.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from confoundry import load_demonstrations, load_policy
from confoundry.experiment.run.execution import execute
from confoundry.experiment.run.runner import build_report
from confoundry.experiment.spec.plan import load_experiment

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "actions.json").read_text())


def assert_answers(actions, name):
    assert np.ravel(actions).tolist() == pytest.approx(
        np.ravel(ANSWERS[name]["actions"]).tolist(), abs=1e-5
    )


@pytest.mark.parametrize("name", ANSWERS)
def test_a_policy_acts_as_it_did_also_after_saving_it_again(name, tmp_path):
    load_policy(HERE / "policies" / name).save(tmp_path)
    for folder in (HERE / "policies" / name, tmp_path):
        policy = load_policy(folder)
        policy.reset(seed=0)
        assert_answers([policy.act(row) for row in ANSWERS[name]["observations"]], name)


def test_an_mlflow_model_predicts_as_it_did(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.pyfunc

    model = mlflow.pyfunc.load_model(str(HERE / "policies" / "mlflow-model"))
    assert_answers(model.predict(np.array(ANSWERS["mlflow-model"]["observations"])), "mlflow-model")


def test_diagnostics_are_whole():
    saved = json.loads((HERE / "policies" / "auto" / "diagnostics.json").read_text())
    found = load_policy(HERE / "policies" / "auto").diagnostics
    assert (found["estimator"], found["k"]) == ("iv-noise-model", 6)
    assert all(found[name] == value for name, value in saved.items() if name != "version")


@pytest.mark.parametrize("name", ["log.npz", "log.csv", "log.parquet", "log-v0"])
def test_demonstrations_are_whole(name):
    log = load_demonstrations(HERE / "demonstrations" / name)
    assert (log.observation_names, log.action_names) == (
        ("obs_feed", "obs_heat"),
        ("action_valve",),
    )
    assert log.observations.T.tolist() == [[1.5, 2.5, 3.5, 4.5, 5.5], [-1, -2, -3, -4, -5]]
    assert log.actions.ravel().tolist() == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert (log.rewards.tolist(), log.lengths.tolist()) == ([1, 0, 1, 0, 2], [3, 2])


def test_a_results_folder_gives_its_table(tmp_path):
    out = shutil.copytree(HERE / "sweep" / "results", tmp_path / "results")
    results, page = build_report(out)
    assert (results.table.method.tolist(), results.planned) == (["bc", "expert"], 3)
    saved = json.loads(next(out.glob("trials/bc-*/result.json")).read_text())["metrics"]
    assert results.table["return"][0] == saved["return"]
    assert page.is_file()
    assert load_policy(next(out.glob("trials/bc-*/policy"))).spec.about["method"] == "bc"


def test_a_ppo_checkpoint_goes_on_from_its_step():
    trial = load_experiment(HERE / "sweep" / "lane.yaml").trials[-1]
    checkpoint = next(HERE.glob("sweep/results/trials/ppo-cts-*/checkpoint"))
    reached = json.loads(checkpoint.with_name("curve.json").read_text())[-1]["step"]
    updates = []
    execute(trial, None, checkpoint.read_bytes(), updates.append)
    assert updates[-1].result["status"] == "ok", updates[-1].files["error.txt"].decode()
    steps = [point["step"] for update in updates for point in update.points]
    assert reached <= steps[0] <= reached + 128
    assert steps[-1] == 4096
