import gymnasium as gym
import numpy as np
import pytest

import confoundry
from confoundry import ConfoundryError, Environment, Policy
from confoundry.envs import rollout
from confoundry.envs.rollout import roll_out, zero_actor
from confoundry.envs.scoring import evaluate_episodes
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


class Scripted(gym.Env):
    """Lasts `lengths[seed % len]` steps, and pays `reward` at its third."""

    observation_space = gym.spaces.Box(-9, 9, (1,))
    action_space = gym.spaces.Discrete(2)
    steps_taken = 0

    def __init__(self, lengths, reward):
        self.lengths, self.reward = lengths, reward

    def reset(self, *, seed=None, options=None):
        self.length, self.time = self.lengths[(seed or 0) % len(self.lengths)], 0
        return np.float32([0]), {}

    def step(self, action):
        Scripted.steps_taken += 1
        self.time += 1
        info = {"time": self.time, "who": "me", "path": np.zeros(2), "nested": {"a": 1}}
        if self.length == 4:
            info["odd"] = True
        reward = self.reward if self.time == 3 else float(action)
        return np.float32([0]), reward, self.time == self.length, False, info


class Scripts(Environment):
    lengths: list[int]
    reward: str = "0"

    def make(self, render_mode=None):
        return Scripted(self.lengths, float(self.reward))


@pytest.mark.parametrize("reward", ["nan", "inf", "-inf"])
def test_a_reward_that_is_not_finite_is_never_averaged(reward):
    with pytest.raises(ConfoundryError, match=f"step 2 of evaluation episode .* was {reward}"):
        confoundry.evaluate(zero_actor, Scripts(lengths=[2, 4], reward=reward), 2)


def test_nor_is_such_an_action():
    with pytest.raises(ConfoundryError, match="an action was nan"):
        confoundry.evaluate(lambda rows: rows * np.nan, Countdowns(), 2)


@pytest.fixture
def short_limits(monkeypatch):
    monkeypatch.setattr(rollout, "USUAL_EPISODE_STEPS", 10)
    monkeypatch.setattr(rollout, "MAX_EPISODE_STEPS", 500)
    Scripted.steps_taken = 0


@pytest.mark.parametrize("lengths", [[0], [2, 30, 0]])
def test_an_endless_episode_is_found_on_one_copy(lengths, short_limits):
    with pytest.raises(ConfoundryError, match=r"did not end in 500 steps.*max_episode_steps"):
        roll_out(Scripts(lengths=lengths), zero_actor, 50, 0)
    assert Scripted.steps_taken < 50 * 500 / 5


def test_long_episodes_are_played_whole(short_limits):
    played = roll_out(Scripts(lengths=[3, 30, 500]), zero_actor, 4, 0)
    assert played.lengths.tolist() == [3, 30, 500, 3]


def test_a_stated_limit_outranks_ours(short_limits):
    environment = confoundry.get_environment("Pendulum-v1", max_episode_steps=600)
    assert roll_out(environment, zero_actor, 1, 0).lengths.tolist() == [600]


def test_each_episode_has_the_scalars_of_its_last_info():
    scores, table = evaluate_episodes(lambda rows: [1] * len(rows), Scripts(lengths=[2, 4]), 2, 0)
    rows = sorted(zip(*(table[name] for name in table if name != "episode"), strict=True))
    assert list(table) == ["episode", "return", "length", "time", "who", "odd"]
    assert rows == [(2, 2, 2, "me", None), (3, 4, 4, "me", True)]
    assert scores == {"return": 2.5}


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_scikit_learn_model_scores_as_the_equal_policy(inputs):
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(np.eye(3, inputs), [0.25] * 3)
    expected = confoundry.evaluate(constant_policy(inputs, 0.25), Countdowns(), 3)
    for policy in (model, model.predict, lambda rows: np.full((len(rows), 1), 0.25)):
        assert confoundry.evaluate(policy, Countdowns(), 3) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("policy", "environment", "message"),
    [
        (lambda one: -one[0], "Pendulum-v1", "one observation at a time"),
        (lambda rows: rows[:, 0] + 0.5, "CartPole-v1", r"actions are Discrete\(2\)"),
        ("my-policy", "CartPole-v1", "load_policy"),
    ],
)
def test_a_function_that_does_not_fit_is_explained(policy, environment, message):
    with pytest.raises(ConfoundryError, match=message):
        confoundry.evaluate(policy, environment, episodes=3)
