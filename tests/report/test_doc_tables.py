import runpy
from pathlib import Path

import pytest

from confoundry.experiment.events import Update
from confoundry.experiment.spec.plan import load_experiment
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.store.resuming import adopt

rewritten = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "doc_tables.py")["rewritten"]
PAGE = """Before.

<!-- table {results: made-up, metric: score, columns: env.k, where: {method: [zero, bc]}} -->
| stale |

<!-- table {results: absent, metric: score} -->
| kept |
"""


def test_a_marked_table_is_made_from_its_folder(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "{env: ticket, methods: [bc, iv, zero], sweep: {env.k: [1, 5]}, seeds: 2}"
    )
    folder = ResultsFolder(tmp_path / "made-up")
    with folder.claimed():
        for trial in adopt(folder, load_experiment(tmp_path / "a.yaml"), {}).trials:
            score = trial.swept["env.k"] + 0.1 * trial.seed * (trial.label == "bc")
            folder.record(trial.id, Update(result={"status": "ok", "metrics": {"score": score}}))
    table = """| `score` | k=1 | k=5 |
| --- | --- | --- |
| `zero` | 1.00 [1.00, 1.00] | 5.00 [5.00, 5.00] |
| `bc` | 1.05 [0.41, 1.69] | 5.05 [4.41, 5.69] |"""
    assert rewritten(PAGE, tmp_path) == PAGE.replace("| stale |", table)
    with pytest.raises(SystemExit, match="several cells"):
        rewritten("<!-- table {results: made-up, metric: score} -->\n", tmp_path)
