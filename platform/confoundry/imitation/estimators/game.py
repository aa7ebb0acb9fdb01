"""A policy against an adversary that looks for what the instrument says about its residual."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks

# Momentum makes the two players circle each other.
GAME_BETAS = (0.0, 0.9)


def play(
    trainer: Trainer, k: int, history: int, losses: Callable[[Tensor, Tensor], Tensor]
) -> Networks:
    """`losses(residual, witness)` sums both players' losses, each detached from the other."""
    problem = trainer.problem
    rows = problem.rows(k)
    policy = trainer.policy_networks(history)
    adversary = trainer.networks(problem.instruments(rows[:1], k).shape[1], policy.sizes[-1])
    trainer.train(
        [policy, adversary],
        rows,
        lambda r: (problem.inputs(r, history), problem.instruments(r, k), problem.actions[r]),
        lambda inputs, instruments, actions: losses(
            actions - policy(inputs), adversary(instruments)
        ),
        betas=GAME_BETAS,
    )
    return policy
