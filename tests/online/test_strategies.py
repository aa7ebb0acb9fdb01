import gymnasium as gym
import numpy as np
import pytest

from confoundry import Environment, Task, evaluate, record_demonstrations
from confoundry.online.methods import PpoCts, PpoDemos
from confoundry.online.strategies import Matching, find_strategies


def walks(seed, hidden, visible):
    """Random walks that drift by `hidden`, and by `visible`, which their first step shows."""
    rng = np.random.default_rng(seed)
    paths = rng.normal(0, 0.05, (len(hidden), 30, 3)).cumsum(axis=1)
    paths[:, :, 0] += np.outer(hidden, np.linspace(0, 5, 30))
    paths[:, :, 1] += 5 * visible[:, None]
    return [path[: rng.integers(25, 31)] for path in paths]


@pytest.mark.parametrize("seed", range(5))
def test_only_a_hidden_fork_makes_a_strategy(seed):
    hidden, visible = np.random.default_rng(seed).random((2, 100)) < [[0.25], [0.5]]
    assert find_strategies(walks(seed, hidden, visible)).tolist() == hidden.tolist()
    assert not find_strategies(walks(seed, 0 * hidden, visible)).any()
    assert not find_strategies(walks(seed, np.linspace(0, 1, 100), visible)).any()


def test_matching_finds_the_importance_weights_and_leaves_equal_strategies_alone():
    strategies, contexts = np.repeat([0, 1], [8, 2]), np.array([[0.0], [1], [1], [1]])
    matching = Matching.from_returns(strategies, contexts, np.eye(2)[[0, 1, 1, 1]])
    assert matching.importance_weights()[[0, -1]] == pytest.approx([0.25 / 0.8, 0.75 / 0.2], 0.01)
    drawn = matching.draw_contexts(np.array([0, 9]), np.random.default_rng(0))
    assert drawn.tolist() == [[0], [1]]
    alike = Matching.from_returns(strategies, contexts, np.arange(4.0)[:, None].repeat(2, axis=1))
    assert alike.importance_weights() == pytest.approx(1)


def test_an_ending_that_one_trajectory_reached_is_a_strategy():
    ends = np.repeat([0.0, 1, 2], [20, 9, 1])
    assert find_strategies([np.array([[0], [end]]) for end in ends]).tolist() == ends.tolist()


def test_a_lucky_probe_does_not_lend_its_context_to_the_wrong_strategy():
    wanted = np.arange(40) % 2
    returns = np.eye(2)[wanted]
    returns[0] = [0, 1]
    matching = Matching.from_returns(np.array([0, 1]), wanted[:, None].astype(float), returns)
    assert matching.draw_contexts(np.ones(1000, int), np.random.default_rng(0)).all()


class Fork(gym.Env):
    """Five steps along a line. Only the end that the context names pays."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, right):
        self.right = right

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = np.float32([0, 2 * (self.np_random.random() < self.right) - 1]), 0
        return self.state, {}

    def expert_action(self):
        return self.state[1:]

    def step(self, action):
        self.state, self.time = self.state + np.float32([action[0], 0]), self.time + 1
        return self.state, float(self.state.prod() > 4), False, self.time == 5, {}


class Forking(Environment):
    has_expert = True
    right: float = 0.8

    def make(self, render_mode=None):
        return Fork(self.right)

    def for_demonstrations(self):
        return Forking(right=0.2)

    def context_indices(self):
        return [1]


def test_probing_gives_each_context_its_strategy_where_the_log_alone_misleads():
    task = Task(Forking(), record_demonstrations(Forking(), 60), 0)
    options = {"steps": 64, "batch_size": 64, "hidden": [16], "critic_steps": 1}
    uncorrected, corrected = (kind(**options).learn(task) for kind in (PpoDemos, PpoCts))
    assert evaluate(uncorrected.policy, Forking())["return"] < 0.35
    assert evaluate(corrected.policy, Forking())["return"] == 1
    assert (corrected.metrics["strategies"], corrected.metrics["probe_steps"]) == (2, 2 * 40 * 5)
