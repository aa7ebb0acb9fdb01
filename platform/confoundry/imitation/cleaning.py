"""The rows of a log that are decisions: not a logger's glitch, and not a set point being held."""

from dataclasses import replace

import numpy as np

from confoundry.data.demonstrations import STEP_ARRAYS, Demonstrations
from confoundry.data.wild import describe_wild, wild_rows

HELD_SHARE = 0.45
LEAST_LEVELS, LEAST_DECISIONS = 10, 50


def without_wild_rows(log: Demonstrations) -> Demonstrations:
    """The log less its rows with a wild value, and with a notice that names them."""
    wild = np.logical_or(*wild_rows(log))
    if not wild.any():
        return log
    notices = [f"{sentence} The fit leaves those rows out." for sentence in describe_wild(log)]
    return replace(log, notices=(*log.notices, *notices)).without_rows(wild)


def held_columns(log: Demonstrations) -> np.ndarray:
    """(A,) whether each action mostly repeats its last value, as a set point does.

    Resting at 0 or at a limit is not holding, and nor is a smooth action that is coarsely rounded.
    """
    held = np.zeros(len(log.action_names), bool)
    for index, column in enumerate([] if log.discrete else log.actions.T):
        levels, counts = np.unique(column, return_counts=True)
        moving = (log.time > 0) & ~np.isin(column, levels[[0, counts.argmax(), -1]])
        jumps = np.abs(np.diff(column, prepend=0))[moving]
        if len(levels) >= LEAST_LEVELS and np.count_nonzero(jumps) >= LEAST_DECISIONS:
            is_rounding = np.quantile(jumps[jumps > 0], 0.8) < 1.5 * np.diff(levels).min()
            held[index] = np.mean(jumps == 0) > HELD_SHARE and not is_rounding
    return held


def decisions(log: Demonstrations) -> Demonstrations:
    """Only the rows where the action changes, if it is held in between. Otherwise the log."""
    if not held_columns(log).all():
        return log
    changes = (log.time > 0) & np.diff(log.actions, axis=0, prepend=0).any(axis=1)
    if changes.mean() > 1 - HELD_SHARE:
        return log
    lengths = np.bincount(log.episode_of_row[changes], minlength=len(log.lengths))
    kept = log.select(np.flatnonzero(lengths))
    changes = changes[lengths[log.episode_of_row] > 0]
    arrays = {name: getattr(kept, name) for name in STEP_ARRAYS}
    notice = (
        f"The action is held, and changes once in {1 / changes.mean():.1f} steps. The fit uses the "
        f"{changes.sum():,} rows where it changes, so the policy gives a new set point."
    )
    return replace(
        kept,
        **{name: values[changes] for name, values in arrays.items() if values is not None},
        lengths=lengths[lengths > 0],
        notices=(*log.notices, notice),
    )
