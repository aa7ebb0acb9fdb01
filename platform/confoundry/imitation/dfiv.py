"""DFIV, from "Learning Deep Features in Instrumental Variable Regression"."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.methods import Dfiv
from confoundry.imitation.problem import chunks
from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks


def estimate(trainer: Trainer, k: int) -> Networks:
    problem, options = trainer.problem, trainer.options
    assert isinstance(options, Dfiv)
    history, rows = options.window(k), problem.rows(k)
    policy = trainer.policy_networks(history)
    instrument = trainer.networks(problem.instruments(rows[:1], k).shape[1], 1)

    def batch(some: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        return problem.inputs(some, history), problem.instruments(some, k), problem.actions[some]

    def stage(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The ridge weights, the fitted values and the penalised loss."""
        weights = ridge_regression(features, targets, options.ridge)
        fitted = features @ weights
        penalty = options.ridge * weights.square().sum() / targets.shape[1]
        return weights, fitted, squared_error(fitted, targets) + penalty

    def two_stages(inputs: Tensor, instruments: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        psi, phi = policy.features(inputs)[0], with_intercept(instrument.features(instruments)[0])
        first_loss = stage(phi, psi.detach())[2]
        weights, _, second_loss = stage(with_intercept(stage(phi.detach(), psi)[1]), actions)
        return weights, first_loss + second_loss

    trainer.train([policy, instrument], rows, batch, lambda *tensors: two_stages(*tensors)[1])
    with torch.no_grad():
        head = two_stages(*batch(chunks(problem.rng.permutation(rows))[0]))[0]
        weight, bias = policy.layer(-1)
        weight.copy_(head[:-1])
        bias.copy_(head[-1])
    return policy
