"""Which observations' past a policy may see.

A history can reveal a hidden context. It also reveals past actions, and so their noise, and a
policy that leans on those fails once it is in control. So each column's past has a price.
"""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression, whitening
from confoundry.imitation.problem import Problem
from confoundry.imitation.rules import Rule
from confoundry.imitation.training import Trainer, squared_error

PRICE = 0.02
"""The nats a step by which a column's past must lower the prediction error."""
DRIFT = 0.01
"""A column drifts if a step changes it by less than this share of its deviation."""
MAX_ROWS = 20_000


def paying_columns(rule: Rule, history: int) -> Tensor:
    """(D,) whether each column's last changes would save their price: a score test."""
    basis, step = rule.basis, -(-len(rule.rows) // MAX_ROWS)
    problem, columns = basis.problem, basis.problem.states.shape[1]
    rows, errors = rule.rows[::step], rule.estimate.innovations[::step].float()
    covariance = errors.T @ errors / len(rows)
    errors = errors @ whitening(covariance, 0.1 * float(covariance.diagonal().mean()) + 1e-4)
    now, before = (
        torch.cat([basis(some).float(), problem.inputs(some, history)[:, columns:]], dim=1)
        for some in (rows, rows - 1)
    )
    features, changes = (now - rule.estimate.persistence * before).tensor_split(
        [len(basis.prior)], 1
    )
    changes = changes - features @ ridge_regression(features, changes, 1e-4)
    explained = [
        (own @ ridge_regression(own, errors, 1e-4)).square().mean(0).sum()
        for own in changes.unflatten(1, (-1, columns)).unbind(2)
    ]
    chance = 4 * (history - 1) * errors.shape[1] / len(rows)
    return (torch.stack(explained) - chance) / 2 > PRICE


def curved_history_gain(trainer: Trainer, rule: Rule, history: int) -> float:
    """The share of a rule's innovations that a network predicts from the window, held out."""
    problem = trainer.problem
    errors = torch.zeros_like(problem.actions)
    errors[rule.rows] = rule.estimate.innovations.float()
    errors /= errors[rule.rows].std() + 1e-3
    training, held = (
        problem.sample(np.intersect1d(rows, rule.rows), MAX_ROWS) for rows in problem.split()
    )

    def batch(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return problem.inputs(rows, history), errors[rows]

    probe = trainer.policy_networks(history)
    trainer.train(
        [probe], training, batch, lambda x, y: squared_error(probe(x), y), name="probe", effort=0.25
    )
    with torch.no_grad():
        inputs, left = batch(held)
        return 1 - float(squared_error(probe(inputs), left) / (left.square().mean() + 1e-3))


def drifting_columns(problem: Problem) -> Tensor:
    """(D,) those whose change says more than their level, as with a position or a meter."""
    changes, levels = problem.change_scaler, problem.state_scaler
    return problem.tensor((changes.scale < DRIFT * levels.scale) & (changes.limit > 0))


def used_inputs(columns: Tensor, history: int) -> Tensor:
    """Whether each input is the newest observation, or a change of one of these (D,) columns.

    It is (history * D,), or (D,) if there is no such column.
    """
    return torch.cat(
        [torch.ones_like(columns), columns.repeat((history - 1) * bool(columns.any()))]
    )
