import numpy as np
import pytest

import confoundry
from confoundry import Demonstrations
from confoundry.envs.noise import moving_average

EPISODES, STEPS, ENTRIES = 30, 200, 12


def machine_log(k, on_sensors, on_actions):
    """Twelve sensors read three moving parts, so any other direction shows their noise alone."""
    rng = np.random.default_rng(0)
    sensors, gains = rng.normal(size=(3, ENTRIES)), rng.normal(size=(3, 3)) / 2
    phases = rng.uniform(0, 7, (EPISODES, 1, 3))
    parts = np.sin(phases + np.arange(STEPS)[:, None] * [0.11, 0.23, 0.37]).reshape(-1, 3)
    noise = moving_average(rng.normal(0, np.sqrt(k), (STEPS + k - 1, EPISODES)), k).T.reshape(-1, 1)
    states = parts @ sensors + on_sensors * noise + rng.normal(0, 0.003, (len(parts), ENTRIES))
    expert = parts @ gains
    labels = expert + on_actions * noise + rng.normal(0, 0.05, expert.shape)
    return Demonstrations(states, labels, [STEPS] * EPISODES), expert


@pytest.mark.parametrize("k", [1, 8])
def test_ignores_a_faint_trace_of_the_noise_that_cloning_amplifies(k, relative_error):
    log, expert = machine_log(k, on_sensors=0.05, on_actions=0.5)
    policy = confoundry.fit(log, k=k, epochs=15)
    assert policy.diagnostics["estimator"] == "blind-to-noise"
    assert policy.diagnostics["cloning_is_biased"]
    cloning_error = relative_error(confoundry.fit(log, "bc", epochs=15), log, expert)
    assert relative_error(policy, log, expert) < 0.1 * cloning_error


def test_noise_on_the_sensors_alone_is_no_confounding(relative_error):
    log, expert = machine_log(8, on_sensors=0.05, on_actions=0)
    policy = confoundry.fit(log, k=8, epochs=15)
    assert policy.diagnostics["estimator"] != "blind-to-noise"
    assert relative_error(policy, log, expert) < 0.003
