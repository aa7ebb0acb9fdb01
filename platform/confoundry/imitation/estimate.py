"""What a prediction-error regression gives: a rule, how sure it is, and how well it predicts."""

from dataclasses import dataclass

import torch
from torch import Tensor

FOLDS = 20


@dataclass(frozen=True)
class Estimate:
    """A fitted rule, for A actions, F features and N rows.

    Attributes:
        weights: (F, A).
        rivals: (R, F, A) other rules that explain the log as well.
        biases: (2, F, A) how far a longer filter, and weak instruments, may move the weights.
        influence: (FOLDS, F, A) how each fold of the rows moves the weights.
        shrinkage: (A, F, F) how each feature's prior moves each direction's weights.
        to_actions: (A, A) from directions to actions.
        losses: (FOLDS,) each fold's negative log-likelihood a row, when it is held out.
        innovations: (N, A) in the actions' own coordinates.
        persistence: the noise's mean first autoregressive coefficient.
        order: of its longest filter.
    """

    weights: Tensor
    rivals: Tensor
    biases: Tensor
    influence: Tensor
    shrinkage: Tensor
    to_actions: Tensor
    losses: Tensor
    innovations: Tensor
    persistence: float
    order: int

    def squared_errors(self, contrasts: Tensor) -> Tensor:
        """(3, C, A) of (C, F) contrasts of the weights: from sampling, the prior and the biases."""
        sampling = (contrasts @ self.influence).square().sum(0) * (FOLDS - 1) / FOLDS
        prior = (contrasts @ self.shrinkage).square().sum(2).T @ self.to_actions.square()
        return torch.stack([sampling, prior, (contrasts @ self.biases).square().sum(0)])

    def gain_over(self, other: Estimate) -> tuple[float, float]:
        """The held-out nats a step by which this is better, and their t-statistic."""
        gains = other.losses - self.losses
        return float(gains.mean()), float(gains.mean() / (gains.std() / FOLDS**0.5 + 1e-12))
