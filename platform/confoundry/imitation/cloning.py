"""Behavioural cloning: a baseline, and the source of the features that other fits use."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation import closed_loop
from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks


def clone(trainer: Trainer, history: int = 1) -> Networks:
    """Regress the logged actions on the last `history` observations."""
    problem = trainer.problem
    policy = trainer.policy_networks(history)

    def loss(inputs: Tensor, actions: Tensor) -> Tensor:
        if problem.log.discrete:
            return torch.nn.functional.cross_entropy(policy(inputs)[0], actions)
        return squared_error(policy(inputs), actions)

    return trainer.train_validated(
        policy, lambda rows: (problem.inputs(rows, history), problem.actions[rows]), loss
    )


def robust_clone(trainer: Trainer) -> Networks:
    """A clone of the current observation's continuous actions, with the aids of `closed_loop`."""
    problem, log, policy = trainer.problem, trainer.problem.log, trainer.policy_networks(1)
    scales = closed_loop.input_scales(log.observations, log.actions, log.time)
    scales = problem.tensor(scales / problem.state_scaler.scale).float()
    inputs, actions = problem.states / scales, problem.actions
    corrections = closed_loop.Corrections(inputs.cpu().numpy(), actions.cpu().numpy(), log.time)

    def batch(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        jittered = closed_loop.jittered(inputs[rows], problem.generator)
        return corrections(jittered, actions[rows], problem.generator)

    trainer.train_validated(policy, batch, lambda x, y: closed_loop.cloning_loss(policy(x), y))
    for weights in (policy.layer(0)[0], policy.shortcut):
        if weights is not None:
            weights.data /= scales[:, None]
    return policy
