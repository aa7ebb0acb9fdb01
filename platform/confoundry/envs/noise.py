"""Moving averages of independent draws: the paper's hidden context and its noise."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Draw = Callable[[int], np.ndarray]
"""Gives that many independent values."""
STREAM_CHUNK = 512


def moving_average(draws: np.ndarray, width: int) -> np.ndarray:
    """Means of `width` consecutive draws: values `width` apart are independent."""
    return sliding_window_view(draws, width, axis=0).mean(axis=-1)


def endless_average(draw: Draw, width: int) -> Iterator:
    """`moving_average` of as many draws as it takes."""
    draws = draw(width - 1)
    while True:
        draws = np.concatenate([draws[len(draws) - width + 1 :], draw(STREAM_CHUNK)])
        yield from moving_average(draws, width)


def horizon_draw(rng: np.random.Generator, scale: float, k: int) -> Draw:
    """Gaussian draws whose mean over `k` has the standard deviation `scale`, for every `k`."""
    return lambda size: rng.normal(0, scale * np.sqrt(k), size)
