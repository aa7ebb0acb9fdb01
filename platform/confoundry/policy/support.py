"""The region of observations that a policy's log covered."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Fresh data from the same process strays a little past the old extremes.
_RANGE_MARGIN, _DISTANCE_MARGIN = 0.1, 1.25
_FLOAT32_ROUNDING = 1e-7
_RIDGE = 1e-3
_MOST_JOINT_COLUMNS, _LEAST_ROWS_A_COLUMN = 512, 10
_CHUNK_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Support:
    """A box around the logged observations, and an ellipsoid for how they varied together.

    Attributes:
        low: (D,) each column's least logged value.
        high: (D,) each column's greatest logged value.
        mean: (D,) the ellipsoid's centre.
        whitening: (D, D), which maps the ellipsoid to the unit ball; (D, 0) if the log was too
            wide or too short to fit one.
    """

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, observations: np.ndarray) -> Self:
        """The support of (N, D) observations."""
        count, width = observations.shape
        low, high = observations.min(axis=0), observations.max(axis=0)
        mean, whitening = observations.mean(axis=0), np.zeros((width, 0))
        if 1 < width <= min(_MOST_JOINT_COLUMNS, count / _LEAST_ROWS_A_COLUMN):
            chunks = np.array_split(observations, -(-count // _CHUNK_ROWS))
            span = np.where(high > low, high - low, np.inf)
            moments = sum((part := (chunk - mean) / span).T @ part for chunk in chunks) / count
            ridge = np.where(high > low, _RIDGE * np.diag(moments), 1)
            root = np.linalg.cholesky(moments + np.diag(ridge))
            whitening = np.linalg.inv(root).T / span[:, None]
            radius = max(np.linalg.norm((c - mean) @ whitening, axis=1).max() for c in chunks)
            whitening /= _DISTANCE_MARGIN * radius or 1
        return cls(low, high, mean, np.ascontiguousarray(whitening))

    def bounds(self, margin: float = _RANGE_MARGIN) -> tuple[np.ndarray, np.ndarray]:
        """(D,) lower and upper limits, each `margin` times the logged range past the extreme."""
        slack = margin * (self.high - self.low) + _FLOAT32_ROUNDING * np.abs(self.high)
        return self.low - slack, self.high + slack

    def out_of_range(self, observations: np.ndarray) -> np.ndarray:
        """(B, D) which values of (B, D) observations lie outside the box."""
        low, high = self.bounds()
        return (observations < low) | (observations > high)

    def outside(self, observations: np.ndarray) -> np.ndarray:
        """(B,) which of (B, D) observations lie outside the box or the ellipsoid."""
        distances = np.linalg.norm((observations - self.mean) @ self.whitening, axis=1)
        return self.out_of_range(observations).any(axis=1) | (distances > 1)
