"""The report's tables and labels, on made-up results."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from confoundry.report import tables
from confoundry.report.aggregates import aggregate
from confoundry.report.cells import estimate_text, summarise
from confoundry.report.differences import gaps_to_the_best, verdict
from confoundry.report.figures import sweep_figures
from confoundry.report.fonts import fonts_for
from confoundry.report.html import figure_bytes
from confoundry.report.latex import latex_table
from confoundry.report.results import Results

LUCK = np.array([0.0, 0.3, -0.3, 0.15])
WOBBLE = np.array([0.01, -0.01, 0.005, -0.005])


def made_up(scores, key="env.k", **fields):
    """`scores` holds each seed's score by (method, the key's value)."""
    rows = [
        {"method": method, key: value, "seed": seed, "status": "ok", "score": score}
        | {"trial": f"{method}-{value}-{seed}"}
        for (method, value), by_seed in scores.items()
        for seed, score in enumerate(by_seed)
    ]
    names = {method: method for method, _ in scores}
    table = pd.DataFrame(rows).astype({key: object})
    results = Results(table, [key], {"expert"}, len(rows), {}, {}, {"name": "a"}, names, **fields)
    return results, summarise(results)


def test_pairing_finds_a_gap_that_the_seeds_luck_would_hide():
    results, cells = made_up(
        {
            ("best", 1): LUCK,
            ("behind", 1): LUCK - 0.1 + WOBBLE,
            ("level", 1): LUCK - 0.001 + WOBBLE,
            ("expert", 1): LUCK + 1,
        }
    )
    gaps = gaps_to_the_best(cells, results.references, "score")
    assert [(g.cell.method, g.best.method, g.verdict) for g in gaps] == [
        ("behind", "best", "clear"),
        ("level", "best", "within chance"),
    ]
    bold = [
        line.split()[0] for line in latex_table(results, cells, None).split("\n") if "boldm" in line
    ]
    assert bold == ["best", "level"]


def test_a_gap_that_many_pairs_could_give_is_borderline():
    assert [verdict(0.02, pairs) for pairs in (1, 6)] == ["clear", "borderline"]


def test_counts_are_of_the_values_used():
    _, (cell,) = made_up({("bc", 1): [1.0, np.inf, np.nan, 3.0]})
    assert cell.text("score", interval=False) == "2.00 (n=2)"


def test_aggregates_take_the_seeds_and_methods_that_every_task_has():
    scores = {("a", 1): [1, 2, 3], ("a", 2): [4, np.nan, 6], ("b", 1): [7, 8, 9]}
    results, cells = made_up(scores)
    across = aggregate(cells, results.references)
    assert across.scores["a"].tolist() == [[1, 4], [3, 6]]
    assert across.left_out == ["b"]


def test_a_methods_own_swept_key_makes_contenders_and_no_tasks():
    results, cells = made_up({("iv", 2): LUCK, ("iv", 4): LUCK + 1}, "methods.history")
    assert aggregate(cells, set()) is None
    (row,) = tables.differences(results, cells, "score").rows
    assert (row["method"], row["less"]) == ("iv (history = 2)", "iv (history = 4)")


def test_the_ladder_gives_the_share_of_the_distance_that_cts_wins():
    levels = {"ppo": 0.1, "ppo-cts": 0.6, "ppo-true-weights": 0.7}
    scores = {(name, 0.8): level + LUCK + WOBBLE for name, level in levels.items()}
    scores |= {("ppo-demos", 0.8): 0.3 + LUCK, ("ppo-demos", 0): 0.9 + LUCK}
    rows = tables.ladder(*made_up(scores, "env.beta"), "score").rows
    rungs = ["reward only", "uncorrected", "CTS", "true weights", "unshifted"]
    assert [row["rung"] for row in rows] == rungs
    assert rows[2]["share won"] == "75%"
    assert rows[4]["less uncorrected"].startswith("0.600")


def test_success_by_patient_is_a_mean_over_seeds():
    episodes = pd.DataFrame(
        {
            "trial": ["ppo-1-0"] * 4 + ["ppo-1-1"] * 2,
            "sex": ["male", "male", "male", "female", "male", "male"],
            "success": [True, True, True, False, False, False],
        }
    )
    (row,) = tables.patients(*made_up({("ppo", 1): [0, 0]}, episodes=episodes)).rows
    assert (row["sex: male"], row["sex: female"]) == ("0.50 [0.00, 1.00]", "0.000 (n=1)")


SEARCH = {"method": "a_b", "swept": {}, "budget": 3, "chosen": {"learning_rate": 0.0012345}} | {
    "cpu_seconds": 41.2,
    "candidates": [{"status": status} for status in ("ok", "pruned", None)],
}


def test_each_methods_budget_is_shown():
    results, _ = made_up({(name, 1): LUCK for name in ("a_b", "bc", "expert")}, searches=[SEARCH])
    tuned, other = tables.tuning(results).rows
    assert (tuned["trials"], tuned["chosen"]) == ("2 of 3", "learning_rate = 0.00123")
    assert other == {"method": "bc", "trials": "not tuned"}


@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX")
def test_the_table_compiles_and_prints_any_text_as_it_is(tmp_path):
    awkward = r"\input{x} 5% & #1 $a^b~ <c>"
    scores = {
        (method, value): LUCK * scale
        for method, scale in [("a_b", 1e-7), ("模仿 β é", 1e9)]
        for value in ("[64, 64]", awkward, "*")
    }
    results, cells = made_up(scores, searches=[SEARCH], warnings=["Mixed_code."])
    (tmp_path / "table.tex").write_text(latex_table(results, cells, aggregate(cells, set())))
    paper = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(paper)
    run = {"cwd": tmp_path, "text": True}
    subprocess.check_output(["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], **run)
    printed = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], **run)
    for text in ("[64, 64]", r"\input{x} 5% & #1 $a", "<c>", "[U+6A21]", "β", "2 of 3 tuning"):
        assert text in printed


@pytest.mark.skipif(bool(fonts_for(frozenset("模仿"))[1]), reason="needs a Chinese font")
def test_any_label_is_drawn():
    def drawn(label):
        results, cells = made_up({(label, k): LUCK + k for k in (1, 2)})
        figure = dict(sweep_figures(results, cells))["score"]
        assert [text.get_text() for text in figure.legends[0].texts] == [label]
        assert figure.get_figwidth() == 3.3
        return figure_bytes(figure)

    assert drawn("_模") != drawn("_仿")  # As boxes, they would be the same.


def test_a_narrow_interval_gets_the_digits_that_show_it():
    assert estimate_text(np.array([0.99973, 0.9995, 0.99996])) == "0.9997 [0.9995, 1.0000]"
    assert estimate_text(np.array([0.5, 0.3, 0.7])) == "0.500 [0.300, 0.700]"
    assert estimate_text(np.array([2.0, 2 - 1e-12, 2 + 1e-12])) == "2.00 [2.00, 2.00]"
