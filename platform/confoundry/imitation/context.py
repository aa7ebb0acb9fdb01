"""Adding a slow hidden context to a memoryless policy.

The residual is noise plus the context's effect. Given the history up to t, the noise at t+k has
mean zero and the context has hardly moved, so r_{t+k} is a label for the context alone.
"""

import numpy as np
import torch

from confoundry.imitation.linear import second_moments, solve, with_intercept
from confoundry.imitation.training import Trainer
from confoundry.policy.network import Networks

MAX_FADING = 2.0
"""The most by which the context may be taken to fade in k steps."""


def add_context(trainer: Trainer, memoryless: Networks, k: int, history: int) -> Networks:
    problem = trainer.problem
    residuals, rows = problem.residuals(memoryless), problem.rows(k)
    networks = trainer.with_history(memoryless, history)
    size = networks.sizes[0] + 1

    def inputs(some: np.ndarray) -> torch.Tensor:
        return with_intercept(problem.inputs(some, history))

    gram = second_moments(rows, lambda r: torch.cat([inputs(r - k), residuals[r]], dim=1))
    forecast = solve(gram[:size, :size], gram[:size, size:], 1e-3).float()
    # Scale the forecast up to the present, with its own value k steps ago as the instrument.
    some = problem.sample(rows)
    now, before = inputs(some) @ forecast, inputs(some - k) @ forecast
    scale = (before * residuals[some]).sum() / (before * now).sum().clamp(min=1e-9)
    forecast *= scale.clamp(0, MAX_FADING)
    assert networks.shortcut is not None
    with torch.no_grad():
        networks.shortcut.add_(forecast[:-1])
        networks.layer(-1)[1].add_(forecast[-1])
    return networks
