import pandas as pd
import pytest
from tests.experiment.runs import adopted, finished

from confoundry.experiment.events import Update, failure
from confoundry.experiment.run.runner import build_report
from confoundry.experiment.spec.plan import load_experiment
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.store.resuming import adopt
from confoundry.report.cells import summarise
from confoundry.report.figures import sweep_figures

EXPERIMENT = """
env: ticket
methods: [bc, dml-il, zero]
sweep:
  methods.folds: [2, 4]
  env.variant: [paper, released]
seeds: 3
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Made-up results: mse is the seed plus the folds. One trial fails and one never ends."""
    root = tmp_path_factory.mktemp("report")
    (root / "made-up.yaml").write_text(EXPERIMENT)
    experiment, folder = load_experiment(root / "made-up.yaml"), ResultsFolder(root / "out")
    with folder.claimed():
        adopt(folder, experiment, {})
        for trial in experiment.trials[:-2]:
            metrics = {"mse": trial.seed + trial.swept.get("methods.folds", 0)}
            points = [{"step": step, "time": 0, "return": step + trial.seed} for step in (1, 2)]
            folder.record(trial.id, Update(points, result={"status": "ok", "metrics": metrics}))
        folder.record(experiment.trials[-2].id, failure("=<script>alert(1)</script>"))
        folder.record(experiment.trials[-1].id, Update([{"step": 1, "time": 0, "return": 7.0}]))
    return folder.path


@pytest.fixture(scope="module")
def results(folder):
    return build_report(folder)[0]


def test_the_table_has_the_contracts_columns_and_keeps_text_as_text(folder, results):
    table = pd.read_csv(folder / "results.csv", dtype=str, keep_default_na=False)
    assert list(table)[:10] == [
        *("method", "methods.folds", "env.variant", "seed", "status"),
        *("score", "return", "mse", "success", "cpu_seconds"),
    ]
    assert set(table["methods.folds"]) == {"", "2", "4"}
    assert table[table.status == "failed"].error.tolist() == ["'=<script>alert(1)</script>"]


def test_the_figure_draws_the_means(results):
    figures = dict(sweep_figures(results, summarise(results)))
    panel = figures["mse"].axes[0]
    assert panel.get_title() == "env.variant = paper"
    drawn = {line.get_gid(): line.get_xydata().tolist() for line in panel.lines}
    assert drawn == {"bc": [[2, 1], [4, 1]], "dml-il": [[2, 3], [4, 5]], "zero": [[2, 1], [4, 1]]}
    assert figures["curve_return"].axes[0].lines[0].get_xydata().tolist() == [[1, 2], [2, 3]]


def test_a_trial_in_progress_shows_its_curve_in_a_grid_of_both_keys(results):
    panels = dict(sweep_figures(results, summarise(results)))["curve_return"].axes
    assert panels[0].get_gridspec().get_geometry() == (2, 2)
    assert panels[3].get_title() == "methods.folds = 4\nenv.variant = released"
    assert [[1, 7]] in [line.get_xydata().tolist() for line in panels[3].lines]


def test_a_run_in_which_nothing_has_ended_has_a_report(tmp_path):
    folder, (trial,) = adopted(tmp_path)
    assert "0 of 1 trials" in build_report(folder.path)[1].read_text()
    folder.record(trial.id, Update([{"step": 1, "time": 0, "return": 7.0}]))
    assert 'alt="curve_return"' in build_report(folder.path)[1].read_text()


def test_the_page_says_when_ppo_had_no_compiler(tmp_path):
    folder, (trial,) = adopted(tmp_path)
    folder.record(trial.id, finished(ppo_path="eager, no compiler"))
    assert "no C++ compiler in 1 of the trials" in build_report(folder.path)[1].read_text()


def test_the_page_is_self_contained_escaped_and_honest(folder, results):
    page = (folder / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "http" not in page.replace("base64,", "\0").split("\0")[0]
    assert "22 of 24 trials" in page
    assert "unfinished" in page
    assert "learning_rate" in page
    assert (folder / "figures" / "mse.pdf").read_bytes().startswith(b"%PDF")
    assert (folder / "figures" / "mse.png").read_bytes().startswith(b"\x89PNG")
