"""Each kind of noise against its autocorrelation in closed form."""

from itertools import islice

import numpy as np
import pytest
from scipy import stats

import confoundry
from confoundry.envs.noise import noise_process

K, LAGS = 5, np.arange(1, 8)
FADING = (1 - 1 / K) ** LAGS
AUTOCORRELATIONS = {
    "moving-average": (1 - LAGS / K).clip(0),
    "white": 0 * LAGS,
    "autoregressive": FADING,
    "held": FADING,
    "bursts": FADING * (0.3 + 0.7 * (1 - 1 / (3 * K)) ** LAGS),
    "sluggish": 0.6**LAGS * (1 + LAGS * (1 - 0.6**2) / (1 + 0.6**2)),
    "drift": 0.8**2 * (1 - 1 / (3 * K)) ** LAGS + 0.48**2 * 0.4**LAGS,
    "knocks": FADING,
    "creep": [
        np.arange(20 - lag) @ np.arange(lag, 20) / np.sum(np.arange(20) ** 2) for lag in LAGS
    ],
    "echo": (1.36 * FADING + 0.6 * (0.8 ** abs(LAGS - K) + 0.8 ** (LAGS + K)))
    / (1.36 + 1.2 * 0.8**K),
}


def drawn(kind, heavy_tails=False):
    process = noise_process(np.random.default_rng(0), kind, K, 50, heavy_tails)
    return np.array(list(islice(process, 3000)))


def autocorrelation(values):
    return np.array([np.mean(values[lag:] * values[:-lag]) for lag in LAGS])


@pytest.mark.parametrize("kind", AUTOCORRELATIONS)
def test_variance_and_autocorrelation(kind):
    values = drawn(kind)
    assert values.var() == pytest.approx(1, abs=0.08)
    assert autocorrelation(values) == pytest.approx(AUTOCORRELATIONS[kind], abs=0.05)
    assert abs(np.mean(values[:, ::2] * values[:, 1::2])) < 0.03


def test_a_tremor_peaks_near_its_period():
    power = (abs(np.fft.rfft(drawn("tremor"), axis=0)) ** 2).mean(axis=1)
    assert 3000 / power.argmax() == pytest.approx(K + 2, rel=0.1)


def test_heavy_tails_are_students():
    values = drawn("white", heavy_tails=True).ravel()[:5000] * 3**0.5
    assert stats.kstest(values, stats.t(3).cdf).pvalue > 0.01


def test_with_no_noise_the_log_holds_the_experts_actions():
    environment = confoundry.get_environment("synthetic", noise_kind="none", episode_steps=50)
    log, clean = (
        confoundry.record_demonstrations(environment, 1, noise_free_labels=flag)
        for flag in (False, True)
    )
    assert log.actions == pytest.approx(clean.actions)
