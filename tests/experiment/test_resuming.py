"""What may change between two runs into one folder, and what the table then says."""

import json
import shutil
from pathlib import Path

import pytest
from tests.experiment.runs import run_here

from confoundry import ConfoundryError, load_policy, load_results
from confoundry.experiment.run.runner import build_report
from confoundry.experiment.spec import code
from confoundry.experiment.spec.plan import load_experiment
from confoundry.experiment.store.folder import CopiedFile, ResultsFolder

RELEASED = Path(__file__).parents[1] / "released" / "sweep"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_edited_helper_is_refused_until_the_user_agrees_and_then_marked(project):
    project.run_here()
    assert "code" not in load_results(project.out).table
    edit(project.source / "own_helper.py", ".random()", ".random() - 1000")
    for seeds in (1, 2):
        with pytest.raises(ConfoundryError, match=r"'own_helper' changed.*--out.*mix_code=true"):
            project.run_here(f"seeds={seeds}")
    assert len(project.run_here("seeds=2", "mix_code=true")) == 1
    assert len(project.run_here("seeds=3")) == 1
    results, page = build_report(project.out)
    old, new, newer = results.table.code
    assert old != new == newer
    assert "mix versions of the code (own_helper)" in page.read_text()
    edit(project.source / "own_helper.py", "1000", "2000")
    with pytest.raises(ConfoundryError, match="'own_helper' changed"):
        project.run_here("seeds=3")


@pytest.mark.parametrize(
    "statement",
    ["from own_pkg import deep", "import importlib; importlib.import_module('own_pkg.deep')"],
)
def test_so_is_a_module_however_it_is_imported(statement, project):
    (package := project.source / "own_pkg").mkdir()
    for name, text in {"__init__": "", "deep": "from .deeper import x", "deeper": "x = 1"}.items():
        (package / f"{name}.py").write_text(text)
    edit(project.source / "own_helper.py", "import numpy", f"{statement}\nimport numpy")
    project.run_here()
    edit(package / "deeper.py", "1", "2")
    with pytest.raises(ConfoundryError, match=r"'own_pkg\.deeper' changed"):
        project.run_here("seeds=2")


def test_mending_a_method_that_only_failed_mixes_nothing(project):
    method = "import confoundry\nclass M(confoundry.Method):\n  def learn(self, task): return 1 / 0"
    (project.source / "own_new.py").write_text(method)
    project.write(methods=["own_new:M", "zero"])
    project.run_here()
    edit(project.source / "own_new.py", "1 / 0", "confoundry.Learned(None)")
    assert [trial.label for trial in project.run_here()] == ["own_new:M"]
    assert load_results(project.out).warnings == []


