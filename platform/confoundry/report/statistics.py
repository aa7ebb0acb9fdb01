"""Means over seeds, with bootstrap intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from confoundry.report.results import Results

RESAMPLES = 2000


def mean_and_interval(values: np.ndarray) -> np.ndarray:
    """(3, ...) the mean over axis 0, and its 95% percentile-bootstrap interval; NaN for 1 seed."""
    mean = values.mean(axis=0)
    if len(values) < 2:
        return np.stack([mean, mean * np.nan, mean * np.nan])
    interval = stats.bootstrap(
        (values,), np.mean, n_resamples=RESAMPLES, method="percentile", batch=500, rng=0
    ).confidence_interval
    return np.stack([mean, interval.low, interval.high])


@dataclass(frozen=True)
class Cell:
    """One method at one point of the grid. `swept` lacks the keys that do not reach it."""

    method: str
    swept: dict[str, Any]
    trials: list[str]
    estimates: dict[str, np.ndarray]

    def text(self, metric: str, interval: bool = True) -> str:
        if metric not in self.estimates:
            return ""
        mean, low, high = self.estimates[metric]
        if np.isnan(low) or not interval:
            return _number(mean)
        return f"{_number(mean)} [{_number(low)}, {_number(high)}]"


def summarise(results: Results) -> list[Cell]:
    cells = []
    metrics, order = results.metrics, results.methods
    for key, rows in results.succeeded.groupby(
        [*results.swept, "method"], sort=False, dropna=False
    ):
        swept = {name: rows[name].iloc[0] for name in results.swept}
        estimates = {
            metric: mean_and_interval(rows[metric].dropna().to_numpy(float))
            for metric in metrics
            if rows[metric].notna().any()
        }
        reached = {name: value for name, value in swept.items() if not pd.isna(value)}
        cells.append(Cell(key[-1], reached, list(rows["trial"]), estimates))
    points = {repr(cell.swept): None for cell in cells}
    position = {point: index for index, point in enumerate(points)}
    return sorted(cells, key=lambda cell: (position[repr(cell.swept)], order.index(cell.method)))


def _number(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:.0f}"
    return f"{value:.3g}" if abs(value) >= 1 or 0 < abs(value) < 0.01 else f"{value:.3f}"
