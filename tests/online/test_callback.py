"""The reward callback on a user's own stock RLlib configuration."""

from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter

from confoundry import (
    ConfoundryError,
    Demonstrations,
    Task,
    evaluate,
    get_environment,
    record_demonstrations,
)
from confoundry.envs.rollout import random_actor
from confoundry.online.bonus import DivergenceBonus
from confoundry.online.methods import Ppo, PpoCts
from confoundry.online.rllib import with_reward_callback
from confoundry.online.rllib.stock import StockPPO
from confoundry.online.transitions import RewardCallback


@pytest.fixture(autouse=True)
def in_process(monkeypatch, tmp_path):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    # RLlib stores values for remote runners even if there are none, which would start Ray.
    monkeypatch.setattr("ray.put", lambda value: value)
    monkeypatch.setattr("ray.is_initialized", lambda: True)


class Echo(gym.Env):
    """Observes the action that it last received, and pays 1 for each of 7 steps."""

    observation_space = action_space = gym.spaces.Box(0, 100, (1,))

    def __init__(self, config=None):
        self.time = 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.array(action, np.float32), 1.0, False, self.time == 7, {}


class Recorder(RewardCallback):
    def __init__(self, pay):
        self.batches, self.pay = [], pay

    def __call__(self, batch):
        self.batches.append(batch)
        return self.pay(batch)


def stock_config():
    return (
        PPOConfig()
        .environment(Echo)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=2)
        .training(train_batch_size_per_learner=60, minibatch_size=30, num_epochs=2, lr=0.01)
        .rl_module(model_config={"fcnet_hiddens": [8]})
    )


def test_it_sees_each_whole_batch_once_in_the_environments_units_and_leaves_returns_alone():
    recorder = Recorder(lambda batch: -batch.actions[:, 0])
    algorithm = with_reward_callback(stock_config(), recorder).build_algo()
    update, learned_from = algorithm.learner_group.update, []

    def spy(episodes, **options):
        learned_from.append(np.concatenate([episode.get_rewards() for episode in episodes]))
        return update(episodes=episodes, **options)

    algorithm.learner_group.update = spy
    results = [algorithm.train() for _ in range(2)]
    assert [result["env_runners"]["episode_return_mean"] for result in results] == [7, 7]
    batches = algorithm.reward_callback.batches
    assert [len(batch) for batch in batches] == [60, 60]
    for batch, rewards in zip(batches, learned_from, strict=True):
        np.testing.assert_allclose(batch.actions, batch.next_observations, rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(rewards, -batch.actions[:, 0], rtol=1e-6)
        assert batch.truncated.any() and not batch.terminated.any()
    algorithm.stop()


def test_rllibs_own_checkpoint_holds_the_bonus_and_the_kl_coefficient(tmp_path):
    values = np.random.default_rng(0).uniform(0, 100, (21, 1))
    log = Demonstrations(values, values, [7, 7, 7])
    bonus = DivergenceBonus(log, Echo.observation_space, Echo.action_space, critic_steps=2)
    algorithm = with_reward_callback(stock_config(), bonus).build_algo()
    result = algorithm.train()
    assert result["reward_callback"]["bonus_weight"] == pytest.approx(0.2)
    algorithm.set_added_state({"kl_coefficient": 0.75})
    restored = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path / "checkpoint"))
    np.testing.assert_equal(restored.added_state(), algorithm.added_state())
    assert restored.added_state()["kl_coefficient"] == 0.75
    assert restored.reward_callback.weights.logits.any()
    assert restored.train()["training_iteration"] == 2


@pytest.mark.parametrize("pay", [lambda batch: 1.0, lambda batch: batch.rewards * np.nan])
def test_bad_rewards_are_refused(pay):
    with pytest.raises(ConfoundryError, match="60 finite rewards"):
        with_reward_callback(stock_config(), Recorder(pay)).build_algo().train()


def test_a_connector_that_rescales_observations_is_refused():
    config = stock_config().env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter())
    with pytest.raises(ConfoundryError, match="MeanStdFilter"):
        with_reward_callback(config, Recorder(None)).build_algo()


STOCK = {"stock": True, "batch_size": 128, "minibatch_size": 64, "epochs": 1, "copies": 4}


@pytest.mark.parametrize("name", ["lane", "Pendulum-v1"])
def test_the_stock_path_pays_the_bonus_resumes_and_saves_its_module(name, tmp_path, monkeypatch):
    environment, modules = get_environment(name), []
    close = StockPPO.close
    monkeypatch.setattr(
        StockPPO, "close", lambda ppo: (modules.append(ppo.algorithm.get_module()), close(ppo))
    )
    task = Task(environment, record_demonstrations(environment, 2, actor=random_actor), 0)
    options = STOCK | {"critic_steps": 2, "hidden": [8], "learning_rate": 0.05, "greedy": True}
    first, curves = PpoCts(steps=128, **options).learn(task), {}
    task = replace(task, checkpoint=first.checkpoint, log=curves.__setitem__)
    learned = PpoCts(steps=256, **options).learn(task)
    assert list(curves) == [256]
    assert learned.metrics["ppo_path"] == "stock"
    assert curves[256]["divergence"] > -1
    rows = 0.1 * torch.randn(5, 3)
    outputs = modules[-1].forward_inference({"obs": rows})["action_dist_inputs"].detach()
    expected = outputs if name == "lane" else 2 * outputs[:, :1].clamp(-1, 1)
    np.testing.assert_allclose(learned.policy.graph(rows.numpy()[:, None]), expected, atol=1e-5)
    assert not list(tmp_path.iterdir())


def test_the_stock_path_starts_with_the_log_deviation_that_was_asked_for():
    environment = get_environment("Pendulum-v1")
    settings = Ppo(log_std=-2.0, **STOCK).resolved(environment)
    with closing(StockPPO(settings, environment, 0, None, lambda config: None)) as ppo:
        outputs = ppo.algorithm.get_module().forward_inference({"obs": torch.randn(5, 3)})
    np.testing.assert_allclose(outputs["action_dist_inputs"].detach(), [[0, -2]] * 5, atol=0.05)


def test_the_stock_path_trains_and_scores_a_recurrent_model():
    class Recurrent(Ppo):
        def configure(self, config):
            return config.rl_module(model_config={"use_lstm": True, "max_seq_len": 4})

    environment = get_environment("CartPole-v1", max_episode_steps=5)
    learned = Recurrent(steps=128, **STOCK).learn(Task(environment, None, 0))
    assert evaluate(learned.policy, environment, 3)["return"] == 5
