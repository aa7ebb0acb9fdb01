"""Sampling, in this process and on Ray actors."""

import os
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
import ray
from ray.rllib.algorithms.ppo import PPOConfig

from confoundry import ConfoundryError, Demonstrations, Environment, get_environment
from confoundry.experiment.run.ray_session import ray_session
from confoundry.online.bonus import DivergenceBonus
from confoundry.online.rllib import with_reward_callback
from confoundry.online.rllib.fast import fast_config
from confoundry.online.rllib.runner import FastEnvRunner
from confoundry.online.settings import PpoSettings


class Counting(gym.Env):
    """Observes its step and a context drawn for the episode. Noise adds 1 to each action."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(10, 20, (1,))

    def __init__(self, seconds):
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([0, self.np_random.random()], np.float32)
        return self.state, {}

    def step(self, action):
        time.sleep(self.seconds)  # A negative time raises.
        self.state = self.state + np.float32([1, 0])
        info = {"applied_action": action + 1, "success": True}
        return self.state, 2.0, False, bool(self.state[0] == 3), info


class Count(Environment):
    seconds: float = 0.0

    def make(self, render_mode=None):
        return Counting(self.seconds)


def config_for(environment, **options):
    settings = PpoSettings(batch_size=20, epochs=1, hidden=[4], cpus_per_runner=0.25, **options)
    return fast_config(settings.resolved(environment), environment, seed=0)


def first_fragment(environment, index=1, step=0):
    runner = FastEnvRunner(config=config_for(environment, copies=2), worker_index=index)
    return runner.sample(weights=runner.module.get_state(), rounds=4, step=step)


def test_a_fragment_holds_final_observations_applied_actions_and_whole_returns():
    fragment = first_fragment(Count())
    steps = fragment.transitions
    assert steps.observations[:, 0].tolist() == [0, 1, 2, 0] * 2
    assert steps.next_observations[:, 0].tolist() == [1, 2, 3, 1] * 2
    assert steps.truncated.tolist() == [False, False, True, False] * 2
    assert steps.last.tolist() == [False, False, True, True] * 2
    np.testing.assert_allclose(steps.actions, 16 + 5 * fragment.samples.clip(-1, 1), rtol=1e-6)
    assert (fragment.returns.tolist(), fragment.successes.tolist()) == ([6, 6], [1, 1])


def test_runners_draw_different_and_repeatable_contexts_and_noise():
    first, again, *others = (
        first_fragment(Count(), *which) for which in [(1, 0), (1, 0), (2, 0), (1, 20)]
    )
    np.testing.assert_array_equal(first.transitions.observations, again.transitions.observations)
    np.testing.assert_array_equal(first.samples, again.samples)
    for other in others:
        contexts = (fragment.transitions.observations[:, 1] for fragment in (first, other))
        assert not np.intersect1d(*contexts).size
        assert not np.intersect1d(first.samples, other.samples).size


def test_remote_runners_without_ray_are_refused(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    with pytest.raises(ConfoundryError, match="needs Ray"):
        config_for(get_environment("lane"), env_runners=1).build_algo()


@pytest.fixture(scope="module")
def cluster():
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with ray_session([], cpus=1):
        yield


@pytest.mark.slow
def test_a_slow_simulator_and_killed_runners_lose_no_samples(cluster):
    config = config_for(Count(seconds=1 / 15), env_runners=3, envs_per_runner=1)
    algorithm = config.env_runners(sample_timeout_s=0.01).build_algo()
    group = algorithm.env_runner_group

    def process_ids():
        return group.foreach_env_runner(lambda runner: os.getpid(), local_env_runner=False)

    try:
        algorithm.train()
        assert algorithm.steps == 20
        for victims in (1, 3):
            before = process_ids()
            for process_id in before[:victims]:
                os.kill(process_id, 9)
            for _ in range(60):
                expected = algorithm.steps + 20
                algorithm.train()
                assert algorithm.steps == expected
                if algorithm.curves["healthy_runners"] == 3:
                    break
            assert len(set(process_ids()) - set(before)) == victims
    finally:
        algorithm.stop()


@pytest.mark.slow
def test_an_environments_error_on_a_runner_fails_the_run(cluster):
    algorithm = config_for(Count(seconds=-1), env_runners=1).build_algo()
    with pytest.raises(ValueError, match="sleep length"):
        algorithm.train()
    algorithm.stop()


@pytest.mark.slow
def test_the_callback_works_on_stock_remote_runners(cluster):
    log = Demonstrations(np.zeros((4, 3)), [0, 1, 0, 1], [2, 2])
    bonus = DivergenceBonus(log, *get_environment("CartPole-v1").spaces, context=[0])
    config = (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=2, num_cpus_per_env_runner=0.25)
        .training(train_batch_size_per_learner=200, num_epochs=1)
    )
    algorithm = with_reward_callback(config, bonus).build_algo()
    *_, result = (algorithm.train() for _ in range(2))
    algorithm.stop()
    assert algorithm.reward_callback.adaptive.steps == 400
    assert result["reward_callback"]["divergence"] > 1
    episodes = result["env_runners"]
    assert episodes["episode_return_mean"] == episodes["episode_len_mean"]
