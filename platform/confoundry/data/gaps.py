"""Telling a missing step from a clock's jitter."""

import numpy as np

# An episode with fewer intervals than this borrows the whole log's period.
_OWN_PERIOD_INTERVALS = 8
# With no regular clock, as when a row is logged at each event, only a long silence is a gap.
_UNEVEN_GAP_PERIODS = 20


def find_gaps(intervals: np.ndarray, episodes: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which of the positive intervals between steps are gaps, and whether the clock is uneven.

    `episodes` holds the episode of each interval, in ascending order.
    """
    if not len(intervals):
        return np.zeros(0, bool), False
    if intervals.min() == 1 and np.mean(intervals == 1) >= 0.25 and not (intervals % 1).any():
        return intervals > 1, False  # A counter.
    periods = intervals / _usual_interval(intervals, episodes)
    # A gap only ever lengthens an interval, so the short ones show how much the clock jitters.
    shortest, short = np.quantile(periods, [0.01, 0.1], method="nearest")
    if short < 0.4:
        return periods > _UNEVEN_GAP_PERIODS, True
    jitter = min(1 - shortest, 2 * (1 - short))
    return periods > max(1.6, 1 + 1.6 * jitter), False


def _usual_interval(intervals: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """The whole log's median, except in episodes that were clearly logged at another rate."""
    overall = np.quantile(intervals, 0.5, method="lower")
    _, starts, counts = np.unique(episodes, return_index=True, return_counts=True)
    medians = intervals[np.lexsort((intervals, episodes))][starts + (counts - 1) // 2]
    own_rate = (counts >= _OWN_PERIOD_INTERVALS) & (np.abs(np.log(medians / overall)) > 0.35)
    return np.repeat(np.where(own_rate, medians, overall), counts)
