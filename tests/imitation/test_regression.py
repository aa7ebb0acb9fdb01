"""The prediction-error regression, against a general optimiser and the textbook's variance."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import least_squares

from confoundry.imitation.regression import Regression


def regression(log, order):
    columns = np.c_[log.actions, log.observations, np.ones(len(log))]
    lagged = sliding_window_view(columns, order + 1, axis=0)[..., ::-1].transpose(0, 2, 1)
    return Regression(torch.tensor(lagged.copy()), torch.full((2,), 100.0).double(), linear=2)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_minimum_that_scipy_finds(seed, operator_log):
    log = operator_log(seed, shape=(1, 3000))
    level, valve = log.observations[:, 0], log.actions[:, 0]

    def innovations(parameters):
        slope, constant, memory = parameters
        residuals = valve - slope * level - constant
        return residuals[1:] - memory * residuals[:-1]

    *weights, memory = least_squares(innovations, [-1.5, 0, 0.7]).x
    estimate = regression(log, order=1).fit(filtered=True)
    assert estimate.weights[:, 0].tolist() == pytest.approx(weights, abs=0.01)
    assert estimate.persistence == pytest.approx(memory, abs=0.01)


def test_with_no_noise_model_it_is_least_squares(operator_log):
    log = operator_log(shape=(1, 3000))
    expected = np.polyfit(log.observations[2:, 0], log.actions[2:, 0], 1)
    weights = regression(log, order=2).fit(filtered=False).weights[:, 0]
    assert weights.tolist() == pytest.approx(expected, abs=1e-3)


def test_its_variance_is_the_spread_of_the_slope_over_repeated_logs(operator_log):
    slopes, variances = [], []
    for seed in range(60):
        estimate = regression(operator_log(seed, shape=(1, 1000)), order=2).fit(filtered=True)
        slopes.append(float(estimate.weights[0, 0]))
        variances.append(float(estimate.squared_errors(torch.eye(2).double())[0, 0, 0]))
    assert np.mean(slopes) == pytest.approx(-1.5, abs=0.05)
    assert 0.6 < np.mean(variances) / np.var(slopes) < 1.7
