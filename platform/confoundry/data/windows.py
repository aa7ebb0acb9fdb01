"""History windows, which never cross an episode boundary."""

import numpy as np


def window_rows(time: np.ndarray, length: int, rows: np.ndarray | None = None) -> np.ndarray:
    """(len(rows), length) the rows t-length+1..t, oldest first, for each row t.

    `time` is each row's position in its episode. Before an episode's start, its first row repeats.
    """
    rows = np.arange(len(time)) if rows is None else rows
    return rows[:, None] - np.minimum(np.arange(length)[::-1], time[rows, None])
