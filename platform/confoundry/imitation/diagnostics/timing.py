"""Whether each row holds its own step's action, or that of a step before or after.

Slide the actions against the observations. A rule of the current observation, with a noise filter,
predicts an action as well as any regression on the past does, as long as that action was taken on
this observation or a later one. Slid one step further, it cannot. That step marks the true timing.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.problem import Problem
from confoundry.imitation.regression import Regression
from confoundry.imitation.rules import Rule, lagged_series

REACH, ORDER = 2, 4
MAX_ROWS, MAX_COLUMNS, ROWS_PER_TERM = 6_000, 100, 5
LEAST_EVIDENCE = 20.0
"""In log-likelihood."""
LEAST_MISFIT, CLEAR_MISFIT = 0.02, 0.15
"""In nats a step."""


def action_shift(rule: Rule, needs_history: bool = False) -> int:
    """N if row t seems to hold the action of step t - N; 0 if nothing suggests that.

    Args:
        rule: a memoryless one, for its features.
        needs_history: such a rule then falls a little short at the true timing too.
    """
    problem, log = rule.basis.problem, rule.basis.problem.log
    ahead = log.lengths[log.episode_of_row] - log.time
    rows = np.flatnonzero((log.time > ORDER + REACH) & (ahead > REACH))
    terms = (ORDER + 1) * (len(rule.basis.prior) + problem.actions.shape[1])
    if len(rows) < ROWS_PER_TERM * terms or problem.states.shape[1] > MAX_COLUMNS:
        return 0
    rows = problem.sample(rows, MAX_ROWS)
    slid = {shift: _Alignment(rule, rows, shift) for shift in range(-REACH - 1, REACH + 1)}
    shift = max(range(-REACH, REACH + 1), key=lambda n: slid[n - 1].misfit - slid[n].misfit)
    own, later, least = slid[shift], slid[shift - 1], LEAST_EVIDENCE / len(rows)
    if shift == 0 or later.misfit < 2 * own.misfit + max(LEAST_MISFIT, least):
        return 0
    if shift < 0:
        # A plant with a dead time looks alike, but its next reading says nothing of this action.
        is_news = slid[shift + 1].spread - own.spread > least
        return shift if is_news and not _repeats_the_past(problem, rows) else 0
    # So does noise that moves action and reading at once, so that account gets half the weight.
    misfit = (later.misfit + later.misfit_with(controls=True)) / 2
    return shift if misfit - own.misfit > (CLEAR_MISFIT if needs_history else LEAST_MISFIT) else 0


def _repeats_the_past(problem: Problem, rows: np.ndarray) -> bool:
    """Whether a row gives away a value of the row before, as a column of lags or changes does."""
    values = torch.cat([problem.states, problem.actions], dim=1).double()
    now, before = with_intercept(problem.states[rows].double()), values[rows - 1]
    left = before - now @ ridge_regression(now, before, 1e-10)
    return bool((left.var(0) < 1e-3 * (values[rows] - before).var(0) - 1e-8).any())


class _Alignment:
    """Regressions of the action in row t + `shift` on the observations up to row t.

    Attributes:
        spread: the log deviation that is left by an unrestricted one.
    """

    def __init__(self, rule: Rule, rows: np.ndarray, shift: int) -> None:
        basis, actions = rule.basis, rule.basis.problem.actions.roll(-shift, 0)
        lagged = lagged_series(basis, actions, rows, ORDER)
        now, rest = lagged.flatten(1).tensor_split([actions.shape[1]], dim=1)
        free = now - rest @ ridge_regression(rest, now, 1e-8)
        self._floor = 0.02 * float(free.var(0).mean()) + 1e-4
        self._regression = Regression(lagged, basis.prior, basis.linear)
        self.spread = self._spread(free) + rest.shape[1] * now.shape[1] / len(rows) / 2

    def _spread(self, errors: Tensor) -> float:
        floor = self._floor * torch.eye(errors.shape[1]).to(errors)
        return float(torch.logdet(errors.T @ errors / len(errors) + floor)) / 2

    def misfit_with(self, controls: bool) -> float:
        """The nats a step by which a memoryless rule and its noise model fall short of that."""
        return max(self._spread(self._regression.fit(True, controls).innovations) - self.spread, 0)

    @cached_property
    def misfit(self) -> float:
        return self.misfit_with(controls=False)
