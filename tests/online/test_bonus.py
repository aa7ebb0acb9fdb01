from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.special import rel_entr

from confoundry import ConfoundryError, Demonstrations
from confoundry.online import checkpoint
from confoundry.online.balance import AdaptiveWeight
from confoundry.online.bonus import DivergenceBonus
from confoundry.online.features import CriticView

AGENT = np.array([100, 200, 300, 400])
P = AGENT / AGENT.sum()
Q = 0.9 * np.array([0.5, 0.3, 0.15, 0.05]) + 0.1 * P
TRUE_DIVERGENCES = {
    "chi2": (P**2 / Q).sum() - 1,
    "kl": rel_entr(P, Q).sum(),
    "tv": np.abs(P - Q).sum() / 2,
    "gail": (rel_entr(P, (P + Q) / 2) + rel_entr(Q, (P + Q) / 2)).sum(),
}


@pytest.mark.parametrize("name", TRUE_DIVERGENCES)
def test_the_critic_finds_the_true_divergence_and_charges_overused_actions(bandit, name):
    bonus = bandit.bonus(
        divergence=name, search="none", bonus_weight=1, critic_steps=300, critic_batch_size=512
    )
    batch = bandit.batch(AGENT)
    paid = bonus(batch)
    assert bonus.metrics()["divergence"] == pytest.approx(TRUE_DIVERGENCES[name], rel=0.05)
    assert paid[batch.actions == 0].mean() > 0 > paid[batch.actions == 3].mean()


@pytest.mark.parametrize("name", TRUE_DIVERGENCES)
def test_mirror_descent_moves_the_weights_toward_the_agents_contexts(bandit, name):
    bonus = bandit.bonus(divergence=name, temperature=0.02, critic_steps=10)
    visited = []
    for _ in range(25):
        bonus(bandit.batch(AGENT))
        visited.append(np.add.reduceat(bonus.weights.values, [0, 50, 80, 95]))
    # Total variation's gradient never shrinks, so its steps circle the minimum.
    by_arm = np.mean(visited[-15:], axis=0) if name == "tv" else visited[-1]
    assert np.abs(by_arm - P).sum() < 0.3  # It starts at 1.0.
    assert bonus.metrics()["effective_sample_size"] < 60


@pytest.mark.parametrize("search", ["nevergrad", "random"])
def test_the_other_searches_help_and_repeat_by_seed(bandit, search):
    found = []
    for _ in range(2):
        bonus = bandit.bonus((4, 2, 1, 1), search=search, search_budget=300)
        bonus(bandit.batch(AGENT))
        found.append(bonus.weights.values)
    np.testing.assert_array_equal(*found)
    assert np.abs(np.add.reduceat(found[0], [0, 4, 6, 7]) - P).sum() < 0.4  # It starts at 0.9.


@pytest.mark.parametrize("shaping", [False, True])
def test_the_critic_never_sees_the_context(bandit, shaping):
    contexts = np.random.default_rng(0).normal(size=(2, AGENT.sum()))
    paid = [bandit.bonus(shaping=shaping)(bandit.batch(AGENT, context=c)) for c in contexts]
    np.testing.assert_array_equal(*paid)


def test_a_log_that_holds_the_context_loses_it(bandit):
    log = bandit.log((1, 1, 1, 1))
    whole = replace(log, observations=np.tile([0.0, 7.0], (len(log), 1)), observation_names=())
    views = [CriticView(each, *bandit.spaces, [1], None, True) for each in (log, whole)]
    np.testing.assert_array_equal(views[0].expert.pairs, views[1].expert.pairs)


@pytest.mark.parametrize("name", TRUE_DIVERGENCES)
def test_the_bonus_pays_nothing_for_stretching_or_ending_an_episode(bandit, name):
    """A bonus of one sign would be a wage, or a fine, for each step alive."""
    rewards = np.random.default_rng(0).normal(size=AGENT.sum())
    extra = bandit.bonus(divergence=name, bonus_weight=2)(bandit.batch(AGENT, rewards)) - rewards
    assert extra.std() > 0.1
    assert extra.mean() == pytest.approx(0, abs=1e-9)


