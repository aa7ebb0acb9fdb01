import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from confoundry import evaluate, get_environment, record_demonstrations
from confoundry.envs.rollout import expert_actor, random_actor, roll_out

EXPERTS_GOALS = np.array([0.5, 0.3, 0.1, 0.06, 0.04])


def shares(rows):
    return np.array([np.mean(rows == row) for row in range(-2, 3)])


@pytest.mark.filterwarnings("ignore:.*(infinity|spec)")
@pytest.mark.parametrize("name", ["lane", "rooms", "three-state"])
def test_one_copy_of_a_batched_world_is_a_gymnasium_environment(name):
    check_env(get_environment(name).make("rgb_array"))


@pytest.mark.parametrize("beta", [0.0, 0.25, 1.0])
def test_beta_shifts_the_online_goals_and_never_the_experts(beta):
    lane = get_environment("lane", beta=beta, slip=0.0)
    online = lane.make_vector(4000).reset(seed=0)[0][:, 2]
    expected = (1 - beta) * EXPERTS_GOALS + beta * EXPERTS_GOALS[::-1]
    np.testing.assert_allclose(shares(online), expected, atol=0.03)
    log = record_demonstrations(lane, 2000)
    assert log.observations.shape[1] == 2
    np.testing.assert_allclose(shares(log.final_observations[:, 0]), EXPERTS_GOALS, atol=0.03)


def test_the_expert_takes_the_shortest_way_and_only_the_goal_row_pays():
    lane = get_environment("lane", slip=0.0)
    played = roll_out(lane, expert_actor(lane), 50, 0)
    np.testing.assert_array_equal(played.lengths, 16 + np.abs(played.final_observations[:, 2]))
    assert played.successes.all() and played.terminated.all()
    straight = roll_out(lane, lambda envs, seed: lambda o: np.zeros(len(o), int), 50, 0)
    paid = straight.sum_by_episode(straight.rewards)
    np.testing.assert_array_equal(paid, straight.final_observations[:, 2] == 0)


def test_a_random_walk_runs_out_of_time_and_the_expert_rarely_does():
    lane = get_environment("lane")
    played = roll_out(lane, random_actor, 200, 0)
    assert set(played.lengths) == {28} and not played.terminated.any()
    assert evaluate(expert_actor(lane), lane, 500)["success"] > 0.97
