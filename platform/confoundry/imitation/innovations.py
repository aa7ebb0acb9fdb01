"""What the past does not predict of each observation."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.problem import CHUNK_ROWS, Problem, chunks
from confoundry.imitation.training import Trainer

MAD_TO_DEVIATION = 1.4826
LIMIT = 30.0
"""In robust deviations."""


def state_innovations(problem: Problem, trainer: Trainer | None = None) -> Tensor:
    """(N, D) w_t = s_t - f(the last two observations and actions); 0 on an episode's first step.

    They are in robust deviations. f is a line, plus a network if a `trainer` is given.
    """
    rows, left = np.flatnonzero(problem.log.time > 0), torch.zeros_like(problem.states)
    if not len(rows):
        return left

    def past(some: np.ndarray) -> Tensor:
        actions = problem.lagged(problem.actions, some, np.array([1, 2]))
        return torch.cat([problem.inputs(some - 1, 2), actions], dim=1)

    def change(some: np.ndarray) -> Tensor:
        return problem.states[some] - problem.states[some - 1]

    sample = problem.sample(rows, CHUNK_ROWS)
    line = ridge_regression(with_intercept(past(sample)), change(sample), 1e-6)
    for some in chunks(rows):
        left[some] = change(some) - with_intercept(past(some)) @ line
    # The line goes first, so that the network tries as hard on an entry that is nearly linear.
    left /= left[sample].std(0, correction=0) + 1e-6
    if trainer is not None:
        model = trainer.networks(len(line) - 1, left.shape[1])
        trainer.train(
            [model],
            rows,
            lambda some: (past(some), left[some]),
            lambda x, y: torch.nn.functional.smooth_l1_loss(model(x)[0], y, beta=0.1),
            name="dynamics",
            effort=0.5,
        )
        with torch.no_grad():
            for some in chunks(rows):
                left[some] -= model(past(some))[0]
    centre = left[sample].median(0).values
    spread = MAD_TO_DEVIATION * (left[sample] - centre).abs().median(0).values + 1e-6
    left.sub_(centre).div_(spread).clamp_(-LIMIT, LIMIT)
    return left.mul_(problem.tensor(problem.log.time[:, None] > 0))
