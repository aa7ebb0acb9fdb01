"""Whether each row holds its own step's action, or that of a step before or after."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.problem import Problem
from confoundry.imitation.regression import Regression
from confoundry.imitation.rules import Rule, lagged_series

REACH, ORDER = 2, 4
MAX_ROWS, MAX_COLUMNS, ROWS_PER_TERM = 10_000, 100, 5
LEAST_EVIDENCE = 20.0
"""In log-likelihood."""
LEAST_MISFIT, SLACK = 0.01, 0.003
"""In nats a step."""


def action_shift(rule: Rule) -> int:
    """N if row t seems to hold the action of step t - N; 0 if nothing suggests that.

    Two signs must agree. The action in row t + N is the one that best predicts the change from t to
    t + 1. And a simple rule of the observation at t explains that action, but not the one in row t.
    The first alone is also what a precise operator shows, or a plant with a dead time.

    Args:
        rule: a memoryless one, for its features.
    """
    problem, log = rule.basis.problem, rule.basis.problem.log
    ahead = log.lengths[log.episode_of_row] - log.time
    rows = np.flatnonzero((log.time >= ORDER + REACH) & (ahead > REACH))
    terms = (ORDER + 1) * (len(rule.basis.prior) + problem.actions.shape[1])
    if len(rows) < ROWS_PER_TERM * terms or problem.states.shape[1] > MAX_COLUMNS:
        return 0
    rows = problem.sample(rows, MAX_ROWS)
    shift = _acting_row(problem, rows)
    if shift == 0:
        return 0
    as_logged, with_shared_noise = _misfits(rule, rows, 0)
    if as_logged < max(LEAST_MISFIT, LEAST_EVIDENCE / len(rows)):
        return 0
    shifted = _misfits(rule, rows, shift)[0]
    return shift if shifted < min(as_logged / 2, with_shared_noise + SLACK) else 0


def _acting_row(problem: Problem, rows: np.ndarray) -> int:
    """The offset of the row whose action the next observation can least do without."""
    states, shifts = problem.states.double(), range(-REACH, REACH + 1)

    def error(kept: list[int]) -> Tensor:
        actions = [problem.actions[rows + shift] for shift in kept]
        x = with_intercept(torch.cat([states[rows], states[rows - 1], *actions], dim=1))
        return _log_spread(states[rows + 1] - x @ ridge_regression(x, states[rows + 1], 1e-9), 1e-6)

    losses = [float(error([other for other in shifts if other != shift])) for shift in shifts]
    evidence = len(rows) * (max(losses) - float(error(list(shifts))))
    return shifts[int(np.argmax(losses))] if evidence > LEAST_EVIDENCE + states.shape[1] else 0


def _misfits(rule: Rule, rows: np.ndarray, shift: int) -> tuple[float, float]:
    """How far a memoryless rule and its noise fall short of any regression on the past.

    The second figure also lets the noise move the same step's observation.
    """
    basis, actions = rule.basis, rule.basis.problem.actions.roll(-shift, 0)
    lagged = lagged_series(basis, actions, rows, ORDER)
    now, rest = lagged.flatten(1).tensor_split([actions.shape[1]], dim=1)
    free = now - rest @ ridge_regression(rest, now, 1e-8)
    floor = 0.02 * float(free.var(0).mean()) + 1e-4
    chance = rest.shape[1] * now.shape[1] / len(rows) / 2
    regression = Regression(lagged, basis.prior, basis.linear)
    plain, controlled = (
        float(_log_spread(regression.fit(True, g).innovations, floor) - _log_spread(free, floor))
        for g in (False, True)
    )
    return max(plain - chance, 0), max(controlled - chance, 0)


def _log_spread(errors: Tensor, floor: float) -> Tensor:
    covariance = errors.T @ errors / len(errors)
    return torch.logdet(covariance + floor * torch.eye(len(covariance)).to(errors)) / 2
