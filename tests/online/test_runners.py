"""Sampling, in this process and on Ray actors."""

import os
import sys
import time
from contextlib import closing
from dataclasses import asdict

import gymnasium as gym
import numpy as np
import pytest
import ray
from ray.rllib.algorithms.ppo import PPOConfig

from confoundry import ConfoundryError, Demonstrations, Environment, Task, get_environment
from confoundry.experiment.run.ray_session import ray_session
from confoundry.online.bonus import DivergenceBonus
from confoundry.online.methods import Ppo
from confoundry.online.networks import perceptron_policy
from confoundry.online.rllib import sampler as sampling
from confoundry.online.rllib import with_reward_callback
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


POLICY = perceptron_policy(Counting.action_space, [(np.ones((2, 1)) / 9, [0.0])], "tanh", False)


def sampler_for(environment, runners=0, seed=0, copies=2):
    settings = PpoSettings(batch_size=4 * copies, copies=copies, cpus_per_runner=0.25)
    return sampling.Sampler(settings.resolved(environment), environment, seed, runners)


def draw(sampler):
    return sampler.sample(POLICY.graph, np.array([4.0]))


def assert_same(batch, other):
    np.testing.assert_equal(asdict(batch), asdict(other))


def test_a_batch_holds_final_observations_applied_actions_and_whole_returns():
    batch = draw(sampler_for(Count()))
    steps = batch.transitions
    assert steps.observations[:, 0].tolist() == [0, 1, 2, 0] * 2
    assert steps.next_observations[:, 0].tolist() == [1, 2, 3, 1] * 2
    assert steps.truncated.tolist() == [False, False, True, False] * 2
    assert steps.last.tolist() == [False, False, True, True] * 2
    assert batch.progress.tolist() == [[0, 0], [1, 2], [2, 4], [0, 0]] * 2
    np.testing.assert_allclose(steps.actions, 1 + batch.samples.clip(10, 20), rtol=1e-6)
    assert (batch.returns.tolist(), batch.successes.tolist()) == ([6, 6], [1, 1])


def test_copies_batches_and_seeds_draw_different_contexts_and_noise(monkeypatch):
    monkeypatch.setattr(sampling, "ROUNDS_BETWEEN_RESTARTS", 0)
    sampler = sampler_for(Count())
    batches = [draw(sampler) for _ in range(6)] + [draw(sampler_for(Count(), seed=1))]
    assert_same(batches[0], draw(sampler_for(Count())))
    rows = np.vstack([batch.transitions.observations for batch in batches])
    assert sampler.get_state()["restarted_at"] == 32
    for values in (rows[rows[:, 0] == 0, 1], np.vstack([batch.samples for batch in batches])):
        assert len(np.unique(values)) == len(values)


def test_with_too_long_a_history_a_restored_sampler_starts_new_episodes(monkeypatch):
    monkeypatch.setattr(sampling, "LONGEST_HISTORY", 1)
    first, second = sampler_for(Count()), sampler_for(Count())
    draw(first)
    second.set_state(first.get_state())
    assert [draw(each).progress[0, 0] for each in (first, second)] == [1, 0]


def test_remote_runners_without_ray_are_refused(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    with pytest.raises(ConfoundryError, match="needs Ray"):
        sampler_for(Count(), runners=1)


@pytest.fixture(scope="module")
def cluster():
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with ray_session([], cpus=1):
        yield


@pytest.mark.slow
def test_runners_give_the_same_batches_as_none_also_when_they_are_killed(cluster):
    local, remote = (sampler_for(Count(seconds=0.01), runners, copies=5) for runners in (0, 3))

    def process_ids():
        return remote.group.foreach_env_runner(lambda runner: os.getpid())

    with closing(remote):
        assert_same(draw(remote), draw(local))
        np.testing.assert_equal(remote.play(POLICY, 18, 0), local.play(POLICY, 18, 0))
        for victims in (1, 3):
            before = process_ids()
            for process_id in before[:victims]:
                os.kill(process_id, 9)
            for _ in range(600):
                assert_same(draw(remote), draw(local))
                if remote.healthy_runners == 3:
                    break
            assert len(set(process_ids()) - set(before)) == victims


@pytest.mark.slow
def test_overlapped_runners_teach_the_same_policy_as_none(cluster):
    options = {"steps": 64, "batch_size": 16, "copies": 2, "cpus_per_runner": 0.25}
    local, remote, unlagged = (
        Ppo(env_runners=runners, overlap=overlap, **options).learn(Task(Count(), None, 0)).policy
        for runners, overlap in ((0, True), (2, True), (0, False))
    )
    seen = np.ones((1, 1, 2))
    assert local.graph(seen) == remote.graph(seen) != unlagged.graph(seen)


@pytest.mark.slow
def test_an_environments_error_on_a_runner_fails_the_run(cluster):
    with (
        closing(sampler_for(Count(seconds=-1), 1)) as sampler,
        pytest.raises(ValueError, match="sleep"),
    ):
        draw(sampler)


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
