import subprocess
import sys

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
from confoundry.envs.rollout import random_actor
from confoundry.online import checkpoint
from confoundry.online.methods import (
    Ppo,
    PpoCts,
    PpoDemos,
    PpoImitation,
    PpoTrueWeights,
    true_weights,
)
from confoundry.online.networks import perceptron_policy
from confoundry.online.rllib.module import FlatActorCritic
from confoundry.online.validation import Selection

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
    config["value_sees_progress"] = False
    spaces = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Box(-1, 1, (1,))
    module = RLModuleSpec(FlatActorCritic, *spaces, model_config=config).build()
    observations = torch.linspace(-3, 3, 20).view(10, 2)
    expected = module.heads(module.weights, observations)[0][:, :1].detach()
    policy = module.as_policy(greedy=False)
    assert policy.graph.networks.activation == activation
    np.testing.assert_allclose(policy.act(observations.numpy()), expected, atol=1e-6)


def test_imitation_from_a_file_compares_actions_in_the_environments_units(tmp_path):
    environment = Aiming(top=100, pay=-1)  # The reward would teach the opposite.
    save_demonstrations(environment.demonstrations(), tmp_path / "log.csv")
    method = PpoImitation(
        start="scratch", steps=6000, learning_rate=0.005, critic_steps=10, **SMALL
    )
    learned, _ = learn(method, environment, load_demonstrations(tmp_path / "log.csv"))
    assert evaluate(learned.policy, Aiming(top=100))["return"] > -0.1


def test_logged_returns_are_the_environments_own_and_the_weights_are_plotted():
    environment = get_environment("CartPole-v1", max_episode_steps=5, context=[0])
    log = record_demonstrations(environment, 5, actor=lambda envs, seed: lambda o: [0] * len(o))
    learned, curves = learn(
        PpoCts(start="scratch", steps=500, bonus_weight=50, copies=4, **SMALL), environment, log
    )
    assert list(curves) == [256, 512]
    assert [point["return"] for point in curves.values()] == [5, 5]
    assert curves[512]["bonus_weight"] == 50
    assert curves[512]["divergence"] > 0
    assert learned.files["weights.png"].startswith(b"\x89PNG")


def test_a_seed_decides_a_run_and_uncorrected_weights_stay_as_recorded():
    lane = get_environment("lane")
    log = record_demonstrations(lane, 10)
    runs = [
        learn(PpoDemos(steps=512, cloning_steps=20, **SMALL), lane, log, seed)[0]
        for seed in (0, 0, 1)
    ]
    weights = [run.policy.files()["weights.safetensors"] for run in runs]
    assert weights[0] == weights[1] != weights[2]
    assert runs[0].metrics["effective_sample_size"] == pytest.approx(10)


@pytest.mark.parametrize(
    "name, overlap", [("lane", False), ("Pendulum-v1", False), ("Pendulum-v1", True)]
)
def test_a_run_resumed_from_any_checkpoint_equals_an_undisturbed_one(name, overlap):
    environment = get_environment(name, **({"beta": 1.0} if name == "lane" else {"context": [2]}))
    log = record_demonstrations(environment, 4, actor=None if name == "lane" else random_actor)
    options = {"kl_coefficient": 0.2, "decay": True, "cloning_steps": 20, "critic_steps": 2}
    options |= {"validation_episodes": 2, "warm_up": 1, "copies": 4, "checkpoint_seconds": 0}
    method, saved = PpoCts(steps=1792, probe_episodes=4, overlap=overlap, **options, **SMALL), []
    whole, curves = learn(method, environment, log, save_checkpoint=saved.append)
    assert checkpoint.decode(saved[-1])["kl_coefficient"] != pytest.approx(0.2)
    for index in (0, 2, len(saved) - 1):
        resumed, later = learn(method, environment, log, checkpoint=saved[index])
        assert list(later) == list(curves)[index + 1 :]
        assert resumed.policy.files() == whole.policy.files()
        assert resumed.metrics == whole.metrics
        assert resumed.cpu_seconds > checkpoint.decode(saved[index])["cpu_seconds"]


def test_raising_steps_goes_on_learning_after_the_rate_has_decayed():
    short, _ = learn(Ppo(steps=512, learning_rate=0.001, **SMALL), Aiming())
    method = Ppo(steps=6000, learning_rate=0.01, **SMALL)
    longer, curves = learn(method, Aiming(), checkpoint=short.checkpoint)
    assert min(curves) == 768
    before, after = (evaluate(each.policy, Aiming())["return"] for each in (short, longer))
    assert before < -0.06 < after


QUICK = {"cloning_steps": 300, "critic_steps": 1, "batch_size": 256, "hidden": [16]}


