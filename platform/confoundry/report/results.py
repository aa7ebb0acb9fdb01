"""What a report is made from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

METRIC_TITLES = {
    "mse": "Error against the expert (mse)",
    "median_mse": "Error of the median episode",
    "score": "Score (0 random, 1 expert)",
    "return": "Return",
    "success": "Success rate",
    "moment_statistic": "Held-out moment statistic J",
    "logged_mse": "Held-out error against the log",
    "accuracy": "Held-out accuracy",
    "cpu_seconds": "CPU seconds",
}


@dataclass(frozen=True)
class Results:
    """
    Attributes:
        table: results.csv. A swept cell is empty where that key does not reach the method.
        references: the methods that are yardsticks, not contenders.
        planned: how many trials the whole experiment has.
        curves: each trial's learning-curve points, by the table's `trial`.
        pictures: PNG files that methods left, by caption.
    """

    table: pd.DataFrame
    swept: list[str]
    references: set[str]
    planned: int
    curves: dict[str, list[dict[str, float]]]
    pictures: dict[str, Path]
    experiment: dict[str, Any]

    @property
    def succeeded(self) -> pd.DataFrame:
        return self.table[self.table["status"] == "ok"]

    @property
    def failed(self) -> pd.DataFrame:
        return self.table[self.table["status"] != "ok"]

    @property
    def methods(self) -> list[str]:
        """In the experiment's order, the references last."""
        return sorted(self.table["method"].unique(), key=lambda name: name in self.references)

    @property
    def metrics(self) -> list[str]:
        """The standard metrics that some trial has."""
        return [m for m in METRIC_TITLES if m in self.table and self.table[m].notna().any()]