def test_pure_imitation_ignores_the_reward(bandit):
    paid = [bandit.bonus(use_reward=False)(bandit.batch(AGENT, r)) for r in (0.0, 100.0)]
    np.testing.assert_array_equal(*paid)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_adaptive_weight_ignores_the_rewards_scale(bandit, scale):
    rewards = np.random.default_rng(0).normal(size=(3, AGENT.sum())) * [[0], [1], [3]]
    plain, scaled = (bandit.bonus(critic_steps=1, anneal_steps=5000) for _ in range(2))
    for row in rewards:  # The first batch pays nothing at all.
        expected = plain(bandit.batch(AGENT, row))
        assert expected.std() > 0
        np.testing.assert_allclose(scaled(bandit.batch(AGENT, scale * row)), expected, atol=1e-12)


def test_the_adaptive_weight_by_hand():
    rule = AdaptiveWeight(anneal_steps=6)
    batches = np.array([[0.0, 0], [-4, 2], [0, 0], [1, 1]])
    expected = [0.2 * 0.01, 0.2 * 1.5 * 4 / 6, 0.2 * 1.0 * 2 / 6, 0]
    assert [rule.next(rewards)[0] for rewards in batches] == pytest.approx(expected)


def test_shaping_adds_a_potential_difference_that_is_zero_after_a_terminal_state(bandit):
    bonus = bandit.bonus(shaping=True, gamma=0.5)
    batch = replace(
        bandit.batch((1, 1, 0, 0)),
        observations=np.array([[1.0, 0], [2, 0]]),
        next_observations=np.array([[2.0, 0], [3, 0]]),
        terminated=np.array([False, True]),
    )
    critic = bonus.critic
    rows = bonus.view.agent_rows(batch)
    h1, h2 = critic.h(torch.tensor([[1.0], [2.0]])).flatten()
    g = critic.g(torch.tensor(rows.pairs).float()).flatten()
    torch.testing.assert_close(critic(critic.encode(rows)), g + torch.stack([0.5 * h2 - h1, -h2]))


def test_the_done_flag_marks_terminal_states_but_not_time_limits(bandit):
    log = bandit.log((1, 1, 0, 0), length=2)
    flagged = replace(log, terminated=np.array([False, True]), truncated=np.array([True, False]))
    with_flag, without = (CriticView(x, *bandit.spaces, [1], None, True) for x in (flagged, log))
    assert with_flag.expert.pairs[:, -1].tolist() == [0, 0, 0, 1]
    assert without.expert.pairs.shape[1] == with_flag.expert.pairs.shape[1] - 1


def test_a_restored_bonus_continues_exactly(bandit):
    batch = bandit.batch(AGENT, 1.0)
    first, second = (bandit.bonus(shaping=True, anneal_steps=9000, seed=s) for s in (0, 1))
    first(batch)
    second.set_state(checkpoint.decode(checkpoint.encode(first.get_state())))
    for _ in range(2):
        np.testing.assert_array_equal(second(batch), first(batch))
    assert second.metrics() == first.metrics()


def test_a_logs_labels_are_matched_by_value(bandit):
    """A log in which the expert never took some action numbers its labels differently."""
    log = Demonstrations(np.zeros((2, 1)), [0, 1], [2], action_labels=(1, 3))
    pairs = CriticView(log, *bandit.spaces, [1], None, True).expert.pairs
    assert pairs[:, 1:].argmax(axis=1).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (Demonstrations(np.zeros((2, 5)), [0, 1], [2]), {}, "5 observation columns"),
        (Demonstrations(np.zeros((2, 2)), [0.5, 1], [2]), {}, "takes Discrete"),
        (Demonstrations(np.zeros((2, 2)), [0, 0], [2], action_labels=("up",)), {}, "names its"),
        (Demonstrations(np.zeros((2, 2)), [0, 1], [2]), {"context": [2]}, "from 0 to 1"),
        (Demonstrations(np.zeros((2, 2)), [0, 1], [2]), {"serach": "none"}, "mean 'search'"),
    ],
)
def test_a_log_or_option_that_does_not_fit_is_refused(log, options, message):
    with pytest.raises(ConfoundryError, match=message):
        DivergenceBonus(log, gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(4), **options)
