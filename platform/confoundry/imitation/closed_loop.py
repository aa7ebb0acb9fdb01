"""What keeps a clone on course once its own actions decide what it sees next.

An expert holds some inputs almost still, such as the tilt of a full spoon. Divided by their own
deviation, they look informative in the log, and are far out of range after the clone's first
errors. So each input is scaled by how far the actions could move it, and is jittered in training.
"""

import numpy as np
import torch
from torch import Tensor

JITTER = 0.05
"""The deviation of the noise on scaled inputs."""
HUBER_WIDTH = 0.1
"""Errors beyond this many action deviations count linearly."""
HORIZON = 4
USUAL_REACH = 2.0
MAX_ROWS, MAX_TERMS, ROWS_PER_TERM = 20_000, 600, 5


def input_scales(observations: np.ndarray, actions: np.ndarray, time: np.ndarray) -> np.ndarray:
    """What to divide each input by. A change of any column's unit or origin changes no result.

    It is the column's deviation, times (reach / usual)^2 where its `reach` is above the usual one:
    twice the median column's, and at least 2. So most columns keep their deviation.

    Args:
        observations: (N, D), episode after episode.
        actions: (N, A) numbers; give discrete actions one-hot.
        time: (N,) each row's step within its episode.

    Returns:
        (D,) positive scales; 1 for a constant column.
    """
    deviations = _deviations(observations)
    reaches = reach(observations, actions, time)
    usual = USUAL_REACH * max(1.0, float(np.median(reaches)))
    return deviations * np.maximum(1, reaches / usual) ** 2


def reach(observations: np.ndarray, actions: np.ndarray, time: np.ndarray) -> np.ndarray:
    """(D,) how many of its deviations each input would move if actions ignored the state.

    It fits s[t + 4] - s[t] = c(s) + B(s) a, where s is s[t + 2], a the mean of the four actions,
    and c and B are linear, and gives the root mean square of B(s) a over independent s and a.
    Each half of the log gets a fit, and only what the two agree on counts. A short log gives 0.
    """
    states, pushes = (
        (values - values.mean(axis=0)) / _deviations(values)
        for values in (observations.astype(float), actions.astype(float))
    )
    starts = np.flatnonzero(time[HORIZON:] >= HORIZON)
    starts = starts[:: 1 + len(starts) // MAX_ROWS]
    terms = min(MAX_TERMS, len(starts) // (2 * ROWS_PER_TERM)) // (1 + pushes.shape[1])
    if terms < 2:
        return np.zeros(states.shape[1])
    now, changes = states[starts + HORIZON // 2], states[starts + HORIZON] - states[starts]
    totals = np.cumsum(pushes, axis=0) - pushes
    push = (totals[starts + HORIZON] - totals[starts]) / HORIZON
    directions = np.linalg.eigh(now.T @ now).eigenvectors[:, 1 - terms :]
    basis = np.column_stack([np.ones(len(now)), now @ directions])

    def products(factors: np.ndarray) -> np.ndarray:
        return (factors[:, :, None] * basis[:, None]).reshape(len(basis), -1)

    design = np.hstack([basis, products(push)])
    independent = products(np.random.default_rng(0).normal(0, push.std(axis=0), push.shape))
    effects = []
    for rows, targets in zip(np.array_split(design, 2), np.array_split(changes, 2), strict=True):
        gram = rows.T @ rows + 1e-9 * len(rows) * np.eye(rows.shape[1])
        effects.append(independent @ np.linalg.solve(gram, rows.T @ targets)[basis.shape[1] :])
    return np.sqrt((effects[0] * effects[1]).mean(axis=0).clip(min=0))


def _deviations(values: np.ndarray) -> np.ndarray:
    deviations = values.std(axis=0, dtype=float)
    return np.where(deviations > 1e-12 * np.abs(values).max(axis=0), deviations, 1.0)


def jittered(inputs: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """(..., D) scaled inputs plus Gaussian noise, so that nearby states get like actions."""
    return inputs + JITTER * torch.randn(inputs.shape, generator=generator).to(inputs)


def cloning_loss(predicted: Tensor, actions: Tensor, weights: Tensor | None = None) -> Tensor:
    """Huber's loss. Where the expert did one of two things, it follows the commoner, not the mean.

    Args:
        predicted: (..., B, A), in deviations of each action.
        actions: the same, or anything that broadcasts to it.
        weights: (..., B) each row's weight, with a mean of 1.
    """
    errors = torch.nn.functional.smooth_l1_loss(
        predicted, actions.expand_as(predicted), reduction="none", beta=HUBER_WIDTH
    ).mean(dim=-1)
    return (errors if weights is None else errors * weights).mean()
