"""The default fit, on logs whose rule is known."""

import numpy as np
import pytest

import confoundry
from confoundry import Demonstrations
from confoundry.data.windows import window_rows
from confoundry.imitation.estimators.bc import Bc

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
    assert relative_error(policy, log, expert) < 0.005


@pytest.mark.parametrize(("columns", "constants"), [(20, 0), (3, 6)])
def test_strong_feedback_is_not_taken_for_confounding(columns, constants):
    rng, states, actions = np.random.default_rng(0), np.zeros((6001, columns)), np.zeros(6000)
    for t in range(6000):
        actions[t] = states[t, 0] - 0.5 * states[t, 1] + 0.3 * rng.normal()
        states[t + 1] = 0.7 * states[t] + 0.7 * rng.normal(size=columns)
        states[t + 1, 1] += 0.6 * actions[t]
    log = Demonstrations(np.c_[states[:-1], np.ones((6000, constants))], actions, [6000])
    found = confoundry.fit(log).diagnostics
    assert (found["estimator"], found["verdict"]) == ("bc", "sound")
    assert not found["cloning_is_biased"]


def test_a_curved_rule_is_found_under_fading_noise(operator_log, relative_error):
    def rule(level):
        return -2 * np.tanh(level)

    log = operator_log(rule=rule)
    expert = rule(log.observations)
    assert relative_error(Bc().fit(log, 0), log, expert) > 0.1
    assert relative_error(confoundry.fit(log), log, expert) < 0.01


def test_the_rule_holds_at_the_large_errors_that_only_an_episodes_start_shows(relative_error):
    rng = np.random.default_rng(0)
    level, error, rows = rng.normal(0, 3, 100), rng.normal(0, 0.4, 100), []
    for _ in range(75):
        rows.append(np.c_[level, -2 * np.tanh(level / 2), error])
        level = 0.9 * level + 0.3 * (rows[-1][:, 1] + error) + rng.normal(0, 0.05, 100)
        error = 0.8 * error + rng.normal(0, 0.24, 100)
    levels, expert, errors = np.stack(rows, 1).reshape(-1, 3).T
    log = Demonstrations(levels, expert + errors, [75] * 100)
    assert relative_error(confoundry.fit(log), log, expert[:, None]) < 0.05


def test_uses_the_history_for_a_hidden_context(linear_log, relative_error):
    log, expert = linear_log(context=0.5, episodes=60, steps=150)
    policy = confoundry.fit(log, epochs=20)
    assert policy.spec.history > 1
    window = np.c_[log.observations[window_rows(log.time, 4), 0], np.ones(len(log))]
    oracle = np.mean((window @ np.linalg.lstsq(window, expert)[0] - expert) ** 2) / expert.var()
    assert relative_error(policy, log, expert) < 1.1 * oracle


def test_beats_the_papers_method_on_ticket():
    environment = confoundry.get_environment("ticket", k=5)
    policy = confoundry.fit(confoundry.record_demonstrations(environment, 20), epochs=50)
    assert confoundry.evaluate(policy, environment)["mse"] < 0.52


@pytest.mark.parametrize("drawn", [{"heavy_tails": True}, {"raw_units": True}])
def test_corrects_a_random_synthetic_system(drawn, relative_error):
    environment = confoundry.get_environment("synthetic", system=1, k=3, **drawn)
    log, clean = (
        confoundry.record_demonstrations(environment, 16, noise_free_labels=flag)
        for flag in (False, True)
    )
    policies = confoundry.fit(log, epochs=20), Bc(epochs=20).fit(log, 0)
    errors = [relative_error(policy, log, clean.actions) for policy in policies]
    assert errors[0] < 0.3 * errors[1]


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


@pytest.mark.slow
def test_a_weak_instrument_does_not_lead_to_the_likelihoods_false_optimum(relative_error):
    options = {"system": 1005, "k": 7, "confounding": "action", "episode_steps": 20_000}
    environment = confoundry.get_environment("synthetic", **options)
    log, clean = (
        confoundry.record_demonstrations(environment, 1, 1005, noise_free_labels=flag)
        for flag in (False, True)
    )
    policy = confoundry.fit(log, "prediction-error-iv", k=9, history=1, epochs=10)
    assert policy.diagnostics["instrument_strength"] < 0.05
    assert relative_error(policy, log, clean.actions) < 0.01  # Cloning's is 0.55.


@pytest.mark.slow
@pytest.mark.parametrize(
    "drawn",
    [
        {"system": 63499, "noise_kind": "tremor", "k": 2, "episode_steps": 25},
        {"system": 234468, "noise_kind": "creep", "k": 11, "confounding": "sensors"},
        {"system": 409558, "k": 5, "confounding": "sensors"},
    ],
    ids=["a quick tremor in short episodes", "a creeping bias", "a moving average"],
)
def test_a_mode_of_the_plant_is_not_taken_for_the_noise(drawn, relative_error):
    environment = confoundry.get_environment("synthetic", **drawn)
    log, clean = (
        confoundry.record_demonstrations(
            environment, 20_000 // environment.episode_steps, 2001, noise_free_labels=flag
        )
        for flag in (False, True)
    )
    policy = confoundry.fit(log, "prediction-error-iv", history=1, epochs=3)
    assert relative_error(policy, log, clean.actions) < 0.15  # The modes give 0.4 or more.


def test_an_operator_who_also_follows_the_trend_is_not_taken_for_noise(relative_error):
    rng = np.random.default_rng(0)
    level, speed, error, rows = rng.normal(size=20), np.zeros(20), np.zeros(20), []
    for _ in range(400):
        rows.append(np.c_[level, -0.8 * level - 1.2 * speed, error])
        speed = 0.7 * speed + 0.2 * (rows[-1][:, 1] + error) + rng.normal(0, 0.15, 20)
        level = level + speed
        error = 0.85 * error + rng.normal(0, 0.26, 20)
    levels, expert, errors = np.stack(rows, 1).reshape(-1, 3).T
    log = Demonstrations(levels, expert + errors, [400] * 20)
    assert relative_error(confoundry.fit(log), log, expert[:, None]) < 0.02
