"""Lane: the smallest world in which shifted demonstrations mislead and reweighting mends them."""

import numpy as np
from pydantic import Field

from confoundry.envs import grid
from confoundry.envs.batched import BatchedEnvironment, BatchedWorld

EDGE_ROW = 4
LAST_COLUMN = 16
STEP_LIMIT = 28
GOAL_ROWS = np.arange(-2, 3)
EXPERT_GOAL_PROBABILITIES = np.array([0.5, 0.3, 0.1, 0.06, 0.04])


class Lane(BatchedEnvironment):
    """Cross 16 columns in 28 steps; only arriving in the hidden goal row pays.

    The observation is (row, column, goal row), and the goal row is the context.
    """

    beta: float = Field(0.0, ge=0, le=1)
    """How far the online goal rows are mixed with the reverse of the expert's."""
    slip: float = Field(0.1, ge=0, le=1)
    """The chance that a move is replaced by a random one."""

    def make_vector(self, count: int) -> LaneWorld:
        return LaneWorld(self, count)

    def for_demonstrations(self) -> Lane:
        return self.model_copy(update={"beta": 0.0})

    def context_indices(self) -> list[int]:
        return [2]

    def context_likelihood(self, contexts: np.ndarray) -> np.ndarray:
        chances = grid.toward_reverse(EXPERT_GOAL_PROBABILITIES, self.beta)
        return chances[np.searchsorted(GOAL_ROWS, contexts[:, 0])]


class LaneWorld(BatchedWorld):
    """`count` copies of `Lane`, stepped as arrays."""

    def __init__(self, options: Lane, count: int) -> None:
        super().__init__(count, 3, len(grid.MOVES), STEP_LIMIT)
        self.slip = options.slip
        self.goal_probabilities = grid.toward_reverse(EXPERT_GOAL_PROBABILITIES, options.beta)
        self.position = np.zeros((count, 2), int)
        self.goal_row = np.zeros(count, int)

    def begin(self, copies: np.ndarray) -> None:
        self.position[copies] = 0
        chances = self.goal_probabilities
        self.goal_row[copies] = self.np_random.choice(GOAL_ROWS, len(copies), p=chances)

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slipped = self.np_random.random(self.num_envs) < self.slip
        moves = np.where(slipped, self.np_random.integers(4, size=self.num_envs), actions)
        corner = np.array([EDGE_ROW, LAST_COLUMN])
        self.position = np.clip(self.position + grid.MOVES[moves], -corner, corner)
        row, column = self.position.T
        arrived = column == LAST_COLUMN
        return (arrived & (row == self.goal_row)).astype(float), arrived

    def observe(self) -> np.ndarray:
        return np.column_stack([self.position, self.goal_row]).astype(np.float32)

    def expert_actions(self) -> np.ndarray:
        offset = self.goal_row - self.position[:, 0]
        return np.select([offset > 0, offset < 0], [grid.DOWN, grid.UP], grid.RIGHT)

    def picture(self) -> np.ndarray:
        cells = np.full((2 * EDGE_ROW + 1, 2 * LAST_COLUMN + 1, 3), grid.FLOOR)
        cells[self.goal_row[0] + EDGE_ROW, -1] = grid.GOAL
        cells[tuple(self.position[0] + [EDGE_ROW, LAST_COLUMN])] = grid.AGENT
        return cells
