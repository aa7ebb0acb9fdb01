"""A slow hidden context, which a fitted noise model takes for noise.

The residual is noise plus the context's effect. Given the history up to t, the noise `LAG` steps on
has mean zero and the context has hardly moved, so r_{t+LAG} is a label for the context alone.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.moments import block_sums, is_beyond_chance
from confoundry.imitation.problem import CHUNK_ROWS, Problem
from confoundry.imitation.training import widened
from confoundry.policy.network import Networks

LAG = 30
LEAST_SHARE, LEAST_VARIANCE = 0.05, 0.005
UNFADING = 0.9
MAX_FADING = 3.0
"""The most by which the context may be taken to fade in `LAG` steps."""
ACTS_ON_STATE = 25
"""In log-likelihood, beyond chance."""


class SlowResidual:
    """The part of a policy's (N, A) residuals that outlasts `LAG` steps.

    Attributes:
        variance: as a share of the actions'; 0 if the log shows none.
    """

    def __init__(self, problem: Problem, residuals: Tensor) -> None:
        self.problem, self.residuals, self.variance = problem, residuals - residuals.mean(0), 0.0
        rows = np.flatnonzero(problem.log.time >= 2 * LAG)
        if len(rows) < max(len(problem.log) / 4, 10 * LAG):
            return
        self.rows = rows = problem.sample(rows, CHUNK_ROWS)
        near, far = (
            (self._mean(start, start + LAG // 2) * self.residuals[rows]).mean(1)
            for start in (LAG, LAG + LAG // 2)
        )
        least = max(LEAST_SHARE * float(self.residuals.square().mean()), LEAST_VARIANCE)
        if near.mean() > least and is_beyond_chance(block_sums(problem, rows, near)):
            self.variance, self._kept = float(near.mean()), float(far.mean() / near.mean())

    def _mean(self, first: int, last: int) -> Tensor:
        earlier = self.problem.lagged(self.residuals, self.rows, np.arange(first, last))
        return earlier.unflatten(1, (last - first, -1)).mean(1)

    @cached_property
    def is_context(self) -> bool:
        """It is, unless it fades and moves the state only through the action, as a hand does."""
        if not self.variance or self._kept > UNFADING:
            return bool(self.variance)
        problem, rows, lags = self.problem, self.rows, np.array([1, 2])
        past = [problem.lagged(values, rows, lags) for values in (problem.states, problem.actions)]
        known, slow = with_intercept(torch.cat(past, dim=1)), self._mean(3, LAG)
        without, with_slow = (
            (problem.states[rows] - x @ ridge_regression(x, problem.states[rows], 1e-6)).var(0)
            for x in (known, torch.cat([known, slow], dim=1))
        )
        evidence = len(rows) * ((without + 1e-6) / (with_slow + 1e-6)).log().sum() / 2
        return bool(evidence > ACTS_ON_STATE + len(without) * slow.shape[1])

    @torch.no_grad()
    def added_to(self, policy: Networks, history: int) -> Networks:
        """The policy, plus the history's linear estimate of the context."""
        problem, residuals = self.problem, self.residuals[self.rows]
        networks = widened(policy, history * problem.states.shape[1])
        before = with_intercept(problem.inputs(self.rows - LAG, history))
        forecast = ridge_regression(before, residuals, 0.1 * before.shape[1] * LAG / len(before))
        # The forecast has faded over `LAG` steps, and `_kept` is what is left after half as many.
        forecast /= np.clip(self._kept, MAX_FADING**-0.5, 1) ** 2
        assert networks.shortcut is not None
        networks.shortcut.add_(forecast[:-1])
        networks.layer(-1)[1].add_(forecast[-1])
        return networks
