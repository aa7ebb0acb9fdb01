"""The control function: estimate the noise, and take it out of the labels."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.correction import Corrector
from confoundry.imitation.innovations import NEIGHBOURS, state_innovations, without_outliers
from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.methods import ControlFunction
from confoundry.imitation.problem import Problem
from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks

RIDGE = 1e-4
WARM_UP_EFFORT = 0.3


def estimate(trainer: Trainer, k: int) -> Networks:
    options = trainer.options
    assert isinstance(options, ControlFunction)
    networks = clean_and_clone(trainer, k, options.window(k), state_innovations(trainer))
    return corrected(trainer.problem, networks, k) if options.correct else networks


def corrected(problem: Problem, networks: Networks, k: int) -> Networks:
    return Corrector(problem, networks).cautious_two_stage(k)


def clean_and_clone(trainer: Trainer, k: int, history: int, innovations: Tensor) -> Networks:
    """Memoryless at first: given the history at once, the policy learns to copy the noise."""
    innovations = without_outliers(trainer.problem, innovations)
    policy = trainer.policy_networks(1)
    if history > 1:
        _train(trainer, policy, k, innovations, WARM_UP_EFFORT)
        policy = trainer.with_history(policy, history)
    _train(trainer, policy, k, innovations, effort=1.0)
    return policy


def _train(trainer: Trainer, policy: Networks, k: int, innovations: Tensor, effort: float) -> None:
    problem = trainer.problem
    history, reach = problem.history_of(policy), min(k - 1, NEIGHBOURS)
    neighbours = np.r_[-reach:0, 1 : reach + 1]
    residuals = torch.zeros_like(problem.actions)

    def batch(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """The policy's inputs, and the labels less the noise that the controls reveal."""
        near = np.unique((rows[:, None] + np.append(neighbours, 0)).clip(0, len(residuals) - 1))
        residuals[near] = problem.actions[near] - problem.outputs(policy, near)
        controls = problem.lagged(innovations, rows, np.arange(reach + 1))
        if reach:
            controls = torch.cat([controls, problem.lagged(residuals, rows, neighbours)], dim=1)
        # Removing only what the instrument cannot predict keeps the labels' moments intact.
        valid = problem.log.time[rows] >= k
        earlier = problem.inputs(rows - k * valid, history) * problem.tensor(valid[:, None])
        earlier = with_intercept(earlier)
        controls = controls - earlier @ ridge_regression(earlier, controls, RIDGE)
        noise = controls @ ridge_regression(controls, residuals[rows], RIDGE)
        return problem.inputs(rows, history), problem.actions[rows] - noise

    def loss(inputs: Tensor, labels: Tensor) -> Tensor:
        return squared_error(policy(inputs), labels)

    training, validation = problem.split()
    trainer.train([policy], training, batch, loss, lambda: loss(*batch(validation)), effort=effort)
