import gymnasium as gym
import numpy as np
import pytest

import confoundry
from confoundry import ConfoundryError, Environment, Policy
from confoundry.envs.rollout import roll_out, zero_actor
from confoundry.policy.storage import PolicySpec


class Countdown(gym.Env):
    """Lasts 1 + seed % 3 steps, shows [steps left, 7], and succeeds if it lasted 2."""

    observation_space = gym.spaces.Box(0, 7, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.length = self.left = 1 + (seed or 0) % 3
        return np.float32([self.left, 7]), {}

    def expert_action(self):
        return np.float32([0.5])

    def step(self, action):
        self.left -= 1
        info = {"applied_action": action + self.left, "success": self.length == 2}
        return np.float32([self.left, 7]), float(action[0]), self.left == 0, False, info


class Countdowns(Environment):
    has_expert = True
    batch_limit = 2

    def make(self, render_mode=None):
        return Countdown()

    def context_indices(self):
        return [1]


def constant_policy(inputs, value):
    spec = PolicySpec(observation_names=[f"obs_{i}" for i in range(inputs)], action_names=["a"])
    return Policy.from_layers(spec, [(np.zeros((1, inputs)), np.array([value]))])


def test_episodes_of_unequal_length_match_a_hand_computation():
    played = roll_out(Countdowns(), zero_actor, 3, seed=0)
    assert played.lengths.tolist() == [1, 2, 3]
    assert played.observations[:, 0].tolist() == [1, 2, 1, 3, 2, 1]
    assert played.applied_actions[:, 0].tolist() == [0, 1, 0, 2, 1, 0]
    assert played.final_observations[:, 0].tolist() == [0, 0, 0]
    assert played.successes.tolist() == [0, 1, 0]


def test_a_log_never_holds_the_context():
    log = confoundry.record_demonstrations(Countdowns(), 3)
    assert log.observations.shape[1] == log.final_observations.shape[1] == 1
    assert 7 not in log.observations


@pytest.mark.parametrize("inputs", [1, 2])
def test_error_is_that_of_the_clipped_action(inputs):
    scores = confoundry.evaluate(constant_policy(inputs, 30.0), Countdowns(), episodes=3)
    assert (scores["return"], scores["mse"], scores["success"]) == (2, 0.25, 1 / 3)


def test_a_policy_for_another_environment_is_refused():
    with pytest.raises(ConfoundryError, match="takes 5 observation entries"):
        confoundry.evaluate(constant_policy(5, 0.0), "Pendulum-v1")
    with pytest.raises(ConfoundryError, match="Discrete"):
        confoundry.evaluate(constant_policy(4, 0.0), "CartPole-v1")


def test_an_unknown_environment_gets_a_suggestion():
    with pytest.raises(ConfoundryError, match="Did you mean 'ticket'"):
        confoundry.get_environment("Tickets")
    with pytest.raises(ConfoundryError, match="Pendulum"):
        confoundry.get_environment("Pendulm-v1").check()
