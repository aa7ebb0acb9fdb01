"""A policy that is blind to the noise's trace in the state.

On a robot, many observation entries move together, so a faint trace of the noise can be read from
them almost exactly. Cloning does so, and no moment can object: the noise is unpredictable either
way. This rests on a prior instead: the expert does not amplify what is faint and unpredictable.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.innovations import without_outliers
from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.problem import CHUNK_ROWS
from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks

RIDGE = 1e-4
NOISY_SHARE = 0.25
"""A direction of the actions counts as noisy from this share of the noisiest one's variance."""
FAINT = 0.02
"""The most of a typical observation entry's variance that a faint trace makes up."""
MIN_ENTRIES = 8
"""With fewer, ignoring one direction of the state loses too much of it."""
MOST_LEFT_BY_CLONING, LEAST_TRACED, MOST_PREDICTABLE = 1 / 3, 1 / 3, 0.15
"""Shares of the blind policy's residual, in the noisy directions."""
TRACE_JITTER, PLAIN_JITTER = 2.0, 0.1
"""In deviations of the trace, and of each entry. The second covers errors in the trace."""


@dataclass(frozen=True)
class Trace:
    """The part of each step's fresh noise that the state's surprise gives away."""

    noise: Tensor
    """(B, actions)"""
    in_actions: Tensor
    """(actions, rank) orthonormal directions."""
    in_states: Tensor
    """(rank, entries) how far one deviation of each direction's noise moves the state."""


class Blinding:
    def __init__(self, trainer: Trainer, k: int, innovations: Tensor) -> None:
        self.trainer, self.problem, self.k = trainer, trainer.problem, k
        self.innovations = without_outliers(self.problem, innovations)
        self.memoryless = trainer.policy_networks(1)
        # Those of a moving average. Estimates would reward copying the noise, which lowers them.
        self.persistence, self.total_to_fresh = 1 - 1 / k, max(1, k / 2)
        self.trace = self._trace(self.problem.sample(self.problem.rows(1), CHUNK_ROWS))

    @property
    def is_faint(self) -> bool:
        return bool((self.trace.in_states.square().sum(0) * self.total_to_fresh).median() <= FAINT)

    def fit(self, cloned: Networks, history: int) -> Networks | None:
        """None unless `cloned` has copied the noise from the trace."""
        self._train_memoryless()
        if not self._was_copied(cloned):
            return None
        return self.memoryless if history == 1 else self._with_history(history)

    def _was_copied(self, cloned: Networks) -> bool:
        """What we leave must be the noise, and not a part of the expert that we have lost."""
        problem, noisy = self.problem, self.trace.in_actions
        ours, theirs = (problem.residuals(one) @ noisy for one in (self.memoryless, cloned))
        left = float(ours.var(0).mean())
        return (
            float(theirs.var(0).mean()) < MOST_LEFT_BY_CLONING * left
            and float((self.trace.noise @ noisy).var(0).mean()) * self.total_to_fresh
            > LEAST_TRACED * left
            and MomentTest(problem, self.k)(ours).effect < MOST_PREDICTABLE * left
        )

    def _trace(self, rows: np.ndarray) -> Trace:
        problem = self.problem
        now, before = (
            problem.actions[r] - problem.outputs(self.memoryless, r) for r in (rows, rows - 1)
        )
        surprises = self.innovations[rows]
        fresh = now - self.persistence * before
        noise = surprises @ ridge_regression(with_intercept(surprises), fresh, RIDGE)[:-1]
        variances, directions = torch.linalg.eigh(noise.T @ noise / len(rows))
        noisy = variances >= NOISY_SHARE * variances[-1].clamp(min=0)
        unit = noise @ directions[:, noisy] / (variances[noisy] + 1e-12).sqrt()
        causes = torch.cat([unit, problem.states[rows - 1], problem.actions[rows - 1]], dim=1)
        moves = ridge_regression(with_intercept(causes), problem.states[rows], RIDGE)
        return Trace(noise, directions[:, noisy], moves[: unit.shape[1]])

    def _jittered(self, states: Tensor) -> Tensor:
        def normal(width: int) -> Tensor:
            return torch.randn(len(states), width, generator=self.problem.generator).to(states)

        moves = self.trace.in_states
        along_trace = normal(len(moves)) @ moves
        return states + TRACE_JITTER * along_trace + PLAIN_JITTER * normal(states.shape[1])

    def _train_memoryless(self) -> None:
        """Generalised least squares in the noisy directions, and plain ones in the others."""
        problem, policy = self.problem, self.memoryless

        def batch(rows: np.ndarray) -> list[Tensor]:
            self.trace = self._trace(rows)
            pairs = np.c_[rows, rows - 1]
            states = self._jittered(problem.states[pairs.ravel()]).unflatten(0, pairs.shape)
            return [states, problem.actions[pairs], self.trace.noise]

        def loss(states: Tensor, actions: Tensor, noise: Tensor) -> Tensor:
            now, before = (actions - policy(states.flatten(0, 1)).view_as(actions)).unbind(1)
            noisy = self.trace.in_actions
            fresh = (now - self.persistence * before - noise) @ noisy
            return (now - now @ noisy @ noisy.T + fresh @ noisy.T).square().mean()

        self.trainer.train([policy], problem.rows(1), batch, loss)

    def _with_history(self, history: int) -> Networks:
        """A history would reveal the noise anew, so it learns only from the clean directions."""
        problem = self.problem
        noisy = self.trace.in_actions
        labels = problem.actions - problem.residuals(self.memoryless) @ noisy @ noisy.T
        policy = self.trainer.with_history(self.memoryless, history)
        return self.trainer.train_validated(
            policy,
            lambda rows: (problem.inputs(rows, history), labels[rows]),
            lambda inputs, targets: squared_error(policy(inputs), targets),
        )
