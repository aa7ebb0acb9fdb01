"""Four rooms, from appendix B.3 of "On Covariate Shift of Latent Confounders in Imitation and
Reinforcement Learning". The paper does not state its distributions; these are ours."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from confoundry.envs import grid
from confoundry.envs.batched import BatchedEnvironment, BatchedWorld

SIZE = 15
MIDDLE = SIZE // 2
STEP_LIMIT = 100
CORNER = 3
"""The start and the goal lie in squares of this side, in opposite corners."""
DOOR_PROBABILITIES = np.arange(MIDDLE, 0, -1) / np.arange(MIDDLE + 1).sum()
"""Of a door lying 1, 2, ... 7 cells from the centre, online."""
OBSERVATION_SIZE = 18


class Rooms(BatchedEnvironment):
    """Walk through two doors of a 15x15 grid to the goal (+1), avoiding the mine (-1).

    The observation is the position, then the context: the offsets to the goal, the mine and the
    four doors, and which neighbouring cells are walls or the mine.
    """

    demonstration_options: ClassVar[frozenset[str]] = frozenset({"beta"})

    beta: float = Field(0.0, ge=0, le=1)
    """How far the expert's doors move from the centre to the outer wall. Nothing else shifts."""
    door_shift: float = Field(0.0, ge=0, le=1)
    """The same, for the environment in which the agent acts."""

    def make_vector(self, count: int) -> RoomsWorld:
        return RoomsWorld(self, count)

    def for_demonstrations(self) -> Rooms:
        return self.model_copy(update={"door_shift": self.beta})

    def context_indices(self) -> list[int]:
        return list(range(2, OBSERVATION_SIZE))


class RoomsWorld(BatchedWorld):
    """Maps have a border of wall, so a cell's index is its coordinate plus 1."""

    def __init__(self, options: Rooms, count: int) -> None:
        super().__init__(count, OBSERVATION_SIZE, len(grid.MOVES), STEP_LIMIT)
        self.door_probabilities = grid.toward_reverse(DOOR_PROBABILITIES, options.door_shift)
        self.position, self.goal, self.mine = np.zeros((3, count, 2), int)
        self.doors = np.zeros((count, 4), int)
        """The rows of the two doors in the upright wall, then the columns of the other two."""
        self.walls = np.ones((count, SIZE + 2, SIZE + 2), bool)
        self.distances = np.zeros(self.walls.shape)
        self.unplanned = np.ones(count, bool)

    def begin(self, copies: np.ndarray) -> None:
        rng, count = self.np_random, len(copies)
        self.position[copies] = rng.integers(CORNER, size=(count, 2))
        self.goal[copies] = SIZE - 1 - rng.integers(CORNER, size=(count, 2))
        # In one of the two rooms on the way, so the other always gives a route.
        room = (MIDDLE + 1) * np.eye(2, dtype=int)[rng.integers(2, size=count)]
        self.mine[copies] = room + rng.integers(MIDDLE, size=(count, 2))
        reach = 1 + rng.choice(MIDDLE, (count, 4), p=self.door_probabilities)
        self.doors[copies] = MIDDLE + reach * [-1, 1, -1, 1]
        doors = self.doors[copies]
        self.walls[copies, 1:-1, 1:-1] = False
        self.walls[copies, MIDDLE + 1] = self.walls[copies, :, MIDDLE + 1] = True
        self.walls[copies[:, None], doors[:, :2] + 1, MIDDLE + 1] = False
        self.walls[copies[:, None], MIDDLE + 1, doors[:, 2:] + 1] = False
        self.unplanned[copies] = True

    def _around(self, maps: np.ndarray) -> np.ndarray:
        """(copies, 4) each map's value where each move would lead."""
        rows, columns = np.moveaxis(self.position[:, None] + grid.MOVES + 1, -1, 0)
        return maps[np.arange(self.num_envs)[:, None], rows, columns]

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        blocked = self._around(self.walls)[np.arange(self.num_envs), actions]
        self.position += grid.MOVES[actions] * ~blocked[:, None]
        at_goal, at_mine = ((self.position == cell).all(axis=1) for cell in (self.goal, self.mine))
        return at_goal.astype(float) - at_mine, at_goal | at_mine

    def observe(self) -> np.ndarray:
        to_mine = self.mine - self.position
        parts = [
            self.position,
            self.goal - self.position,
            to_mine,
            self.doors - self.position.repeat(2, axis=1),
            self._around(self.walls),
            (to_mine[:, None] == grid.MOVES).all(axis=2),
        ]
        return np.hstack(parts, dtype=np.float32)

    def expert_actions(self) -> np.ndarray:
        """The first move of a shortest path that avoids the mine; ties go by the longer side."""
        if self.unplanned.any():
            self._plan(np.flatnonzero(self.unplanned))
            self.unplanned[:] = False
        progress = (self.goal - self.position) @ grid.MOVES.T
        return (self._around(self.distances) - progress / (4 * SIZE)).argmin(axis=1)

    def _plan(self, copies: np.ndarray) -> None:
        each = np.arange(len(copies))
        closed = self.walls[copies]
        closed[each, *(self.mine[copies].T + 1)] = True
        distances = np.full(closed.shape, np.inf)
        frontier = np.zeros_like(closed)
        frontier[each, *(self.goal[copies].T + 1)] = True
        distance = 0
        while frontier.any():
            distances[frontier] = distance
            closed |= frontier
            neighbours = [np.roll(frontier, move, axis=(1, 2)) for move in grid.MOVES]
            frontier = np.any(neighbours, axis=0) & ~closed
            distance += 1
        self.distances[copies] = distances

    def picture(self) -> np.ndarray:
        cells = np.where(self.walls[0, :, :, None], grid.WALL, grid.FLOOR)
        for cell, colour in ((self.goal, grid.GOAL), (self.mine, grid.MINE)):
            cells[tuple(cell[0] + 1)] = colour
        cells[tuple(self.position[0] + 1)] = grid.AGENT
        return cells
