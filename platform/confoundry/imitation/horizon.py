"""Reading the noise horizon k off a residual's autocorrelation."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.moments import NEGLIGIBLE, block_sums, t_statistics
from confoundry.imitation.problem import MIN_LAGGED_STEPS, Problem

MAX_LAG = 60
GENEROUS_K, MARGIN = 20, 1.15
SMALL_CORRELATION = 0.05
SIGNIFICANT_T = 3.0
FLAT_SHARE, FLOOR_MEMORY = 0.25, 0.94
"""The curve is flat where it falls by less than the first share of its mean rate so far, and
keeps the second share of its height a step, which a fading noise does not."""


def longest_lag(problem: Problem) -> int:
    """The greatest lag that leaves a third of the rows, and enough to test anything."""
    time = np.sort(problem.log.time)[::-1]
    return int(time[min(max(len(time) // 3, 2 * MIN_LAGGED_STEPS), len(time) - 1)])


@dataclass(frozen=True)
class Autocorrelation:
    """By lag from 0, of the residual's strongest direction: that is where the noise is."""

    values: np.ndarray
    t: np.ndarray
    variance: float

    @classmethod
    def of(cls, problem: Problem, residuals: Tensor, at_least: int = 0) -> Autocorrelation:
        rows = problem.sample(problem.rows())
        lags = np.arange(max(min(MAX_LAG, longest_lag(problem)), at_least) + 1)
        centred = residuals - residuals.mean(0)
        series = centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -1:]
        products = problem.lagged(series, rows, lags) * series[rows]
        sums = block_sums(problem, rows, products).cpu()
        covariances = sums.sum(0).numpy() / (problem.log.time[rows, None] >= lags).sum(0).clip(1)
        variance = covariances[0] / residuals.shape[1]
        return cls(covariances / (covariances[0] + 1e-30), t_statistics(sums).numpy(), variance)

    def is_correlated(self, lag: int) -> bool:
        size = abs(self.values[lag])
        material = size > SMALL_CORRELATION and size * self.variance > NEGLIGIBLE
        return bool(material and abs(self.t[lag]) > SIGNIFICANT_T)

    def horizon(self) -> int | None:
        """The first lag where the curve reaches 0, or the level floor that a slow context leaves.

        None if it does neither.
        """
        last = len(self.values) - 1
        for lag in range(1, last + 1):
            gone = not any(map(self.is_correlated, range(lag, min(2 * lag, lag + 4, last) + 1)))
            if gone or self._is_flat_from(lag):
                return lag
        return None

    def safe_k(self) -> int:
        """The horizon, rounded up: too small a k biases a fit, and too large a one costs little."""
        horizon = self.horizon()
        k = GENEROUS_K if horizon is None else horizon if horizon < 3 else horizon * MARGIN
        return max(1, min(math.ceil(k), len(self.values) - 2))

    def _is_flat_from(self, lag: int) -> bool:
        """Looks an even number of lags ahead, so that a zigzag cancels."""
        rate_so_far = (1 - self.values[lag]) / lag
        return self.values[lag] > SMALL_CORRELATION / 2 and all(
            lag + ahead < len(self.values)
            and abs(self.values[lag] - self.values[lag + ahead]) < FLAT_SHARE * rate_so_far * ahead
            and self.values[lag + ahead] > FLOOR_MEMORY**ahead * self.values[lag]
            for ahead in (2, min(max(2, lag // 2 * 2), 6))
        )
