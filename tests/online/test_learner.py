"""The fast learner against stock RLlib's, on the same networks and episodes."""

import copy
import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from scipy.stats import norm

from confoundry import get_environment
from confoundry.online.advantages import estimate_advantages
from confoundry.online.gradient import compiled
from confoundry.online.moments import RunningMoments
from confoundry.online.rllib.fast import FastPPO
from confoundry.online.rllib.sampler import Sampler
from confoundry.online.settings import PpoSettings
from confoundry.online.transitions import Transitions


def test_advantages_across_a_time_limit_a_terminal_state_and_a_cut_match_a_hand_computation():
    terminated = np.array([0, 0, 0, 1, 0], bool)
    truncated = np.array([0, 1, 0, 0, 0], bool)
    last = np.array([0, 1, 0, 1, 1], bool)
    unused = np.zeros((5, 1))
    batch = Transitions(unused, unused, np.arange(1.0, 6), unused, terminated, truncated, last)
    values, next_values = np.array([1.0, 2, 3, 4, 5]), np.array([2.0, 10, 4, 99, 6])
    errors = [1 + 1 - 1, 2 + 5 - 2, 3 + 2 - 3, 4 + 0 - 4, 5 + 3 - 5]
    expected = [errors[0] + 0.4 * errors[1], errors[1], errors[2] + 0.4 * errors[3], *errors[3:]]
    assert estimate_advantages(batch, values, next_values, 0.5, 0.8) == pytest.approx(expected)


def test_running_moments_equal_numpys_and_keep_the_digits_of_a_large_reading():
    rows = np.random.default_rng(0).normal([1e9, 0, 5], [1, 1e-9, 0], (100, 3))
    moments = RunningMoments(3)
    for part in np.split(rows, [1, 40]):
        moments.update(torch.tensor(part))
    expected = (rows - rows.mean(axis=0)) / np.append(rows.std(axis=0)[:2], 1)
    np.testing.assert_allclose(moments(torch.tensor(rows)), expected, atol=1e-4)


def fast_learner_and_batch(name):
    environment = get_environment(name, max_episode_steps=14)
    settings = PpoSettings(
        batch_size=120,
        copies=3,
        hidden=[8],
        entropy=0.03,
        kl_coefficient=0.4,
        max_gradient_norm=None,
        normalize_observations=False,
    )
    settings = settings.resolved(environment)
    ppo = FastPPO(settings, Sampler(settings, environment, 0, runners=0), seed=0)
    ppo.network.return_moments.variance.fill_(1)
    return ppo.learner, ppo.sampler.sample(*ppo.network.explorer())


