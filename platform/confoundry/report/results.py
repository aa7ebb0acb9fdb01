"""What a report is made from."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd


class Metric(NamedTuple):
    """How to show a column of results.csv.

    Attributes:
        better: 1 if more is better, -1 if less is, and 0 if methods are not ranked by it.
        limits: the values that it can take. Intervals are cut to them.
    """

    title: str
    better: int = 0
    limits: tuple[float, float] = (-math.inf, math.inf)


POSITIVE, SHARE = (0, math.inf), (0, 1)
METRICS = {
    "score": Metric("Score (0 random, 1 expert)", 1),
    "return": Metric("Return", 1),
    "success": Metric("Success rate", 1, SHARE),
    "mse": Metric("Error against the expert (mse)", -1, POSITIVE),
    "median_mse": Metric("Error of the median episode", 0, POSITIVE),
    "moment_statistic": Metric("Held-out moment statistic J", -1, POSITIVE),
    "logged_mse": Metric("Held-out error against the log", 0, POSITIVE),
    "accuracy": Metric("Held-out accuracy", 1, SHARE),
    "cpu_seconds": Metric("CPU seconds", 0, POSITIVE),
}
Curve = list[dict[str, float]]


class Unfinished(NamedTuple):
    """A trial that has logged a learning curve, and is running or was stopped."""

    method: str
    swept: dict[str, Any]
    curve: Curve


@dataclass(frozen=True)
class Results:
    """The trials of one results folder, or of several.

    Attributes:
        table: results.csv. A swept cell is empty where that key does not reach the method.
        swept: the columns that hold swept keys.
        references: the methods that are yardsticks, not contenders.
        planned: how many trials the whole experiment has.
        curves: each trial's learning-curve points, by the table's `trial`.
        pictures: PNG files that methods left, by caption.
        experiment: the experiment with every default written out.
        names: the name of the method behind each label in the table's `method`.
        episodes: episodes.csv, a row for each evaluation episode.
        searches: for each tuned method and cell, its budget, its candidates and what it chose.
        warnings: what a reader must know before trusting the table.
    """

    table: pd.DataFrame
    swept: list[str]
    references: set[str]
    planned: int
    curves: dict[str, Curve]
    pictures: dict[str, Path]
    experiment: dict[str, Any]
    names: dict[str, str] = field(default_factory=dict)
    unfinished: list[Unfinished] = field(default_factory=list)
    episodes: pd.DataFrame = field(default_factory=pd.DataFrame)
    searches: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def succeeded(self) -> pd.DataFrame:
        """The rows that every statistic is made from."""
        return self.table[self.table["status"] == "ok"]

    @property
    def failed(self) -> pd.DataFrame:
        """The other rows. Each has an `error`."""
        return self.table[self.table["status"] != "ok"]

    @property
    def curve_table(self) -> pd.DataFrame:
        """A row for each point of each learning curve, with its trial's settings."""
        rows = [point | {"trial": trial} for trial, curve in self.curves.items() for point in curve]
        trials = self.table[["method", *self.swept, "seed", "trial"]]
        return trials.merge(pd.DataFrame(rows), on="trial") if rows else trials[:0]

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each candidate of each search, with the options that it tried."""
        return pd.json_normalize(
            [
                {"method": search["method"], **search["swept"], **candidate}
                for search in self.searches
                for candidate in search["candidates"]
            ]
        )

    @property
    def methods(self) -> list[str]:
        """In the experiment's order, the references last."""
        seen = [*self.names, *self.table["method"]]
        return sorted(dict.fromkeys(seen), key=lambda name: name in self.references)

    @property
    def metrics(self) -> list[str]:
        """The standard metrics that some trial has."""
        return [m for m in METRICS if m in self.table and self.table[m].notna().any()]

    @property
    def main_metric(self) -> str | None:
        """The first of them that ranks methods."""
        return next((metric for metric in self.metrics if METRICS[metric].better), None)
