"""Behavioural cloning: a baseline, and the source of the features that other fits use."""

import torch
from torch import Tensor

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
