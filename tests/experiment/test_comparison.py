"""`confoundry compare`, on made-up results whose score is the seed."""

import json

import pandas as pd
import pytest

from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Update
from confoundry.experiment.spec.plan import load_experiment
from confoundry.experiment.store.comparison import combine_results, write_comparison
from confoundry.experiment.store.folder import CODE, ResultsFolder
from confoundry.experiment.store.resuming import adopt
from confoundry.report.aggregates import aggregate
from confoundry.report.cells import summarise

K1, K5 = ({"name": "ticket", "k": k} for k in (1, 5))


@pytest.fixture
def ran(tmp_path):
    def run(name, code="abc", **given):
        file = tmp_path / f"{name}.yaml"
        file.write_text(json.dumps({"env": K1, "methods": ["bc"], "seeds": 2} | given))
        folder = ResultsFolder(tmp_path / name)
        with folder.claimed():
            for trial in adopt(folder, load_experiment(file), {}).trials:
                result = {"status": "ok", "metrics": {"score": float(trial.seed)}}
                folder.record(trial.id, Update(result=result))
                (folder.trial_path(trial.id) / CODE).write_text(json.dumps({"confoundry": code}))
        return folder.path

    return run


def seeds_by_cell(results):
    return {(c.contender, c.task): [*c.values["score"]] for c in summarise(results)}


def test_more_seeds_are_pooled_and_a_shared_one_counts_once(ran):
    results = combine_results([ran("a"), ran("b", seeds=[1, 2], methods=["bc", "iv"])])
    assert seeds_by_cell(results) == {("bc", ""): [0, 1, 2], ("iv", ""): [1, 2]}
    assert len(results.table) == results.planned == 5
    assert results.warnings == ["A trial in several folders counts once. Repeats left out: 1."]


def test_other_environments_are_other_tasks(ran):
    results = combine_results([ran("a"), ran("b", env=K5), ran("c", env="lane")])
    assert [task for _, task in seeds_by_cell(results)] == [
        "env.name = ticket, env.k = 1",
        "env.name = ticket, env.k = 5",
        "env.name = lane",
    ]
    assert aggregate(summarise(results), set()).shape == (2, 3)


def test_a_fixed_option_takes_its_place_in_anothers_sweep(ran):
    swept = ran("a", sweep={"methods.epochs": [1, 2]})
    results = combine_results([swept, ran("b", methods=[{"name": "bc", "epochs": 2}], seeds=[7])])
    assert seeds_by_cell(results) == {
        ("bc (epochs = 1)", ""): [0, 1],
        ("bc (epochs = 2)", ""): [0, 1, 7],
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"methods": [{"name": "bc", "epochs": 3}]}, r"method.epochs is \w+ in a and 3 in b"),
        ({"methods": [{"name": "iv", "label": "bc"}], "env": K5}, "method.name is bc in a and iv"),
        (
            {"methods": ["iv"], "evaluation": {"episodes": 3}},
            "evaluation.episodes is 50 in a and 3",
        ),
        ({"code": "def"}, r"versions of confoundry \(confoundry: abc in a, def in b\)"),
    ],
)
def test_what_is_not_comparable_is_refused_or_kept_apart(ran, tmp_path, change, reason):
    folders = [ran("a"), ran("b", **change)]
    with pytest.raises(ConfoundryError, match=f"{reason}.*--apart"):
        write_comparison(folders, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    results = combine_results(folders, apart=True)
    assert [method[-4:] for method in results.methods] == [" (a)", " (b)"]
    assert len(results.table) == 4
    assert "shown apart" in results.warnings[0]


def test_folders_with_nothing_in_common_are_refused(ran):
    first = ran("a", methods=["bc", "zero"])
    with pytest.raises(ConfoundryError, match=r"nothing to compare: env.k is 1 in a and 5 in b"):
        combine_results([first, ran("b", env=K5, methods=["iv", "zero"])])
    with pytest.raises(ConfoundryError, match="each of them once"):
        combine_results([first, first / ".." / "a"])


def test_it_writes_over_its_own_report_and_over_nothing_else(ran, tmp_path):
    folders = [ran("a"), ran("b", methods=["iv"])]
    for _ in range(2):
        _, page = write_comparison(folders, tmp_path / "out")
    assert "within chance" in page.read_text()
    assert pd.read_csv(tmp_path / "out" / "results.csv").folder.tolist() == ["a", "a", "b", "b"]
    for taken in (tmp_path, folders[0], ran("c")):
        with pytest.raises(ConfoundryError, match="Choose another name"):
            write_comparison(folders, taken)
