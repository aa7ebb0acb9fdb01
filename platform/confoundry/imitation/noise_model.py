"""A model of a policy's residual: what its own past, and the observation's innovations, predict.

    r_t = sum_j Phi_j r_{t-j} + G w_t + sum_j H_j G w_{t-j} + innovation_t

G w_t is the part of a step's fresh noise that the observation gives away. Its lags carry the noise
on, which leaves Phi free to follow the policy's own errors of approximation.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression
from confoundry.imitation.problem import Problem

ORDER, TRACE_LAGS = 5, 24
ROWS_PER_WEIGHT, NOISE_ROWS = 20, 20_000
RIDGE = 1e-3
FLOOR = 0.1
"""The share of the mean innovation variance that is added to each direction's."""
USUAL = 4.0
"""In robust deviations of w."""
HUBER = 2.0
"""Innovations past this mean square count linearly, as those at a robot's contacts."""


@dataclass(frozen=True)
class NoiseModel:
    """
    Attributes:
        innovations: (N, D) w, scaled.
        filter: (ORDER * A, A) Phi, from lag 1 up.
        trace: (N, A) G w, scaled.
        gains: (D + lags * A, A) G, then H.
        whitening: (A, A) gives the innovations a variance of about 1.
    """

    problem: Problem
    innovations: Tensor
    filter: Tensor
    trace: Tensor
    gains: Tensor
    whitening: Tensor

    @classmethod
    def start(cls, problem: Problem, innovations: Tensor, persistence: float, lags: int) -> Self:
        """A first-order autoregression, with nothing yet known of G, or of at most `lags` H."""
        actions = problem.actions.shape[1]
        identity = torch.eye(actions, device=problem.device)
        lags = min(lags, len(problem.log) // (ROWS_PER_WEIGHT * 4 * actions))
        gains = identity.new_zeros(innovations.shape[1] + lags * actions, actions)
        first = torch.nn.functional.pad(persistence * identity, (0, 0, 0, (ORDER - 1) * actions))
        return cls(problem, innovations, first, torch.zeros_like(problem.actions), gains, identity)

    def controls(self, rows: np.ndarray) -> Tensor:
        """(B, D + lags * A) w_t, and the trace's past."""
        lags = (len(self.gains) - self.innovations.shape[1]) // self.trace.shape[1]
        past = self.problem.lagged(self.trace, rows, np.arange(1, lags + 1))
        return torch.cat([self.innovations[rows], past], dim=1)

    def errors(self, residuals: Tensor, rows: np.ndarray) -> Tensor:
        """(B, A) the innovations of (N, A) residuals, at these rows."""
        past = self.problem.lagged(residuals, rows, np.arange(1, ORDER + 1))
        return residuals[rows] - past @ self.filter - self.controls(rows) @ self.gains

    def loss(self, errors: Tensor) -> Tensor:
        """(...,) a pseudo-Huber loss of (..., A) innovations: about their whitened mean square."""
        return 2 * HUBER * (self._excess(errors).sqrt() - 1)

    def _excess(self, errors: Tensor) -> Tensor:
        return 1 + (errors @ self.whitening).square().mean(-1) / HUBER

    def fitted(self, residuals: Tensor, rows: np.ndarray, with_filter: bool = True) -> Self:
        """One step of reweighted least squares on these rows of (N, A) residuals."""
        trace = self.innovations @ self.gains[: self.innovations.shape[1]]
        model = replace(self, trace=trace / (trace.std(0) + 1e-6))
        past = self.problem.lagged(residuals, rows, np.arange(1, ORDER + 1))
        controls, now, filter_ = model.controls(rows), residuals[rows], self.filter
        weights = self._excess(now - past @ filter_ - controls @ self.gains)[:, None] ** -0.25
        if with_filter:
            both = ridge_regression(torch.cat([past, controls], 1) * weights, now * weights, RIDGE)
            filter_, gains = both.tensor_split([len(filter_)])
        else:
            gains = ridge_regression(controls * weights, (now - past @ filter_) * weights, RIDGE)
        root = torch.linalg.cholesky(_floored_covariance(now - past @ filter_ - controls @ gains))
        return replace(model, filter=filter_, gains=gains, whitening=torch.linalg.inv(root).T)


def _floored_covariance(errors: Tensor) -> Tensor:
    covariance = errors.T @ errors / len(errors)
    floor = FLOOR * covariance.diagonal().mean() + 1e-8
    return covariance + floor * torch.eye(len(covariance)).to(covariance)


def negative_log_likelihood(errors: Tensor) -> Tensor:
    """Of (B, A) Gaussian innovations with their own covariance: nats a step, less a constant."""
    return torch.logdet(_floored_covariance(errors)) / 2


def prediction_error(problem: Problem, residuals: Tensor, innovations: Tensor) -> float:
    """The criterion: the held-out negative log-likelihood of (N, A) residuals, in nats a step.

    Copying the noise earns a policy almost nothing here, since the noise model predicts it anyway.
    """
    training, validation = problem.split()
    # A large w may be a contact or a jump of the noise, so the excess gets gains of its own.
    usual = innovations.clamp(-USUAL, USUAL)
    model = NoiseModel.start(problem, torch.cat([usual, innovations - usual], dim=1), 0, TRACE_LAGS)
    training = problem.sample(training, NOISE_ROWS)
    for _ in range(3):
        model = model.fitted(residuals, training)
    return float(negative_log_likelihood(model.errors(residuals, validation)))
