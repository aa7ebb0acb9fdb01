import numpy as np
import pytest
import torch
from confoundry.imitation.held_out import held_out_scores, split_log
from confoundry.imitation.shrinkage import shrunken_clone

import confoundry
from confoundry import Demonstrations
from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.methods import Bc, Iv
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.problem import Problem
from confoundry.imitation.training import Trainer

CONFOUNDED = {
    "into the state": {},
    "through the action": {"direct": 0.0},
    "one long episode": {"episodes": 1, "steps": 6000},
    "many short episodes": {"episodes": 400, "steps": 15},
}


@pytest.mark.parametrize("options", CONFOUNDED.values(), ids=CONFOUNDED)
def test_removes_most_of_clonings_error_with_k_unknown(options, linear_log, relative_error):
    log, expert = linear_log(**options)
    policy = confoundry.fit(log, epochs=20)
    found = policy.diagnostics
    assert found["cloning_is_biased"]
    assert 3 <= found["k"] <= 6
    assert not found["warnings"]
    cloning_error = relative_error(Bc().fit(log, 0), log, expert)
    assert relative_error(policy, log, expert) < 0.1 * cloning_error


def test_keeps_cloning_when_nothing_is_confounded(linear_log, relative_error):
    log, expert = linear_log(k=1, direct=0.0, episodes=60)
    policy = confoundry.fit(log)
    assert (policy.diagnostics["estimator"], policy.diagnostics["k"]) == ("bc", 1)
    assert not policy.diagnostics["cloning_is_biased"]
    assert relative_error(policy, log, expert) < 0.003


def test_shrinkage_keeps_real_curvature_and_drops_that_of_the_noise():
    rng = np.random.default_rng(0)
    states = rng.uniform(-2, 2, (4000, 4))
    expert = np.stack([np.sin(2 * states[:, 0]), states[:, 1]], axis=1)
    problem = Problem(Demonstrations(states, expert + rng.normal(0, 0.5, expert.shape), [100] * 40))
    policy = problem.policy(shrunken_clone(Trainer(problem, Bc(epochs=40))), {})
    curved, straight = np.mean((policy.predict(problem.log) - expert) ** 2, axis=0)
    assert curved < 0.02  # A line leaves 0.4.
    assert straight < 4 * 0.5**2 * 5 / 4000  # Four times what least squares expects.


def test_uses_the_history_for_a_hidden_context(linear_log, relative_error):
    log, expert = linear_log(context=0.5, episodes=60, steps=150)
    policy = confoundry.fit(log, epochs=20)
    assert policy.spec.history > 1
    assert relative_error(policy, log, expert) < relative_error(Bc().fit(log, 0), log, expert)


def test_beats_the_papers_method_on_ticket():
    environment = confoundry.get_environment("ticket", k=5)
    policy = confoundry.fit(confoundry.record_demonstrations(environment))
    assert confoundry.evaluate(policy, environment)["mse"] < 0.52


@pytest.mark.parametrize("drawn", [{"heavy_tails": True}, {"raw_units": True}])
def test_corrects_a_random_synthetic_system(drawn, relative_error):
    environment = confoundry.get_environment("synthetic", system=1, k=3, **drawn)
    log, clean = (
        confoundry.record_demonstrations(environment, 16, noise_free_labels=flag)
        for flag in (False, True)
    )
    errors = [relative_error(confoundry.fit(log, m), log, clean.actions) for m in ("auto", "bc")]
    assert errors[0] < 0.3 * errors[1]


def test_says_when_k_is_too_small_and_nothing_passes(linear_log):
    found = confoundry.fit(linear_log(k=8)[0], "iv", k=2, epochs=10).diagnostics
    assert found["k_too_small"]
    assert not found["passes_moment_test"]
    assert any("No candidate passes" in warning for warning in found["warnings"])


def test_episodes_shorter_than_k_are_counted(linear_log):
    log, _ = linear_log(episodes=1, steps=1000)
    uneven = Demonstrations(log.observations, log.actions, [1, 2, 3, 994])
    notices = confoundry.fit(uneven, "iv", k=3, epochs=1).diagnostics["notices"]
    assert any(notice.startswith("3 of 4 episodes") for notice in notices)


@pytest.mark.parametrize("lengths", [[12], [40, 40], [1] * 700, [2] * 400, [3] * 300, [600]])
def test_tiny_logs_give_a_policy_and_say_what_was_not_tested(lengths):
    states = np.random.default_rng(0).normal(size=sum(lengths))
    noise = np.random.default_rng(1).normal(0, 0.1, sum(lengths))
    log = Demonstrations(states, 2 * states + noise, lengths)
    policy = confoundry.fit(log)
    assert np.mean((policy.predict(log)[:, 0] - 2 * states) ** 2) < 0.1
    assert policy.diagnostics["tested"] == (sum(lengths) - len(lengths) >= 200)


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


def test_a_weak_instrument_does_not_lead_to_the_likelihoods_false_optimum(relative_error):
    options = {"system": 1005, "k": 7, "confounding": "action", "episode_steps": 20_000}
    environment = confoundry.get_environment("synthetic", **options)
    log, clean = (
        confoundry.record_demonstrations(environment, 1, 1005, noise_free_labels=flag)
        for flag in (False, True)
    )
    policy = confoundry.fit(log, "iv", k=9, noise_model=True)
    assert policy.diagnostics["instrument_strength"] < 0.05
    assert relative_error(policy, log, clean.actions) < 0.01  # Cloning's is 0.55.
