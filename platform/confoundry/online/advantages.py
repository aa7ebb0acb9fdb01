"""Generalised advantage estimation."""

import numpy as np

from confoundry.online.transitions import Transitions


def estimate_advantages(
    batch: Transitions, values: np.ndarray, next_values: np.ndarray, gamma: float, lambda_: float
) -> np.ndarray:
    """(N,). A time limit or the batch's end is bootstrapped; only a terminal state is worth 0."""
    errors = batch.rewards + gamma * np.where(batch.terminated, 0, next_values) - values
    carried = np.where(batch.last, 0, gamma * lambda_)
    advantage, backwards = 0.0, []
    for error, carry in zip(errors[::-1].tolist(), carried[::-1].tolist(), strict=True):
        advantage = error + carry * advantage
        backwards.append(advantage)
    return np.array(backwards[::-1])
