import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from confoundry import get_environment
from confoundry.envs.rollout import expert_actor, random_actor, roll_out


def world(environment, count):
    envs = environment.make_vector(count)
    envs.reset(seed=0)
    return envs


def test_the_expert_is_as_quick_as_scipys_shortest_path_around_the_mine():
    rooms = get_environment("rooms")
    start, played = world(rooms, 30), roll_out(rooms, expert_actor(rooms), 30, 0)
    assert played.successes.all()
    for copy, length in enumerate(played.lengths):
        free = ~start.walls[copy, 1:-1, 1:-1]
        free[tuple(start.mine[copy])] = False
        cells = np.argwhere(free)
        adjacent = np.abs(cells[:, None] - cells).sum(axis=2) == 1
        first, last = (
            (cells == x[copy]).all(axis=1).argmax() for x in (start.position, start.goal)
        )
        assert length == shortest_path(adjacent, unweighted=True, indices=first)[last]


def test_walls_block_and_the_mine_ends_an_episode_with_minus_one():
    played = roll_out(get_environment("rooms"), random_actor, 256, 0)
    rows, columns, *_ = played.observations.T
    doors = played.observations[:, 6:10]
    assert 0 <= min(rows.min(), columns.min()) <= max(rows.max(), columns.max()) <= 14
    assert (doors[columns == 7, :2] == 0).any(axis=1).all()
    assert (doors[rows == 7, 2:] == 0).any(axis=1).all()
    on_mine = (played.final_observations[:, 4:6] == 0).all(axis=1)
    assert on_mine.any() and played.terminated[on_mine].all()
    np.testing.assert_array_equal(played.sum_by_episode(played.rewards) == -1, on_mine)


def test_beta_moves_only_the_experts_doors():
    plain, shifted = (get_environment("rooms", beta=beta) for beta in (0, 1))
    np.testing.assert_array_equal(world(plain, 50).observe(), world(shifted, 50).observe())
    before, after = (world(rooms.for_demonstrations(), 2000) for rooms in (plain, shifted))
    for name in ("position", "goal", "mine"):
        np.testing.assert_array_equal(getattr(before, name), getattr(after, name))
    reach = [np.abs(envs.doors - 7).mean() for envs in (before, after)]
    assert reach == pytest.approx([3, 5], abs=0.1)
