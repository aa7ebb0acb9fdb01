"""Cloning for noisy labels: least squares, plus as much curvature as new rows bear out."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.cross_fitting import cross_fit
from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks

FOLDS = 4
RIDGE = 1e-6


def shrunken_clone(trainer: Trainer) -> Networks:
    """The mean of cross-fitted networks, whose departure from a line is scaled down to fit."""
    problem = trainer.problem
    rows, width = problem.sample(problem.rows()), problem.actions.shape[1]
    design = with_intercept(problem.states[rows])

    def off_line(values: Tensor) -> Tensor:
        return values - design @ ridge_regression(design, values, RIDGE)

    line = ridge_regression(with_intercept(problem.states), problem.actions, RIDGE)

    def inputs(some: np.ndarray) -> Tensor:
        return problem.states[some]

    def left(some: np.ndarray) -> Tensor:
        return problem.actions[some] - with_intercept(inputs(some)) @ line

    fitted = cross_fit(trainer, problem.rows(), inputs, left, width, squared_error, FOLDS, "policy")
    networks, curvature = fitted.networks, off_line(fitted(rows))
    trust = ((curvature * left(rows)).sum(0) / (curvature.square().sum(0) + 1e-12)).clamp(0, 1)
    line = line - trust * ridge_regression(design, problem.outputs(networks, rows), RIDGE)
    assert networks.shortcut is not None
    with torch.no_grad():
        networks.layer(-1)[0].mul_(trust)
        networks.layer(-1)[1].mul_(trust).add_(line[-1])
        networks.shortcut.mul_(trust).add_(line[:-1])
    return networks
