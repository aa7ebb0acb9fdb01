"""Standardising a stream of values."""

import torch
from torch import Tensor, nn

LIMIT = 10.0
"""Standardised values are clipped to this many deviations."""


class RunningMoments(nn.Module):
    """The mean and deviation of each column of all rows seen, in float64."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name, shape in {"count": (), "mean": (size,), "variance": (size,)}.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    def update(self, rows: Tensor) -> None:
        variance, mean = torch.var_mean(rows.double(), dim=0, correction=0)
        self.count += len(rows)
        share, shift = len(rows) / self.count, mean - self.mean
        self.mean += share * shift
        self.variance += share * (variance - self.variance + (1 - share) * shift**2)

    @property
    def scale(self) -> Tensor:
        """The deviation, or 1 for a column that has varied by no more than rounding."""
        deviation = self.variance.sqrt()
        return torch.where(deviation > 1e-12 * self.mean.abs(), deviation, 1.0)

    def forward(self, rows: Tensor) -> Tensor:
        if not self.count:
            return rows.float()
        return ((rows - self.mean) / self.scale).clamp(-LIMIT, LIMIT).float()

    def restore(self, standardised: Tensor) -> Tensor:
        """Back in the stream's own units: 0 until something has been seen."""
        return standardised * self.variance.sqrt() + self.mean
