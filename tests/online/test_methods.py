import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import RescaleAction, TransformReward
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from confoundry import (
    ConfoundryError,
    Environment,
    Task,
    evaluate,
    get_environment,
    load_demonstrations,
    load_policy,
    record_demonstrations,
    save_demonstrations,
)
from confoundry.online import checkpoint
from confoundry.online.methods import Ppo, PpoCts, PpoDemos, PpoImitation
from confoundry.online.rllib.module import FlatActorCritic

SMALL = {"batch_size": 256, "minibatch_size": 64, "epochs": 4, "hidden": [16]}


class Aim(gym.Env):
    """One step: the best action is half the observation. A second entry is noise."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.state, {}

    def step(self, action):
        return self.state, -abs(float(action[0] - self.state[0] / 2)), True, False, {}


class Aiming(Environment):
    """`Aim` with its actions in 0 to `top`, and its reward times `pay`."""

    top: float = 1.0
    pay: float = 1.0

    def make(self, render_mode=None):
        rescaled = RescaleAction(Aim(), np.float32(0), np.float32(self.top))
        return TransformReward(rescaled, lambda reward: self.pay * reward)

    def context_indices(self):
        return [1]

    def demonstrations(self):
        def expert(envs, seed):
            return lambda observations: (observations[:, :1] / 4 + 0.5) * self.top

        return record_demonstrations(self, 200, actor=expert)


def learn(method, environment, log=None, seed=0, **more):
    curves = {}
    learned = method.learn(Task(environment, log, seed, log=curves.__setitem__, **more))
    return learned, curves


def test_learning_is_the_same_for_actions_in_0_to_100_and_rewards_in_millionths(tmp_path):
    method = Ppo(steps=6000, learning_rate=0.01, **SMALL)
    plain, _ = learn(method, Aiming())
    scaled, _ = learn(method, Aiming(top=100, pay=1e-6))
    assert evaluate(plain.policy, Aiming())["return"] > -0.06  # Not aiming earns -0.25.
    scaled.policy.save(tmp_path / "policy")
    observations = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    actions = load_policy(tmp_path / "policy").act(observations)
    np.testing.assert_allclose(actions / 100, plain.policy.act(observations), atol=0.01)


@pytest.mark.parametrize("activation", ["tanh", "silu", "relu"])
def test_the_saved_policy_acts_as_the_network_that_learned(activation):
    config = {"hidden": [8, 8], "activation": activation, "log_std": 0.0, "seed": 0}
    spaces = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Box(-1, 1, (1,))
    module = RLModuleSpec(FlatActorCritic, *spaces, model_config=config).build()
    observations = torch.linspace(-3, 3, 20).view(10, 2)
    expected = module.heads(module.weights, observations)[0][:, :1].detach()
    policy = module.as_policy(greedy=False, about={})
    assert policy.graph.networks.activation == activation
    np.testing.assert_allclose(policy.act(observations.numpy()), expected, atol=1e-6)


def test_imitation_from_a_file_compares_actions_in_the_environments_units(tmp_path):
    environment = Aiming(top=100, pay=-1)  # The reward would teach the opposite.
    save_demonstrations(environment.demonstrations(), tmp_path / "log.csv")
    method = PpoImitation(steps=6000, learning_rate=0.005, critic_steps=10, **SMALL)
    learned, _ = learn(method, environment, load_demonstrations(tmp_path / "log.csv"))
    assert evaluate(learned.policy, Aiming(top=100))["return"] > -0.1


def test_logged_returns_are_the_environments_own_and_the_weights_are_plotted():
    environment = get_environment("CartPole-v1", max_episode_steps=5, context=[0])
    log = record_demonstrations(environment, 5, actor=lambda envs, seed: lambda o: [0] * len(o))
    learned, curves = learn(PpoCts(steps=500, bonus_weight=50, copies=4, **SMALL), environment, log)
    assert list(curves) == [256, 512]
    assert [point["return"] for point in curves.values()] == [5, 5]
    assert curves[512]["bonus_weight"] == 50
    assert curves[512]["divergence"] > 0
    assert learned.files["weights.png"].startswith(b"\x89PNG")


def test_a_seed_decides_a_run_and_uncorrected_weights_stay_as_recorded():
    lane = get_environment("lane")
    log = record_demonstrations(lane, 10)
    runs = [learn(PpoDemos(steps=512, **SMALL), lane, log, seed)[0] for seed in (0, 0, 1)]
    weights = [run.policy.files()["weights.safetensors"] for run in runs]
    assert weights[0] == weights[1] != weights[2]
    assert runs[0].metrics["effective_sample_size"] == pytest.approx(10)


def test_a_killed_run_resumes_with_its_critic_weights_and_kl_coefficient():
    lane = get_environment("lane", beta=1.0)
    method = PpoCts(steps=1280, kl_coefficient=0.2, decay=True, checkpoint_seconds=0, **SMALL)
    saved = []

    def die_at_the_third(content):
        saved.append(content)
        if len(saved) == 3:
            raise KeyboardInterrupt

    task = Task(lane, record_demonstrations(lane, 10), 0, save_checkpoint=die_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        method.learn(task)
    curves = {}
    method.learn(replace(task, checkpoint=saved[2], log=curves.__setitem__))
    assert list(curves) == [1024, 1280]

    before, after = map(checkpoint.decode, saved[2:4])
    assert before["kl_coefficient"] != pytest.approx(0.2)
    assert round(after["kl_coefficient"] / before["kl_coefficient"], 3) in (0.5, 1, 1.5)
    assert after["cpu_seconds"] > before["cpu_seconds"]
    old, new = before["reward_callback"], after["reward_callback"]
    assert new["critic"]["optimizer"]["state"][0]["step"] == 60 + 3 * 40
    assert np.corrcoef(old["logits"], new["logits"])[0, 1] > 0.8
    (optimizer,) = after["learner"]["optimizer"].values()
    assert optimizer["state"]["state"][0]["step"] == 4 * 4 * 4

    # From the last checkpoint nothing is left to learn, so the policy must come back whole.
    ended = [method.learn(replace(task, checkpoint=saved[-1], seed=s)).policy for s in (0, 1)]
    assert ended[0].files() == ended[1].files()


@pytest.mark.parametrize("content", [b"", b"not a checkpoint", checkpoint.encode({})[:-3]])
def test_a_broken_checkpoint_is_refused(content):
    with pytest.raises(ConfoundryError, match="Cannot read the checkpoint"):
        checkpoint.decode(content)


def test_an_infinite_reward_is_named():
    with pytest.raises(ConfoundryError, match="infinite observation or reward"):
        learn(Ppo(steps=256, **SMALL), Aiming().model_copy(update={"pay": np.inf}))


@pytest.mark.parametrize("runners", [0, 1, 3, 7, 40, 200])
@pytest.mark.parametrize(("preset", "size"), [("auto", 4096), ("paper", 19_200)])
def test_the_batch_size_does_not_depend_on_the_number_of_runners(runners, preset, size):
    method = Ppo(preset=preset, env_runners=runners, cpus_per_runner=0.25)
    settings = method.resolved(get_environment("lane"))
    assert settings.batch_size == size
    assert size % settings.envs_per_runner == 0
    assert sum(bundle["CPU"] for bundle in method.resources()) == 1 + runners / 4


def test_a_given_option_beats_the_preset_even_at_its_default_value():
    settings = Ppo.parse({"preset": "paper", "epochs": 10}, "ppo").resolved(Aiming())
    assert (settings.epochs, settings.learning_rate) == (10, 5e-5)
    with pytest.raises(ConfoundryError, match="more than 'batch_size'"):
        Ppo(minibatch_size=4096).check(Aiming())


def test_validating_options_imports_nothing_heavy():
    modules = "online.methods tabular.methods envs.lane envs.rooms envs.recsim envs.three_state"
    imports = "".join(f"import confoundry.{name}\n" for name in modules.split())
    report = "import sys; print({'torch', 'ray', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", imports + report]).strip() == b"set()"


@pytest.mark.slow
def test_on_lane_shifted_demonstrations_help_only_once_reweighted():
    lane = get_environment("lane", beta=1.0)
    log = record_demonstrations(lane, 100)
    alone, uncorrected, corrected = (
        evaluate(learn(method, lane, log)[0].policy, lane, 500)["score"]
        for method in (Ppo(), PpoDemos(bonus_weight=0.03), PpoCts(bonus_weight=0.03))
    )
    assert alone <= 0.1
    assert uncorrected <= 0.3
    assert corrected >= 0.8
