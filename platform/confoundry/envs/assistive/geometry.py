"""Operations on single 3-vectors, where NumPy's general ones cost more than the physics."""

import math

import numpy as np

UP = np.array([0.0, 0.0, 1.0])


def norm(vector: np.ndarray) -> float:
    """The length of one vector."""
    return math.sqrt(vector @ vector)


def unit(vector: np.ndarray) -> np.ndarray:
    """The direction; 0 for a zero vector."""
    return vector / max(norm(vector), 1e-12)


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cross product of two (3,) vectors."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def across(vector: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """The part of `vector` that is square to the unit vector `axis`."""
    return vector - (vector @ axis) * axis


def capped(vector: np.ndarray, length: float) -> np.ndarray:
    """`vector`, shortened to `length` if it is longer."""
    return vector * (length / max(norm(vector), length))


def ramp(value: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end`, and linear between."""
    return min(max((value - start) / (end - start), 0.0), 1.0)


def ring(count: int, radius: float, height: float, phase: float = 0.0) -> np.ndarray:
    """(count, 3) points spread evenly round the z axis."""
    angles = phase + np.arange(count) * 2 * np.pi / count
    return np.stack([radius * np.cos(angles), radius * np.sin(angles), np.full(count, height)], 1)
