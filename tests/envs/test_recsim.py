import sys

import numpy as np
import pytest

from confoundry import ConfoundryError, get_environment
from confoundry.envs import recsim
from confoundry.envs.recsim_package import interest_evolution, make_simulator
from confoundry.envs.rollout import expert_actor, random_actor, roll_out


def test_it_is_the_real_packages_simulator_without_tensorflow():
    config = {"slate_size": 1, "num_candidates": 4, "resample_documents": True, "seed": 3}
    theirs = interest_evolution().create_environment(config).environment
    histories = []
    for simulator in (theirs, make_simulator(20, 4, 3)):
        simulator.reset()
        np.random.seed(0)  # noqa: NPY002
        histories.append([simulator.step([step % 4])[0].copy() for step in range(30)])
    np.testing.assert_array_equal(*histories)
    assert not {"tensorflow", "gin.tf"} & set(sys.modules)


def test_a_seed_decides_an_episode_and_the_global_generator_is_untouched():
    environment = get_environment("recsim")
    before = np.random.get_bit_generator().state
    first, again, other = (roll_out(environment, random_actor, 2, seed) for seed in (0, 0, 5))
    np.testing.assert_equal(np.random.get_bit_generator().state, before)
    np.testing.assert_array_equal(first.observations, again.observations)
    assert not np.array_equal(first.observations[0], other.observations[0])
    assert first.terminated.all()
    interests = first.observations[: first.lengths[0], 40:50]
    assert 0 < np.abs(np.diff(interests, axis=0)).max() < 0.6  # They evolve from our first draw.


@pytest.mark.parametrize("topics", [10, 20])
def test_beta_reverses_the_interests_and_candidates_cover_all_topics(topics):
    environment = get_environment("recsim", beta=1, topics=topics)
    alphas = np.linspace(1.5, 10, topics)
    means = 2 * alphas / (alphas + 4) - 1
    for source, expected in [(environment.for_demonstrations(), means), (environment, means[::-1])]:
        env = source.make()
        firsts = np.array([env.reset(seed=0)[0], *(env.reset()[0] for _ in range(600))])
        np.testing.assert_allclose(firsts[:, 4 * topics : -4].mean(axis=0), expected, atol=0.06)
        assert source.visible(firsts).sum(axis=0).min() > 0


def test_the_expert_shows_the_best_candidate_and_the_critic_sees_only_its_topic():
    environment = get_environment("recsim")
    played = roll_out(environment, expert_actor(environment), 2, 0)
    visible = environment.visible(played.observations)
    topics = environment.critic_features(visible, played.chosen_actions)
    interests = played.observations[:, 40:50]
    np.testing.assert_allclose(played.rewards, (topics * interests).sum(axis=1), atol=1e-6)
    best = np.einsum("nct,nt->nc", visible.reshape(-1, 4, 10), interests).max(axis=1)
    np.testing.assert_allclose(played.rewards, best, atol=1e-6)


def test_the_lottery_pays_the_dense_reward_in_expectation(monkeypatch):
    monkeypatch.setattr(recsim, "LOTTERY_CHANCE", 0.25)
    lottery = get_environment("recsim", reward="lottery")
    drawn, dense = (
        roll_out(e, random_actor, 8, 0).rewards for e in (lottery, lottery.for_scoring())
    )
    won = drawn != 0
    assert won.mean() == pytest.approx(0.25, abs=0.05)
    np.testing.assert_allclose(drawn[won], 4 * dense[won])


def test_a_missing_package_is_named_with_its_fix(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ConfoundryError, match="--no-deps recsim"):
        get_environment("recsim").check()
