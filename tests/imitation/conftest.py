import numpy as np
import pytest

from confoundry import Demonstrations


def _linear_log(k=3, direct=0.5, feedback=1.0, context=0.0, episodes=20, steps=300, seed=0):
    """s' = 0.9 s + 0.5 a + direct e' + w, and a = -0.6 s + context u + e. Returns the log and the
    expert's noise-free actions. `feedback` is the share of e that reaches the state through a."""
    rng = np.random.default_rng(seed)
    draws = rng.normal(0, 0.6 / k**0.5, (episodes, steps + k))
    noise = sum(draws[:, lag : lag + steps] for lag in range(k))
    hidden = context * rng.normal(size=(episodes, 1))
    states = np.zeros((episodes, steps))
    states[:, 0] = rng.normal(size=episodes)
    for t in range(1, steps):
        action = -0.6 * states[:, t - 1] + hidden[:, 0] + feedback * noise[:, t - 1]
        push = direct * noise[:, t] + rng.normal(0, 0.4, episodes)
        states[:, t] = 0.9 * states[:, t - 1] + 0.5 * action + push
    expert = -0.6 * states + hidden
    log = Demonstrations(states.ravel(), (expert + noise).ravel(), [steps] * episodes)
    return log, expert.reshape(-1, 1)


def _operator_log(
    seed=0, rule=lambda level: -1.5 * level, memory=0.7, limit=np.inf, every=1, shape=(20, 300)
):
    """A tank, whose valve follows `rule` but for an error that fades. The valve stops at `limit`,
    and is set once in `every` steps."""
    rng, (episodes, steps) = np.random.default_rng(seed), shape
    level, error, rows = rng.normal(size=episodes), np.zeros(episodes), []
    for t in range(steps):
        if t % every == 0:
            error = memory * error + rng.normal(0, 0.6, episodes)
            valve = (rule(level) + error).clip(-limit, limit)
        rows.append(np.c_[level, valve])
        level = 0.9 * level + 0.3 * valve / every + rng.normal(0, 0.2, episodes)
    return Demonstrations(*np.stack(rows, 1).reshape(-1, 2).T, [steps] * episodes)


@pytest.fixture(scope="session")
def operator_log():
    return _operator_log


@pytest.fixture(scope="session")
def linear_log():
    return _linear_log


@pytest.fixture(scope="session")
def relative_error():
    return lambda policy, log, expert: np.mean((policy.predict(log) - expert) ** 2) / expert.var()
