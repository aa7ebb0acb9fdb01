"""What the grid worlds share."""

import numpy as np

RIGHT, LEFT, DOWN, UP = range(4)
MOVES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
"""Each action's change of (row, column)."""

FLOOR, WALL = (245, 245, 245), (70, 70, 70)
AGENT, GOAL, MINE = (40, 90, 220), (40, 170, 70), (220, 50, 50)


def toward_reverse(probabilities: np.ndarray, beta: float) -> np.ndarray:
    """The distribution at `beta` 0, its mirror image at 1, and their mixture between."""
    return (1 - beta) * probabilities + beta * probabilities[::-1]