def test_a_change_of_our_own_code_is_noticed_unless_it_only_draws(tmp_path, monkeypatch):
    for name in ("envs/lane.py", "report/page.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("x = 1")
    monkeypatch.setattr(code, "_PACKAGE", tmp_path)
    before = code.digest_now("confoundry")
    edit(tmp_path / "report/page.py", "1", "2")
    assert code.digest_now("confoundry") == before
    edit(tmp_path / "envs/lane.py", "1", "2")
    assert code.digest_now("confoundry") != before


def test_a_trial_that_began_on_other_code_says_so(project):
    project.plant("fail-0-3")
    project.run_here()
    edit(project.source / "own.py", "Sums random", "Adds random")
    with pytest.raises(ConfoundryError, match="'own' changed"):
        project.run_here()
    project.run_here("mix_code=true")
    results = load_results(project.out)
    assert results.table[["resumed", "resumed_from"]].to_numpy().tolist() == [[True, 3]]
    assert " then " in results.table.code[0]
    assert results.warnings


def test_the_releases_folder_is_finished_only_knowingly(tmp_path):
    out, file = shutil.copytree(RELEASED / "results", tmp_path / "out"), RELEASED / "lane.yaml"
    before = dict(ResultsFolder(out).contents())
    with pytest.raises(ConfoundryError, match="Confoundry changed"):
        run_here(load_experiment(file), out)
    with pytest.raises(ConfoundryError, match=r"different experiment.*env\.beta was 1"):
        run_here(load_experiment(file, ["mix_code=true", "env.beta=0.5"]), out)
    assert dict(ResultsFolder(out).contents()) == before

    manifest = json.loads((out / "experiment.json").read_text())
    assert [t.label for t in run_here(load_experiment(file, ["mix_code=true"]), out)] == ["ppo-cts"]
    assert run_here(load_experiment(file), out) == []
    results = load_results(out)
    assert results.table.status.tolist() == ["ok"] * 3
    assert results.table.trial[:2].tolist() == [entry["id"] for entry in manifest["trials"][:2]]
    assert results.table.code.str.contains(" then ").tolist() == [False, False, True]
    assert results.curve_table.query("method == 'ppo-cts'").step.tolist()[:2] == [128, 256]


def test_a_new_default_is_a_change_of_code_and_a_new_setting_is_not(project):
    project.run_here()
    kept = load_results(project.out).table.trial[0]
    edit(
        project.source / "own.py", "    checkpoint_bytes: int = 0", "    checkpoint_bytes: int = 9"
    )
    with pytest.raises(ConfoundryError, match=r"different experiment.*method\.cpus was 1"):
        project.run_here("mix_code=true", "methods.cpus=0.5")
    assert [trial.seed for trial in project.run_here("mix_code=true", "seeds=2")] == [1]
    assert project.run_here("seeds=2") == []
    assert load_results(project.out).table.trial[0] == kept


def test_raising_steps_goes_on_from_the_end(project, tmp_path):
    project.run_here()
    elsewhere = ResultsFolder(shutil.copytree(project.out, tmp_path / "elsewhere"))
    project.run_here("methods.steps=9")
    results = load_results(project.out)
    assert results.curve_table.step.tolist() == list(range(1, 10))
    assert results.table[["resumed", "resumed_from"]].to_numpy().tolist() == [[True, 6]]
    run_here(load_experiment(project.file, ["methods.steps=9"]), tmp_path / "once")
    once = load_results(tmp_path / "once").table
    assert (once.total[0], once.resumed[0]) == (results.table.total[0], False)
    with pytest.raises(ConfoundryError, match=r"method\.steps was 9 and is now 6"):
        project.run_here()
    files = ResultsFolder(project.out).contents()
    elsewhere.absorb({name: CopiedFile(0, lambda c=content: c) for name, content in files})
    assert load_results(elsewhere.path).table.total.tolist() == [once.total[0]]


def test_a_method_that_uses_no_demonstrations_runs_once_for_all_shifts(project):
    sweep = {"env.beta": [0.0, 1.0], "demos.episodes": [8, 9], "env.steps": [5, 6]}
    project.write(methods=["random", {"name": "oracle", "epochs": 1}], sweep=sweep)
    assert sorted(trial.label for trial in project.run_here()) == ["oracle"] * 8 + ["random"] * 2
    table = load_results(project.out).table
    assert table.status.tolist() == ["ok"] * 16
    returns = table.query("method == 'random'").groupby("env.steps")["return"]
    assert (returns.nunique().tolist(), returns.first().nunique()) == ([1, 1], 2)
    policy = load_policy(project.out / "trials" / table.trial[1] / "policy")
    assert policy.spec.about["method"] == "oracle"


def test_episodes_add_up_to_the_table(project):
    project.write(methods=["random", project.counting], seeds=2)
    project.run_here()
    results, _ = build_report(project.out)
    means = results.episodes.groupby("trial")["return"].mean()
    expected = results.table.set_index("trial")["return"].dropna()
    assert means.to_dict() == pytest.approx(expected.to_dict())
    header, *lines = (project.out / "episodes.csv").read_text().splitlines()
    assert (header, len(lines)) == ("method,seed,trial,episode,return,length,mse", 6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward = -", "reward = np.nan * ", "a reward was nan"),
        ('{"total": total, "resumed_from"', '{"score": np.inf, "resumed_from"', "score is inf"),
    ],
)
def test_a_result_that_is_not_finite_fails_its_trial(old, new, message, project):
    edit(project.source / "own.py", old, new)
    project.write(methods=["zero", project.counting])
    project.run_here()
    (error,) = load_results(project.out).failed.error
    assert message in error
