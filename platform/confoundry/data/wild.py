"""Wild values: a logger's -9999, or a glitch, far from everything else in its column."""

import numpy as np

from confoundry.data.columns import listing
from confoundry.data.demonstrations import Demonstrations

# A wild value lies at least this many times further from the median than any ordinary one.
_LEAST_RATIO = 8
# Among a few levels, such as 0, 1 and 10, a wide step is ordinary.
_FEW_LEVELS, _LEAST_RATIO_AMONG_LEVELS = 10, 100
# The column's own tail leaves a gap this wide with a probability of exp(-12).
_LEAST_EVIDENCE = 12
_LEAST_TAIL_INDEX = 0.2
_LEAST_ORDINARY = 20
# A code for "no reading" repeats itself. Varied values that keep coming are events, like contacts.
_MOST_CODES, _MOST_CODED_SHARE = 3, 0.2
_MOST_GLITCHES, _MOST_GLITCHED_SHARE = 3, 0.005


def wild_values(values: np.ndarray) -> np.ndarray:
    """Mark the values that an empty gap parts from the rest of their column.

    With d_1 >= d_2 >= ... the nonzero distances from the column's median, a tail of index g makes
    each j log(d_j / d_(j+1)) exponential with mean g. The j farthest values are wild if that gap
    is too wide for the tail below it (g is Hill's estimate), and they are either very few or
    repeats of one code. Units play no part, and heavy tails, recurring spikes, rare one-hot levels
    and mostly constant columns are left alone.

    Args:
        values: (N, columns) finite numbers.

    Returns:
        (N, columns) booleans.
    """
    wild = np.zeros(values.shape, bool)
    for index in range(values.shape[1]):
        column = np.ascontiguousarray(values[:, index])
        distances = np.abs(column - np.quantile(column, 0.5, method="lower"))
        wild[:, index] = distances > _farthest_ordinary(column, distances)
    return wild


def _farthest_ordinary(column: np.ndarray, distances: np.ndarray) -> float:
    ranked = np.sort(distances[distances > 0])[::-1]
    most = min(
        int(_MOST_CODED_SHARE * len(column)), len(ranked) // 2, len(ranked) - _LEAST_ORDINARY
    )
    if most < 1:
        return np.inf
    gaps = -np.diff(np.log(ranked[: most + 1]))
    for count in np.flatnonzero(gaps > np.log(_LEAST_RATIO))[::-1] + 1:
        ordinary, gap = ranked[count:], gaps[count - 1]
        tail = np.log(ordinary[: max(_LEAST_ORDINARY // 2, len(ordinary) // 20)])
        tail_index = max(tail[:-1].mean() - tail[-1], _LEAST_TAIL_INDEX)
        levels = np.count_nonzero(np.diff(ordinary)) < _FEW_LEVELS
        rare = count <= max(_MOST_GLITCHES, _MOST_GLITCHED_SHARE * len(column))
        if (
            count * gap > _LEAST_EVIDENCE * tail_index
            and (not levels or gap > np.log(_LEAST_RATIO_AMONG_LEVELS))
            and (rare or len(np.unique(column[distances > ordinary[0]])) <= _MOST_CODES)
        ):
            return float(ordinary[0])
    return np.inf


def wild_rows(log: Demonstrations) -> tuple[np.ndarray, np.ndarray]:
    """Two (N,) masks: the steps with a wild observation, and those with a wild action."""
    actions = np.empty((len(log), 0)) if log.discrete else log.actions
    return wild_values(log.observations).any(axis=1), wild_values(actions).any(axis=1)


def describe_wild(log: Demonstrations) -> list[str]:
    """A sentence for each column that has wild values, which names their episodes and steps."""
    groups = [(log.observation_names, log.observations)]
    groups += [] if log.discrete else [(log.action_names, log.actions)]
    sentences = []
    for names, values in groups:
        for name, column, wild in zip(names, values.T, wild_values(values).T, strict=True):
            if count := int(wild.sum()):
                rows, rest = np.flatnonzero(wild), column[~wild]
                places = listing([log.place(row) for row in rows[:10]], count)
                sentences.append(
                    f"Column '{name}' has {count:,} wild value{'s' * (count > 1)}, such as "
                    f"{column[rows[0]]:g}, where the rest run from {rest.min():g} to "
                    f"{rest.max():g}: {places}."
                )
    return sentences
