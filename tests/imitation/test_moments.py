"""The moment test, the noise horizon and the held-out scores, against known noise."""

import numpy as np
import pytest
import torch

from confoundry import Demonstrations
from confoundry.imitation.diagnostics.held_out import held_out_scores, split_log
from confoundry.imitation.estimators.bc import Bc
from confoundry.imitation.estimators.iv import Iv
from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.problem import Problem


def true_residual(linear_log, **options):
    log, expert = linear_log(**options)
    return Problem(log), torch.tensor(log.actions - expert, dtype=torch.float32)


def test_the_moment_tests_p_values_are_about_uniform_under_the_truth(linear_log):
    cases = (true_residual(linear_log, steps=100, seed=seed) for seed in range(100))
    p_values = np.array([MomentTest(problem, 3)(noise).p_value for problem, noise in cases])
    assert np.mean(p_values < 0.01) <= 0.04
    assert 0.35 < np.mean(p_values < 0.5) < 0.65


@pytest.mark.parametrize("k", [1, 2, 5, 10])
def test_the_horizon_of_the_true_noise_is_found(k, linear_log):
    curve = Autocorrelation.of(*true_residual(linear_log, k=k, episodes=100))
    assert curve.values[: k + 1] == pytest.approx(1 - np.arange(k + 1) / k, abs=0.04)
    assert 0.85 * k <= curve.horizon() <= k


def test_instrument_strength_is_the_states_predictable_share():
    states = np.zeros(20_000)
    rng = np.random.default_rng(0)
    for t in range(1, len(states)):
        states[t] = 0.8 * states[t - 1] + rng.normal()
    problem = Problem(Demonstrations(states, rng.normal(size=len(states)), [len(states)]))
    for k in (1, 3, 20):
        assert MomentTest(problem, k).strength() == pytest.approx(0.8 ** (2 * k), abs=0.03)


@pytest.mark.parametrize("episodes", [1, 40])
def test_held_out_moments_prefer_the_policy_that_error_against_the_log_does_not(
    episodes, linear_log
):
    log, _ = linear_log(episodes=episodes, steps=16_000 // episodes)
    learn, held = split_log(log, 0.25, seed=0)
    assert len(learn) + len(held) == len(log)
    assert not np.isin(held.actions, learn.actions).any()
    cloned, sound = (
        held_out_scores(m.fit(learn, 0), held, 3) for m in (Bc(epochs=5), Iv(k=3, epochs=5))
    )
    assert cloned["logged_mse"] < sound["logged_mse"]
    assert cloned["moment_statistic"] > 2 * sound["moment_statistic"]
    assert cloned["held_out_criterion"] > sound["held_out_criterion"]
