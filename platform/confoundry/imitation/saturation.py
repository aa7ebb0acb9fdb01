"""Actions that an actuator's limit has cut off: the log shows the limit, not what was asked for."""

import math

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression
from confoundry.imitation.problem import Problem

LEAST_SHARE, MOST_SHARE = 0.01, 0.8
LEAST_PILE = 3
"""A limit holds at least this many times the rows of the next value, as rounding does not."""
LEAST_LEVELS = 10
ORDER, SWEEPS = 3, 10


def saturated(problem: Problem) -> Tensor:
    """(N, A) 1 where an action sits at its upper limit, -1 at its lower one, and otherwise 0."""
    sides = np.zeros(problem.actions.shape, np.int8)
    for index, column in enumerate([] if problem.log.discrete else problem.log.actions.T):
        levels, counts = np.unique(column, return_counts=True)
        if len(levels) < LEAST_LEVELS or counts[[0, -1]].sum() > MOST_SHARE * len(column):
            continue
        for side, end, next_ in ((-1, 0, 1), (1, -1, -2)):
            if counts[end] >= max(LEAST_SHARE * len(column), LEAST_PILE * counts[next_]):
                sides[column == levels[end], index] = side
    return problem.tensor(sides)


def unsaturated(problem: Problem, sides: Tensor, actions: Tensor, policy: Tensor) -> Tensor:
    """(N, A) `actions`, with each saturated one at its expected value beyond the limit (Tobit).

    Args:
        sides: from `saturated`.
        actions: the last such guess.
        policy: (N, A) a policy's outputs, unclipped. The noise around them is autoregressive.
    """
    rows, lags = problem.rows(), np.arange(1, ORDER + 1)
    actions = actions.clone()
    for index in sides.any(dim=0).nonzero()[:, 0]:
        side, limit = sides[:, index], problem.actions[:, index]
        spread = torch.zeros(()).to(limit)
        for _ in range(SWEEPS):
            residuals = actions[:, index] - policy[:, index]
            past = problem.lagged(residuals[:, None], rows, lags)
            expected = policy[:, index] + past @ ridge_regression(past, residuals, 1e-6)
            deviation = ((actions[:, index] - expected).square().mean() + spread + 1e-8).sqrt()
            z = (side * (limit - expected) / deviation).double()
            mills = torch.exp(-z.square() / 2 - torch.special.log_ndtr(-z)) / math.sqrt(math.tau)
            beyond = expected + side * deviation * mills.float()
            actions[:, index] = torch.where(side != 0, beyond, limit)
            spread = deviation.square() * (side.abs() * (1 + z * mills - mills**2)).mean().float()
    return actions
