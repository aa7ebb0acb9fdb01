import numpy as np
import pytest
import torch

from confoundry import Demonstrations
from confoundry.imitation.closed_loop import Corrections, cloning_loss, input_scales, reach
from confoundry.imitation.estimators.bc import Bc

TIME = np.tile(np.arange(100), 40)


def carrying_a_tray(seed):
    """Two hands rise together, so the tray's tilt barely moves, though either hand could tip it."""
    rng = np.random.default_rng(seed)
    together = rng.normal(size=(40, 10)).repeat(10, axis=1)
    wobble = rng.normal(0, 0.01, (40, 101))
    actions = np.stack([together, together + np.diff(wobble)], axis=2)
    height = np.cumsum(together, axis=1) - together
    observations = np.stack([height, wobble[:, :-1], rng.normal(size=(40, 100))], axis=2)
    return observations.reshape(-1, 3), actions.reshape(-1, 2)


@pytest.mark.parametrize("seed", range(3))
def test_only_an_input_that_the_expert_holds_still_is_damped_in_any_units(seed):
    observations, actions = carrying_a_tray(seed)
    damping = input_scales(observations, actions, TIME) / observations.std(axis=0)
    assert damping[[0, 2]] == pytest.approx(1)
    assert damping[1] > 100
    units = np.array([1e-6, 1e3, 7.0])
    other = input_scales(observations * units + 5 * units, actions * [1e3, 1e-3], TIME)
    assert other / units == pytest.approx(damping * observations.std(axis=0), rel=1e-3)


def test_the_reach_of_an_integrator_is_the_spread_of_four_actions():
    actions = np.random.default_rng(0).normal(size=(40, 100))
    positions = (np.cumsum(actions, axis=1) - actions).reshape(-1, 1)
    found = reach(positions, actions.reshape(-1, 1), TIME)
    assert found * positions.std() == pytest.approx(2, rel=0.1)


def test_a_short_log_and_a_constant_column_keep_plain_scales():
    observations = np.array([[1.0, 7], [3, 7]])
    assert input_scales(observations, np.ones((2, 1)), np.arange(2)).tolist() == [1, 1]


def test_a_correction_undoes_a_quarter_of_what_led_the_state_astray():
    rng = np.random.default_rng(0)
    actions = rng.normal(size=(40, 100))
    positions = 0.05 * (np.cumsum(actions, axis=1) - actions)
    inputs = np.column_stack([positions.ravel(), rng.normal(size=4000)])
    corrections = Corrections(inputs, actions.reshape(-1, 1), TIME)
    moved, labels = corrections(torch.zeros(500, 2), torch.zeros(500, 1))
    assert moved[:, 0].std() > 0.05
    torch.testing.assert_close(labels[:, 0], -moved[:, 0] / 0.05 / 4, rtol=0.01, atol=1e-4)
    assert not moved[:, 1].any()


def test_there_are_no_corrections_where_the_logs_halves_disagree_on_the_dynamics():
    actions = np.random.default_rng(0).normal(size=(40, 100))
    gains = np.repeat([0.08, 0.02], 20)[:, None]
    positions = gains * (np.cumsum(actions, axis=1) - actions)
    corrections = Corrections(positions.reshape(-1, 1), actions.reshape(-1, 1), TIME)
    assert not any(part.any() for part in corrections(torch.zeros(50, 1), torch.zeros(50, 1)))


def test_the_loss_by_hand():
    predicted, actions = torch.tensor([[0.05], [2.0]]), torch.zeros(2, 1)
    assert cloning_loss(predicted, actions) == pytest.approx((0.0125 + 1.95) / 2)


def test_a_robust_clone_ignores_the_input_that_is_held_still_and_keeps_the_rest():
    observations, pushes = carrying_a_tray(0)
    log = Demonstrations(observations, np.c_[pushes, observations[:, 2]], [100] * 40)
    calm, tilted = np.array([0.0, 0.0, 1.0]), np.array([0.0, 0.02, 1.0])
    plain, robust = (Bc(robust=flag, epochs=10).fit(log, 0) for flag in (False, True))
    assert robust.act(calm)[2] == pytest.approx(1, abs=0.1)
    moves = [abs(policy.act(tilted) - policy.act(calm)).max() for policy in (plain, robust)]
    assert moves[1] < 0.1 * moves[0]
