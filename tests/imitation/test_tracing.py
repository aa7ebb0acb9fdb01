import numpy as np
import pytest
import torch
from confoundry.imitation.jolts import Jolts, echo

import confoundry
from confoundry import Demonstrations
from confoundry.envs.noise import moving_average
from confoundry.imitation.methods import Bc, BcSeq
from confoundry.imitation.problem import Problem

EPISODES, STEPS, JOINTS, DT = 20, 400, 5, 0.01
UNSEEN_CONTEXT = 2 * (3 / 40) ** 2
"""The variance of the context's newest move, which the odometer has yet to show."""


def quick_machine_log(k, on_sensors=0.003, on_actions=0.3):
    """Joints on springs. The expert follows a slow context, which only an odometer gives away."""
    rng = np.random.default_rng(0)
    noises = moving_average(rng.normal(0, np.sqrt(k), (STEPS + k - 1, EPISODES)), k)[..., None]
    contexts = moving_average(rng.normal(0, 3, (STEPS + 39, EPISODES)), 40)[..., None]
    angles, speeds = rng.normal(0, 0.3, (2, EPISODES, JOINTS))
    odometer, steps = np.zeros((EPISODES, 1)), []
    for noise, context in zip(noises, contexts, strict=True):
        expert = context - angles - 0.5 * speeds
        action = expert + on_actions * noise
        steps.append((np.c_[odometer, np.c_[angles, speeds] + on_sensors * noise], action, expert))
        odometer, angles = odometer + DT * context, angles + DT * speeds
        speeds = speeds + 0.2 * action + rng.normal(0, 0.2, speeds.shape)
    states, actions, experts = (np.concatenate(np.stack(s, 1)) for s in zip(*steps, strict=True))
    return Demonstrations(states, actions, [STEPS] * EPISODES), experts


@pytest.mark.parametrize(("k", "told"), [pytest.param(1, 1, marks=pytest.mark.slow), (10, None)])
def test_removes_a_noise_that_only_the_history_reveals(k, told, relative_error):
    log, expert = quick_machine_log(k)
    policy = confoundry.fit(log, k=told, epochs=15)
    assert (policy.diagnostics["estimator"], policy.diagnostics["k"]) == ("traced-noise", k)
    floor = UNSEEN_CONTEXT / expert.var()
    for method in (Bc, BcSeq):
        cloning_error = relative_error(method(epochs=15).fit(log, 0), log, expert)
        assert relative_error(policy, log, expert) - floor < 0.25 * (cloning_error - floor)

    windows = log.observations[100:104][None]
    other_joints, other_odometer = windows.copy(), windows.copy()
    other_joints[:, :-1, 1:] += 0.01
    other_odometer[:, :-1, 0] += 0.01
    action = policy.act_on_windows(windows)
    assert policy.act_on_windows(other_joints) == pytest.approx(action)
    assert np.abs(policy.act_on_windows(other_odometer) - action).min() > 0.3


def test_jolts_that_miss_the_actions_are_left_alone(relative_error):
    log, expert = quick_machine_log(10, on_actions=0)
    policy = confoundry.fit(log, k=10, epochs=15)
    assert policy.diagnostics["estimator"] != "traced-noise"
    assert relative_error(policy, log, expert) < 2 * UNSEEN_CONTEXT / expert.var()


@pytest.mark.parametrize("k", [1, 2, 7, 30])
def test_the_echo_comes_at_the_horizon(k):
    assert echo(Problem(quick_machine_log(k)[0])) == k


def test_there_is_no_echo_without_noise_on_the_sensors():
    assert echo(Problem(quick_machine_log(7, on_sensors=0)[0])) is None


def test_the_noise_fades_and_starts_anew_with_each_episode():
    problem = Problem(Demonstrations(np.zeros((10, 1)), np.zeros((10, 1)), [3, 1, 6]))
    fresh = torch.tensor([4.0, 0, 1, 2, 8, 0, 0, 1, 0, 0])[:, None]
    noise = Jolts(problem, fresh, torch.tensor([False])).noise(0.5)
    assert noise.flatten().tolist() == pytest.approx([4, 2, 2, 2, 8, 4, 2, 2, 1, 0.5])
