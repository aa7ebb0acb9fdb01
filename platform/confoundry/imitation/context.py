"""A slow hidden context, which a fitted noise model takes for noise.

The residual is noise plus the context's effect. Given the history up to t, the noise `LAG` steps on
has mean zero and the context has hardly moved, so r_{t+LAG} is a label for the context alone.
"""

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
SLOWLY_FADING, UNFADING = 0.7, 0.9
"""The shares that are kept after half of `LAG` steps."""


class SlowResidual:
    """The part of a policy's (N, A) residuals that outlasts `LAG` steps.

    Attributes:
        moves_state: whether the residual also moves the same step's observation.
        variance: as a share of the actions'; 0 if the log shows none.
    """

    def __init__(self, problem: Problem, residuals: Tensor, moves_state: bool) -> None:
        self.moves_state = moves_state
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

    @property
    def is_context(self) -> bool:
        """It is if it hardly fades; or fades slowly, and moves the state as no hand could."""
        return bool(self.variance) and self._kept > (
            SLOWLY_FADING if self.moves_state else UNFADING
        )

    @torch.no_grad()
    def added_to(self, policy: Networks, history: int) -> Networks:
        """The policy, plus the history's linear estimate of the context."""
        problem, residuals = self.problem, self.residuals[self.rows]
        networks = widened(policy, history * problem.states.shape[1])
        before = with_intercept(problem.inputs(self.rows - LAG, history))
        forecast = ridge_regression(before, residuals, 0.1 * before.shape[1] * LAG / len(before))
        # The forecast has faded over `LAG` steps, and `_kept` is what is left after half as many.
        forecast /= min(self._kept, 1) ** 2
        assert networks.shortcut is not None
        networks.shortcut.add_(forecast[:-1])
        networks.layer(-1)[1].add_(forecast[-1])
        return networks
