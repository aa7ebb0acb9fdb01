"""Least squares from second moments, which add up over chunks of a large log."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.problem import chunks


def with_intercept(features: Tensor) -> Tensor:
    return torch.nn.functional.pad(features, (0, 1), value=1.0)


def second_moments(rows: np.ndarray, columns: Callable[[np.ndarray], Tensor]) -> Tensor:
    """The mean of c c' over `rows`, in float64."""
    parts = (columns(some).double() for some in chunks(rows))
    return torch.stack([part.T @ part for part in parts]).sum(0) / len(rows)


def solve(gram: Tensor, cross: Tensor, ridge: float | Tensor) -> Tensor:
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    return torch.linalg.solve(gram + ridge * identity, cross)


def ridge_regression(features: Tensor, targets: Tensor, ridge: float) -> Tensor:
    count = len(features)
    return solve(features.T @ features / count, features.T @ targets / count, ridge)
