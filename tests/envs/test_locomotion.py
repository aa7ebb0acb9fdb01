import shutil

import gymnasium as gym
import numpy as np
import pytest

import confoundry
from confoundry.envs.locomotion import specs
from confoundry.envs.locomotion.coaching import Coaching
from confoundry.envs.rollout import expert_actor, roll_out, zero_actor
from confoundry.envs.wrappers import HiddenTargetSpeed, HorizonNoise
from confoundry.experiment.spec.plan import load_experiment

TASKS = {"hopper": 12, "half-cheetah": 18, "ant": 28}


class Cart(gym.Env):
    """Moves at the speed of its action, and falls over when that is negative."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    dt = 0.5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2), {}

    def step(self, action):
        self.received = action[0]
        return np.zeros(2), 99.0, bool(action[0] < 0), False, {"x_velocity": action[0]}


def test_reward_and_position_match_a_hand_computation():
    env = HiddenTargetSpeed(Cart())
    env.reset(seed=0)
    position = 0
    for _ in range(5):
        target = env.target_speed
        observation, reward, *_ = env.step(np.array([0.8]))
        position += 0.8 * 0.5 / target
        assert observation[0] == pytest.approx(position)
        assert reward == pytest.approx(1 - (0.8 - target) ** 2 - 0.1 * 0.64)


def test_the_target_has_the_papers_mean_spread_and_floor():
    env = HiddenTargetSpeed(Cart(), episode_steps=10**6)
    env.reset(seed=0)
    targets = np.array([env.step(np.ones(1)) and env.target_speed for _ in range(30_000)])
    assert targets.mean() == pytest.approx(1, abs=0.03)
    assert targets.std() == pytest.approx((3 / 30) ** 0.5, abs=0.02)
    assert targets.min() == 0.1


def test_falling_pays_less_than_standing_still():
    def total(action):
        env = HiddenTargetSpeed(Cart(), episode_steps=100)
        env.reset(seed=3)
        rewards, done = [], False
        while not done:
            _, reward, fell, truncated, _ = env.step(np.array([action]))
            rewards.append(reward)
            done = fell or truncated
        return sum(rewards)

    assert total(-1e-9) == pytest.approx(total(0.0) - 100)


def test_one_scalar_reaches_the_observation_and_the_simulator():
    cart = Cart()
    env = HorizonNoise(cart, k=4, clean_entries=[0])
    observation, _ = env.reset(seed=0)
    noises = []
    for _ in range(20_000):
        assert observation[0] == 0
        noises.append(observation[1])
        observation, *_, info = env.step(np.array([0.9]))
        assert abs(info["applied_action"][0] - (0.9 + 20 * noises[-1])) < 1e-12
        assert cart.received == min(info["applied_action"][0], 1)
    noise = np.array(noises)
    correlations = [np.mean(noise[lag:] * noise[: len(noise) - lag]) / 1e-4 for lag in range(6)]
    assert correlations == pytest.approx([1, 0.75, 0.5, 0.25, 0, 0], abs=0.05)


@pytest.mark.parametrize(("name", "size"), TASKS.items())
def test_tasks_have_the_papers_sizes_and_repeat_by_seed(name, size, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = confoundry.get_environment(name, k=3, episode_steps=20)
    first, again, other = (roll_out(environment, zero_actor, 1, seed) for seed in (0, 0, 1))
    assert first.observations.shape[1] == size
    assert np.array_equal(first.observations, again.observations)
    assert not np.array_equal(first.observations[0], other.observations[0])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", TASKS)
def test_the_shipped_expert_moves_and_stays_upright(name):
    environment = confoundry.get_environment(name, k=5)
    played = roll_out(environment, expert_actor(environment), 3, seed=0)
    assert np.median(played.lengths) == 500
    # Standing still earns about -0.1 a step.
    assert np.median(played.sum_by_episode(played.rewards)) > 0.6 * 500


@pytest.mark.parametrize(
    ("environment", "correlation"), [(specs.HalfCheetah(), 1), (Coaching(body="half-cheetah"), 0)]
)
def test_an_expert_in_training_cannot_read_the_action_noise(environment, correlation):
    env = environment.make()
    observation, _ = env.reset(seed=0)
    noises = []
    for _ in range(400):
        on_height = observation[1] - env.unwrapped.data.qpos[1]
        observation, *_ = env.step(np.zeros(6))
        noises.append([on_height, env.unwrapped.data.ctrl[0]])
    assert np.std(noises, axis=0) == pytest.approx([0.01, 0.2], rel=0.15)
    assert np.corrcoef(np.transpose(noises))[0, 1] == pytest.approx(correlation, abs=0.15)


def test_replacing_an_expert_changes_the_trials_of_its_task_alone(tmp_path, monkeypatch):
    def trials():
        return {(t.swept["env.name"], t.id) for t in load_experiment("mujoco").trials}

    before = trials()
    monkeypatch.setattr(specs, "EXPERTS", shutil.copytree(specs.EXPERTS, tmp_path / "experts"))
    assert trials() == before
    shutil.copy(specs.EXPERTS / "ant/weights.safetensors", specs.EXPERTS / "hopper")
    assert {task for task, _ in before & trials()} == {"half-cheetah", "ant"}


def test_a_cheetah_that_tips_over_has_fallen_under_a_tilt_limit():
    for max_tilt, pitch, falls in [(None, 1.2, False), (0.7, 0.3, False), (0.7, -1.2, True)]:
        env = Coaching(body="half-cheetah", max_tilt=max_tilt).make()
        env.reset(seed=0)
        env.unwrapped.data.qpos[1:3] = 1, pitch
        assert env.step(np.zeros(6))[2] is falls


def test_gait_rewards_charge_vertical_speed_and_pay_for_a_hurry_that_fades():
    def rewards(**options):
        env = Coaching(body="hopper", noise=0, **options).make()
        env.reset(seed=0)
        env.unwrapped.data.qpos[1] += 1
        env.unwrapped.data.qvel[:2] = 2, 3
        return np.array([env.step(np.zeros(3))[1] for _ in range(4)])

    plain = rewards()
    assert rewards(hurry_steps=3) - plain == pytest.approx([3 * 2, 1.5 * 2, 0, 0], abs=0.05)
    # In free flight, in the middle of each later step.
    climbing = 3 - 9.81 * 0.008 * np.array([1.5, 2.5, 3.5])
    assert (plain - rewards(bounce_cost=0.1))[1:] == pytest.approx(0.1 * climbing**2, rel=0.02)
