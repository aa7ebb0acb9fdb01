"""Reading the noise off a machine that is sampled quickly.

Such a machine is so predictable that even a faint noise stands out, as a jolt that many observation
entries share.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.innovations import without_outliers
from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.problem import Problem, chunks
from confoundry.imitation.training import Trainer, squared_error

LEAST_SHARING = 3.0
"""A surprise is shared if it holds as much variance as this many entries."""
PERSISTENCE_LAG, PERSISTENT = 3, 0.15
"""Surprises with this autocorrelation at this lag come from a slow context: impacts are brief."""
CLEAR_ECHO = -0.25
"""A draw that leaves a moving average is felt again, reversed: an autocorrelation of -1/2."""


@dataclass(frozen=True)
class Jolts:
    problem: Problem
    fresh: Tensor
    """(N, F) each step's shared surprises, standardised."""
    telling: Tensor
    """(D,) whether an entry's changes tell of a hidden context."""

    @classmethod
    def find(cls, trainer: Trainer) -> Jolts | None:
        nothing = torch.zeros_like(trainer.problem.states[0], dtype=torch.bool)
        surprises = _one_step_surprises(trainer, known=nothing)
        products = surprises[PERSISTENCE_LAG:] * surprises[:-PERSISTENCE_LAG]
        telling = products.mean(0) > PERSISTENT * surprises.square().mean(0)
        if telling.any():
            # Or else the model would take the context's part in the last action for noise.
            surprises = _one_step_surprises(trainer, known=telling)
        fresh = _shared_parts(without_outliers(trainer.problem, surprises))
        return cls(trainer.problem, fresh, telling) if fresh.shape[1] else None

    def noise(self, persistence: float) -> Tensor:
        """(N, F) e_t = fresh_t + persistence e_{t-1}, from 0 in each episode."""
        from scipy.signal import lfilter  # Slow to import, and most fits never come here.

        sums = lfilter([1], [1, -persistence], self.fresh.cpu().numpy(), axis=0)
        time = self.problem.log.time
        before_episode = np.pad(sums, ((1, 0), (0, 0)))[np.arange(len(time)) - time]
        own = sums - persistence ** (time[:, None] + 1.0) * before_episode
        return self.problem.tensor(own.astype(np.float32))


def echo(problem: Problem) -> int | None:
    """The lag at which a jolt is undone, if there is a sharp one: the noise's horizon."""
    # A network would foresee the echo of a white noise, and hide it. A line does not.
    surprises = _beyond_a_line(problem, lambda rows: problem.states[rows - 1])
    shared = _shared_parts(without_outliers(problem, surprises))
    if not shared.shape[1]:
        return None
    values = Autocorrelation.of(problem, shared).values
    lag = int(values.argmin())
    others = np.abs(np.delete(values, [0, lag]))
    return lag if values[lag] < min(CLEAR_ECHO, -2 * others.max(initial=0)) else None


def _one_step_surprises(trainer: Trainer, known: Tensor) -> Tensor:
    """What the last state and action, and the `known` entries' changes, leave of each change.

    Unlike the innovations, these use no older step, so a slow context stays in them.
    """
    problem = trainer.problem

    def causes(rows: np.ndarray) -> Tensor:
        before = problem.states[rows - 1], problem.actions[rows - 1]
        return torch.cat([*before, _changes(problem, rows) * known], dim=1)

    # The line goes first, so that the network tries as hard on an entry that is nearly linear.
    surprises = _beyond_a_line(problem, causes) * ~known
    surprises /= surprises.std(0) + 1e-3
    model = trainer.networks(causes(problem.rows(1)[:1]).shape[1], len(known))
    trainer.train_validated(
        model,
        lambda rows: (causes(rows), surprises[rows]),
        lambda inputs, targets: squared_error(model(inputs), targets),
        lag=1,
        effort=0.6,
    )
    with torch.no_grad():
        for rows in chunks(problem.rows(1)):
            surprises[rows] -= model(causes(rows))[0]
    return surprises * ~known


def _beyond_a_line(problem: Problem, causes: Callable[[np.ndarray], Tensor]) -> Tensor:
    """(N, D) each change less its linear forecast; 0 on an episode's first step."""
    sample = problem.sample(problem.rows(1))
    slopes = ridge_regression(with_intercept(causes(sample)), _changes(problem, sample), 1e-6)
    left = torch.zeros_like(problem.states)
    for rows in chunks(problem.rows(1)):
        left[rows] = _changes(problem, rows) - with_intercept(causes(rows)) @ slopes
    return left


def _changes(problem: Problem, rows: np.ndarray) -> Tensor:
    return problem.inputs(rows, 2).chunk(2, dim=1)[1]


def _shared_parts(surprises: Tensor) -> Tensor:
    standardised = surprises / (surprises.std(0) + 1e-6)
    variances, directions = torch.linalg.eigh(standardised.T @ standardised / len(surprises))
    shared = variances >= LEAST_SHARING
    return standardised @ (directions[:, shared] / variances[shared].sqrt())
