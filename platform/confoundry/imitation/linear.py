"""Least squares from second moments, which add up over chunks of a large log."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.problem import chunks


def with_intercept(features: Tensor) -> Tensor:
    """(B, F) -> (B, F + 1), with a last column of ones."""
    return torch.nn.functional.pad(features, (0, 1), value=1.0)


def second_moments(rows: np.ndarray, columns: Callable[[np.ndarray], Tensor]) -> Tensor:
    """The mean of c c' over `rows`, in float64."""
    parts = (columns(some).double() for some in chunks(rows))
    return reduce(torch.add, (part.T @ part for part in parts)) / len(rows)


def solve(gram: Tensor, cross: Tensor, ridge: float | Tensor) -> Tensor:
    """(F, T) ridge weights, from (F, F) second moments and (F, T) ones with the targets."""
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    return torch.linalg.solve(gram + ridge * identity, cross)


def whitening(gram: Tensor, ridge: float) -> Tensor:
    """L such that features @ L are orthonormal, the largest direction first; faint ones shrink."""
    variances, directions = torch.linalg.eigh(gram)
    return (directions / (variances.clamp(min=0) + ridge).sqrt()).flip(1)


def ridge_regression(features: Tensor, targets: Tensor, ridge: float) -> Tensor:
    """(F, T) weights, from (B, F) features to (B, T) targets."""
    gram, cross = (features.T @ other / len(features) for other in (features, targets))
    return solve(gram.double(), cross.double(), ridge).to(features.dtype)
