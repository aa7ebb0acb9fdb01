"""Telling a missing step from a clock's jitter."""

import numpy as np

# An episode with fewer intervals than this borrows the whole log's period.
_OWN_PERIOD_INTERVALS = 8
# With no regular clock, as when a row is logged at each event, only a long silence is a gap.
_UNEVEN_GAP_PERIODS = 20
_MOST_GAPS_AMONG_TIES = 0.05
_LEAST_SKIPS, _SKIPS_A_WINDOW = 6, 8


def find_gaps(
    intervals: np.ndarray, episodes: np.ndarray, is_time: bool
) -> tuple[np.ndarray, bool]:
    """Which intervals between steps are gaps, and whether the clock is uneven.

    Args:
        intervals: from each step to the next in its episode; 0 where both have the same time.
        episodes: the episode of each interval, in ascending order.
        is_time: whether the clock tells the time, and so may be rounded, or counts steps.
    """
    gaps, advancing = np.zeros(len(intervals), bool), intervals > 0
    if not advancing.any():
        return gaps, False
    ticks = intervals / intervals[advancing].min()
    if is_time and _is_rounded(ticks):
        return ticks > max(np.median(ticks), 1) + 1.5, False
    gaps[advancing], uneven = _missed_steps(intervals[advancing], episodes[advancing])
    if not advancing.all() and gaps[advancing].mean() > _MOST_GAPS_AMONG_TIES:
        return ticks > _UNEVEN_GAP_PERIODS, True  # Events at random times, on a coarse clock.
    return gaps, uneven


def _missed_steps(intervals: np.ndarray, episodes: np.ndarray) -> tuple[np.ndarray, bool]:
    if intervals.min() == 1 and np.mean(intervals == 1) >= 0.25 and not (intervals % 1).any():
        return intervals > 1, False  # A counter.
    periods = intervals / _usual_interval(intervals, episodes)
    # A gap only ever lengthens an interval, so the short ones show how much the clock jitters.
    shortest, short = np.quantile(periods, [0.01, 0.1], method="nearest")
    if short < 0.4:
        return periods > _UNEVEN_GAP_PERIODS, True
    jitter = min(1 - shortest, 2 * (1 - short))
    return periods > max(1.6, 1 + 1.6 * jitter), False


def _is_rounded(ticks: np.ndarray) -> bool:
    """A row every 1.1 s, stamped to the second, skips a second now and then, as lost rows would.

    But it keeps time: its skips come at a steady rate, where losses come by chance.
    """
    short = ticks[ticks < 2.5]
    skips = np.count_nonzero(short > 1.5)
    if skips < _LEAST_SKIPS or len(short) < 0.9 * len(ticks):
        return False
    if np.abs(short - short.round()).max() > 0.02:
        return False
    window = min(round(_SKIPS_A_WINDOW * len(short) / skips), len(short) // 2)
    elapsed = np.cumsum(short)
    return bool(np.var(elapsed[window:] - elapsed[:-window]) < 0.3 * window * np.var(short))


def _usual_interval(intervals: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """The whole log's median, except in episodes that were clearly logged at another rate."""
    overall = np.quantile(intervals, 0.5, method="lower")
    _, starts, counts = np.unique(episodes, return_index=True, return_counts=True)
    medians = intervals[np.lexsort((intervals, episodes))][starts + (counts - 1) // 2]
    own_rate = (counts >= _OWN_PERIOD_INTERVALS) & (np.abs(np.log(medians / overall)) > 0.35)
    return np.repeat(np.where(own_rate, medians, overall), counts)