def as_episodes(batch, network):
    steps, samples = batch.transitions, network.standardised_samples(torch.tensor(batch.samples))
    with torch.no_grad():
        outputs = network.forward_train({"obs": torch.tensor(steps.observations)})
    outputs = outputs["action_dist_inputs"]
    policy = network.get_train_action_dist_cls().from_logits(outputs)
    extras = {
        "action_dist_inputs": outputs,
        "action_logp": policy.logp(samples),
    }
    return [
        SingleAgentEpisode(
            observations=[*steps.observations[rows], steps.next_observations[rows[-1]]],
            actions=list(samples[rows].numpy()),
            rewards=list(steps.rewards[rows]),
            terminated=bool(steps.terminated[rows[-1]]),
            truncated=bool(steps.truncated[rows[-1]]),
            extra_model_outputs={key: list(column[rows].numpy()) for key, column in extras.items()},
            len_lookback_buffer=0,
        ).to_numpy()
        for rows in np.split(np.arange(len(steps)), np.flatnonzero(steps.last)[:-1] + 1)
    ]


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_advantages_loss_and_gradient_equal_stock_rllibs(name):
    fast, batch = fast_learner_and_batch(name)
    assert batch.transitions.truncated.any()
    stock = PPOTorchLearner(config=fast.config, module=copy.deepcopy(fast.module))
    stock.build()
    episodes = as_episodes(batch, fast.network)
    theirs = stock._make_batch_if_necessary(TrainingData(episodes=episodes))[DEFAULT_MODULE_ID]
    real = theirs["loss_mask"].bool()  # RLlib adds a step to each episode to bootstrap from.

    *columns, advantages, targets = fast.prepare(batch, batch.progress)
    their_targets = theirs["value_targets"][real]
    torch.testing.assert_close(fast.network.return_moments.restore(targets).float(), their_targets)
    their_advantages = theirs["advantages"][real]
    restandardised = (their_advantages - their_advantages.mean()) / their_advantages.std(False)
    torch.testing.assert_close(advantages, restandardised, atol=1e-4, rtol=1e-4)

    # Away from the weights that sampled, so that the clipping and the KL term act.
    weights = stock.module[DEFAULT_MODULE_ID].weights
    weights.data += 0.3 * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0))
    outputs = stock.module.forward_train({DEFAULT_MODULE_ID: theirs})
    loss = stock.compute_losses(fwd_out=outputs, batch={DEFAULT_MODULE_ID: theirs})
    (expected,) = torch.autograd.grad(loss[DEFAULT_MODULE_ID], weights)
    inputs = (weights.detach(), torch.tensor(0.4), *columns, their_advantages, their_targets)
    torch.testing.assert_close(fast.loss(*inputs), loss[DEFAULT_MODULE_ID].float())
    torch.testing.assert_close(fast.gradient(*inputs), expected, atol=1e-4, rtol=1e-4)


def test_a_batch_from_an_earlier_policy_is_weighed_by_the_ratio_of_the_two_densities():
    learner, batch = fast_learner_and_batch("Pendulum-v1")
    network, seen = learner.network, batch.transitions.observations

    def density():
        graph, deviations = network.explorer()
        return norm.pdf(batch.samples, graph(seen[:, None]), deviations)[:, 0]

    earlier, behaviour = density(), network.log_probabilities(seen, batch.samples)
    noise = torch.randn(network.weights.shape, generator=torch.Generator().manual_seed(0))
    network.weights.data += 0.3 * noise
    ratios, state = density() / earlier, network.get_state()
    plain = learner.prepare(batch, batch.progress)[4]
    network.set_state(state)
    weighed = learner.prepare(batch, batch.progress, behaviour)[4]
    assert ratios.min() < 0.5 < 2 < ratios.max()
    np.testing.assert_allclose(weighed / plain, ratios.clip(max=2), rtol=1e-3)


def gradient_inputs(name):
    learner, batch = fast_learner_and_batch(name)
    weights = learner.network.weights.detach()
    return learner.gradient, [weights, torch.tensor(0.4), *learner.prepare(batch, batch.progress)]


def test_torch_still_has_the_private_compiler_and_its_options():
    import torch._inductor

    parameters = inspect.signature(torch._inductor.compile).parameters
    assert list(parameters)[:3] == ["gm", "example_inputs", "options"]
    assert {"compile_threads", "size_asserts"} <= set(torch._inductor.list_options())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_the_compiled_gradient_equals_the_eager_one(name):
    eager, inputs = gradient_inputs(name)
    fast = compiled(eager, inputs)
    assert fast is not eager
    moved = [inputs[0] + 0.3 * torch.randn_like(inputs[0]), torch.tensor(2.0), *inputs[2:]]
    torch.testing.assert_close(fast(*moved), eager(*moved), atol=1e-5, rtol=1e-4)


@pytest.mark.slow
def test_without_a_compiler_the_run_says_so():
    script = """
from confoundry import Task, get_environment
from confoundry.online.methods import Ppo
method = Ppo(steps=64, batch_size=64, hidden=[3], compile=True)
print(method.learn(Task(get_environment("lane"), None, 0)).metrics["ppo_path"])
"""
    variables = {"CXX": "no-such-compiler", "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.stdout.strip() == "eager, no compiler"
    assert "without compiling" in done.stderr
