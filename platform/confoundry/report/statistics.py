"""Estimates over seeds with 95% intervals. The seed is the unit: tasks and methods share seeds.

The aggregates are those of Agarwal et al., "Deep Reinforcement Learning at the Edge of the
Statistical Precipice" (https://arxiv.org/abs/2108.13264). The intervals are not their bootstrap,
which is too narrow with few seeds; benchmarks/intervals.py measures both.

Axis 0 is always the seed. An estimate is an array of (value, low, high), with NaN for the
interval of a single seed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

LEVEL = 0.95


class Difference(NamedTuple):
    """An estimate of one mean less another, and the two-sided p-value of there being none."""

    estimate: np.ndarray
    p_value: float


def mean_and_interval(values: np.ndarray) -> np.ndarray:
    """(3, ...) the mean of (seeds, ...) values, and Student's interval: mean +- t sd / sqrt(n)."""
    return _student(values.mean(axis=0), _standard_error(values), len(values) - 1)


def paired_difference(first: np.ndarray, second: np.ndarray) -> Difference:
    """Student's paired test, of (seeds,) values in the same order of seeds."""
    gaps = first - second
    return _tested(gaps.mean(), _standard_error(gaps), len(gaps) - 1)


def unpaired_difference(first: np.ndarray, second: np.ndarray) -> Difference:
    """Welch's test, of (seeds,) values that share no seeds."""
    variances = np.array([_standard_error(first), _standard_error(second)]) ** 2
    freedoms = np.array([len(first), len(second)]) - 1
    freedom = freedoms.min()
    if variances.sum() > 0:
        freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    return _tested(first.mean() - second.mean(), np.sqrt(variances.sum()), freedom)


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """(3,) the mean of the middle half of (seeds, tasks) scores, with a jackknife interval."""
    seeds, tasks = scores.shape

    def middle(values: np.ndarray) -> float:
        return stats.trim_mean(values.ravel(), 0.25)

    # Of few tasks, a seed may be trimmed away whole. The share lost is calibrated by simulation.
    freedom = (seeds - 1) * (1 - 0.5 / tasks)
    return _student(middle(scores), _jackknife_error(middle, scores), freedom)


def performance_profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(3, thresholds) the share of (seeds, tasks) scores that are above each threshold."""
    return mean_and_interval((scores[..., None] > thresholds).mean(axis=1)).clip(0, 1)


def probability_of_improvement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(3,) the chance that a run of `first` beats one of `second` on a random task; ties halve.

    Both are (seeds, tasks). The interval is Wilson's, for as many trials as the jackknife's
    variance stands for, so that it keeps a width when every run wins.
    """
    seeds, tasks = first.shape

    def chance(ours: np.ndarray, theirs: np.ndarray) -> float:
        return (np.sign(ours[:, None] - theirs).mean() + 1) / 2

    value, variance = chance(first, second), _jackknife_error(chance, first, second) ** 2
    if variance > 1e-12 or seeds < 2:
        pull = _quantile(seeds - 1) ** 2 * variance / max(value * (1 - value), 1e-12)
    else:
        # With no spread to go by, take Mann and Whitney's variance for methods that are alike.
        pull = _quantile(tasks * (seeds - 1)) ** 2 * (2 * seeds + 1) / (3 * seeds**2 * tasks)
    reach = np.sqrt(pull * value * (1 - value) + pull**2 / 4)
    return np.array([value, *((value + pull / 2 + np.array([-reach, reach])) / (1 + pull))])


def _standard_error(values: np.ndarray) -> np.ndarray:
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))


def _jackknife_error(statistic: Callable[..., float], *samples: np.ndarray) -> float:
    """Leaves out one seed at a time, from all tasks at once, so tasks may be correlated."""
    seeds = len(samples[0])
    if seeds < 2:
        return np.nan
    without = [statistic(*(np.delete(one, seed, 0) for one in samples)) for seed in range(seeds)]
    return float(np.std(without) * np.sqrt(seeds - 1))


def _quantile(freedom: float) -> float:
    return stats.t.ppf((1 + LEVEL) / 2, freedom)


def _student(value: np.ndarray | float, error: np.ndarray | float, freedom: float) -> np.ndarray:
    reach = _quantile(freedom) * error
    return np.stack([value, value - reach, value + reach])


def _tested(gap: float, error: np.ndarray | float, freedom: float) -> Difference:
    p_value = float(gap == 0) if error == 0 else 2 * stats.t.sf(abs(gap) / error, freedom)
    return Difference(_student(gap, error, freedom), p_value)
