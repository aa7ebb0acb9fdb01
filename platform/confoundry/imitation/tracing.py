"""Cloning on labels from which the traced noise has been taken out.

One observation of a quickly sampled machine does not reveal the noise. A history does, and it
reveals the last action too; a policy that leans on either fails once it is in control.
"""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.jolts import Jolts
from confoundry.imitation.linear import ridge_regression
from confoundry.imitation.moments import NEGLIGIBLE
from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks

RIDGE = 1e-4
LEAST_NOISE = 0.1
"""The share of the policy's residual that the traced noise must make up."""


def trace_and_clone(trainer: Trainer, k: int, history: int) -> Networks | None:
    """Fit a_t = policy(s_t, the changes that tell of a context) + B e_t, where e_t is a fading sum
    of the jolts. None unless that noise reaches the actions."""
    problem, jolts = trainer.problem, Jolts.find(trainer)
    if jolts is None:
        return None
    # That of a moving average. A fitted one comes out low, as the policy absorbs the older noise.
    persistence = 1 - 1 / k
    noise = jolts.noise(persistence)
    shown = torch.cat([torch.ones_like(jolts.telling), jolts.telling.repeat(history - 1)])
    policy = trainer.policy_networks(history)
    with torch.no_grad():
        # With no input and no weight there is no gradient, so the saved policy needs no mask.
        policy.layer(0)[0].mul_(shown[:, None])

    def residuals(rows: np.ndarray) -> Tensor:
        return problem.actions[rows] - problem.outputs(policy, rows)

    def noise_on_actions(rows: np.ndarray) -> Tensor:
        """B comes from the fresh noise alone, which has not yet moved the machine."""
        unforeseen = residuals(rows) - persistence * residuals(rows - 1)
        return noise[rows] @ ridge_regression(jolts.fresh[rows], unforeseen, RIDGE)

    def batch(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return problem.inputs(rows, history) * shown, problem.actions[rows] - noise_on_actions(rows)

    rows = problem.rows(1)
    trainer.train([policy], rows, batch, lambda x, labels: squared_error(policy(x), labels))
    rows = problem.sample(rows)
    traced, left = (float(part(rows).var(0).mean()) for part in (noise_on_actions, residuals))
    return policy if traced > max(NEGLIGIBLE, LEAST_NOISE * left) else None
