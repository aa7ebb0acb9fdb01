import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from confoundry.online.weights import ClosedFormDivergence, TrajectoryWeights

ALPHA, TEMPERATURE = 0.9, 0.1


@pytest.fixture(params=range(3))
def case(request):
    """Steps in four cells, with one-hot features, where the divergence is a plain sum."""
    rng = np.random.default_rng(request.param)
    lengths = rng.integers(20, 60, size=6)
    expert = [np.eye(4)[rng.choice(4, n, p=rng.dirichlet(np.ones(4)))] for n in lengths]
    agent = np.eye(4)[rng.choice(4, 500)]
    p, by_trajectory = agent.mean(axis=0), np.array([rows.mean(axis=0) for rows in expert])

    def ratio(weights):
        return p / (ALPHA * weights @ by_trajectory + (1 - ALPHA) * p)

    return agent, np.vstack(expert), lengths, ratio


def test_the_closed_form_is_the_chi_squared_divergence(case):
    agent, expert, lengths, ratio = case
    divergence = ClosedFormDivergence(agent, expert, lengths, ALPHA)
    for weights in np.random.default_rng(0).dirichlet(np.ones(6), 5):
        assert divergence(weights) + 1 == pytest.approx(agent.mean(0) @ ratio(weights), rel=0.02)


def test_mirror_descent_and_nevergrad_reach_the_minimum_that_scipy_finds(case):
    agent, expert, lengths, ratio = case
    mirror, evolved = TrajectoryWeights(lengths), TrajectoryWeights(lengths)

    def divergence(weights):
        return agent.mean(axis=0) @ ratio(weights) - 1

    def objective(logits):
        weights = mirror.at(logits)
        return divergence(weights) + TEMPERATURE * rel_entr(weights, mirror.recorded).sum()

    for _ in range(300):
        mirror.mirror_step(ALPHA * (expert @ ratio(mirror.values)) ** 2, 0.5, TEMPERATURE)
    evolved.search_with_nevergrad(divergence, TEMPERATURE, 400, np.random.default_rng(0))
    least = minimize(objective, np.zeros(6)).fun
    assert objective(mirror.logits) == pytest.approx(least, abs=1e-6)
    assert objective(evolved.logits) == pytest.approx(least, abs=5e-3)


def test_recorded_weights_draw_every_step_alike():
    weights = TrajectoryWeights(np.array([1, 3, 6]))
    np.testing.assert_allclose(weights.row_shares, 0.1)
    assert weights.effective_sample_size == pytest.approx(3)
