"""Behavioural cloning, with or without a history."""

import torch
from torch import Tensor

from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks


def estimate(trainer: Trainer, k: int) -> Networks:
    return clone(trainer, trainer.options.window(k))


def clone(trainer: Trainer, history: int = 1, labels: Tensor | None = None) -> Networks:
    """Regress `labels`, by default the logged actions, on the last `history` observations."""
    problem = trainer.problem
    policy = trainer.policy_networks(history)
    targets = problem.actions if labels is None else labels

    def loss(inputs: Tensor, actions: Tensor) -> Tensor:
        if problem.log.discrete:
            return torch.nn.functional.cross_entropy(policy(inputs)[0], actions)
        return squared_error(policy(inputs), actions)

    return trainer.train_validated(
        policy, lambda rows: (problem.inputs(rows, history), targets[rows]), loss
    )
