"""Moving averages of independent draws: the paper's hidden context and its noise."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def moving_average(draw: Callable[[int], np.ndarray], width: int, steps: int) -> np.ndarray:
    """`steps` means of `width` consecutive draws: values `width` apart are independent."""
    return sliding_window_view(draw(steps + width - 1), width).mean(axis=-1)


def horizon_noise(rng: np.random.Generator, scale: float, k: int, steps: int) -> np.ndarray:
    """Gaussian noise of horizon `k` whose standard deviation is `scale` for every `k`."""
    return moving_average(lambda size: rng.normal(0, scale * np.sqrt(k), size), k, steps)
