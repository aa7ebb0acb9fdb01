"""The table of a sweep: a cell for each method at each point of the grid."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from confoundry.report.results import METRICS, Results
from confoundry.report.statistics import mean_and_interval

MOST_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Cell:
    """One method at one point of the grid.

    Attributes:
        swept: the swept keys that reach it.
        trials: the ids of its trials that succeeded.
        values: for each metric, its finite values by seed.
    """

    method: str
    swept: dict[str, Any]
    trials: list[str]
    values: dict[str, dict[int, float]]

    @cached_property
    def estimates(self) -> dict[str, np.ndarray]:
        """For each metric, the mean and its interval."""
        return {
            metric: mean_and_interval(np.array([*by_seed.values()])).clip(*METRICS[metric].limits)
            for metric, by_seed in self.values.items()
        }

    @property
    def task(self) -> str:
        """The swept values that set the problem. Methods are compared where these are equal."""
        return describe({k: v for k, v in self.swept.items() if not k.startswith("methods.")})

    @property
    def contender(self) -> str:
        """The method, with the swept values that are its own."""
        own = {k.rpartition(".")[2]: v for k, v in self.swept.items() if k.startswith("methods.")}
        return f"{self.method} ({describe(own)})" if own else self.method

    def text(self, metric: str, interval: bool = True) -> str:
        """The estimate in words, with its own count of seeds if some trial lacks the metric."""
        if metric not in self.values:
            return ""
        estimate, used = self.estimates[metric], len(self.values[metric])
        shown = estimate_text(estimate) if interval else number_texts(estimate[0])[0]
        return shown if used == len(self.trials) else f"{shown} (n={used})"


def summarise(results: Results) -> list[Cell]:
    """The cells that hold a result: by task, and then in the order of the methods."""
    cells, metrics = [], results.metrics
    groups = results.succeeded.groupby([*results.swept, "method"], sort=False, dropna=False)
    for key, rows in groups:
        swept = {name: rows[name].iloc[0] for name in results.swept}
        reached = {name: value for name, value in swept.items() if not pd.isna(value)}
        values = {metric: _by_seed(rows, metric) for metric in metrics}
        found = {metric: by_seed for metric, by_seed in values.items() if by_seed}
        cells.append(Cell(key[-1], reached, list(rows["trial"]), found))
    tasks = {task: index for index, task in enumerate(dict.fromkeys(c.task for c in cells))}
    order = results.methods
    return sorted(cells, key=lambda cell: (tasks[cell.task], order.index(cell.method)))


def by_task(cells: list[Cell]) -> dict[str, list[Cell]]:
    """The cells of each task."""
    tasks: dict[str, list[Cell]] = {}
    for cell in cells:
        tasks.setdefault(cell.task, []).append(cell)
    return tasks


def describe(values: dict[str, Any]) -> str:
    """Settings on one line."""
    return ", ".join(f"{key} = {value}" for key, value in values.items())


def estimate_text(estimate: np.ndarray) -> str:
    """`value [low, high]`, or the value alone where there is no interval."""
    if np.isnan(estimate[1]):
        return number_texts(estimate[0])[0]
    return "{} [{}, {}]".format(*number_texts(*estimate, reach=np.ptp(estimate) / 2))


def number_texts(*values: float, reach: float = 0) -> list[str]:
    """To one decimal place, which gives the largest three digits and shows an interval's reach."""
    size = max(map(abs, values))
    if 0 < size < 0.01 or size >= 1e7:
        return [f"{value:.3g}" for value in values]
    decimals = sum(size < limit for limit in (1, 10, 100))
    if reach >= 10**-MOST_DECIMALS:
        decimals = max(decimals, math.ceil(-math.log10(reach)))
    return [f"{value:z.{decimals}f}" for value in values]


def _by_seed(rows: pd.DataFrame, metric: str) -> dict[int, float]:
    pairs = zip(rows["seed"], rows[metric].to_numpy(float), strict=True)
    return {seed: value for seed, value in pairs if np.isfinite(value)}