def test_a_clone_starts_well_and_ruinous_training_hands_it_back(monkeypatch):
    environment, taken, step = Aiming(top=100), [], Aim.step
    log = environment.demonstrations()
    monkeypatch.setattr(Aim, "step", lambda *arguments: taken.append(1) or step(*arguments))
    method = PpoCts(steps=1024, learning_rate=1.0, warm_up=0, **QUICK)
    learned, curves = learn(method, environment, log)
    assert len(taken) == max(curves) == 1024 + learned.metrics["validation_steps"]
    assert curves[max(curves)]["validation_return"] < -0.1
    assert learned.metrics["chosen_step"] == 0
    assert evaluate(learned.policy, environment)["return"] > -0.02
    # It was never shown the context.
    np.testing.assert_array_equal(*learned.policy.act([[0.5, -1], [0.5, 1]]))


@pytest.mark.parametrize("inputs", [1, 2], ids=["of another shape", "a perceptron"])
def test_training_starts_from_a_saved_policy(inputs, tmp_path):
    layers = [(np.eye(inputs), np.zeros(inputs)), (np.eye(inputs)[:, :1] / 2, [0.0])]
    space = Aiming().spaces[1]
    perceptron_policy(space, layers, "tanh", False, input_scale=1.0).save(tmp_path / "p")
    method = Ppo(
        start=str(tmp_path / "p"), steps=256, cloning_steps=300, validation_share=0, **SMALL
    )
    rows = np.random.default_rng(0).uniform(-1, 1, (9, 2))
    actions = learn(method, Aiming())[0].policy.act(rows)
    np.testing.assert_allclose(actions[:, 0], 0.5 + np.tanh(rows[:, 0]) / 4, atol=0.02)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Ppo(start="clone"), "reads no log"),
        (Ppo(start="clnoe"), "none of them"),
        (PpoCts(start="clone", stock=True), "only from scratch"),
        (PpoTrueWeights(), "does not know its distribution"),
    ],
)
def test_a_start_that_cannot_work_is_refused(method, message):
    with pytest.raises(ConfoundryError, match=message):
        method.check(Aiming())


def test_the_default_start():
    methods = PpoCts(), PpoCts(preset="paper"), PpoCts(stock=True), Ppo()
    assert [m.resolved(Aiming()).start for m in methods] == ["clone", *["scratch"] * 3]
    assert PpoImitation().resolved(Aiming()).validation_share == 0


def test_a_lone_long_trial_spreads_over_the_cores_and_keeps_its_copies():
    spread = Ppo().spread(4, Aiming())
    assert spread.resources() == [{"CPU": 1}, *[{"CPU": 0.75}] * 4]
    assert spread.resolved(Aiming()).copies == Ppo().resolved(Aiming()).copies
    for method, environment in [(Ppo(env_runners=0), Aiming()), (Ppo(), get_environment("lane"))]:
        assert method.spread(4, environment) is method


def test_the_true_weights_on_lane_are_the_ratios_of_the_goals_chances():
    lane = get_environment("lane", beta=1.0, slip=0.0)
    log = record_demonstrations(lane, 50, seed=3)
    chances = np.array([0.5, 0.3, 0.1, 0.06, 0.04])
    goals = log.final_observations[:, 0].astype(int) + 2
    weights = true_weights(Task(lane, log, 0, demonstration_seed=3))
    assert weights == pytest.approx(chances[::-1][goals] / chances[goals])


def test_selection_keeps_the_latest_policy_that_is_not_clearly_worse():
    selection, good = Selection(), np.full(20, 10.0)
    one_mishap = np.append(good[1:], 0)
    for step, (returns, kept) in enumerate(
        [(good - 5, 0), (good, 1), (one_mishap, 2), (good - 1, 2)]
    ):
        selection.offer(returns, {}, step)
        assert selection.step == kept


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
    assert size % settings.copies == 0
    assert settings.copies >= runners
    assert sum(bundle["CPU"] for bundle in method.resources()) == 1 + runners / 4


@pytest.mark.parametrize(
    "method, name, preset",
    [
        (Ppo(), "CartPole-v1", "frugal"),
        (Ppo(env_runners=4), "Pendulum-v1", "frugal"),
        (Ppo(env_runners=40), "Pendulum-v1", "continuous"),
        (Ppo(minibatch_size=1024), "Pendulum-v1", "continuous"),
        (PpoDemos(start="scratch"), "CartPole-v1", "discrete"),
        (Ppo(), "lane", "discrete"),
    ],
)
def test_small_batches_are_the_default_only_where_they_fit(method, name, preset):
    environment = get_environment(name)
    settings = method.resolved(environment)
    assert settings.preset == preset
    assert settings.resolved(environment) == settings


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
