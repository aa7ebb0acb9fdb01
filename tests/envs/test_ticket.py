import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import confoundry
from confoundry.envs.rollout import expert_actor, random_actor, roll_out, zero_actor


def expert_episodes(episodes=40, **options):
    environment = confoundry.get_environment("ticket", **options)
    return roll_out(environment, expert_actor(environment), episodes, seed=0)


def noise_of(played):
    return ((played.applied_actions - played.chosen_actions) / 10).reshape(len(played.lengths), -1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("variant", ["paper", "released"])
def test_passes_the_gymnasium_checker(variant):
    check_env(confoundry.get_environment("ticket", variant=variant).make(), skip_render_check=True)


@pytest.mark.parametrize("k", [1, 5, 20])
def test_noise_has_a_triangular_autocovariance(k):
    noise = noise_of(expert_episodes(200, k=k))
    for lag in (0, k // 2, k, k + 3):
        covariance = (noise[:, lag:] * noise[:, : 500 - lag]).mean()
        assert covariance == pytest.approx(0.01 * max(0, 1 - lag / k), abs=5e-4)


@pytest.mark.parametrize(("variant", "sign", "delay"), [("paper", 1, 0), ("released", -1, 1)])
def test_state_and_expert_follow_the_equations(variant, sign, delay):
    played = expert_episodes(1, k=3, variant=variant)
    states, noise = played.observations[:, 0].astype(float), noise_of(played)[0]
    demand = (states[1:] + sign * noise[1:]) * np.sign(states[:-1])  # u_t, or u_{t-1} if released
    times = np.arange(1, 500) - delay
    expected = np.clip(-states[times] / demand, -1, 1)
    assert np.allclose(played.chosen_actions[times, 0], expected, atol=1e-2)
    assert np.allclose(
        played.rewards[times], -((states[times] + demand * expected) ** 2), atol=1e-5
    )


def test_single_and_vector_forms_agree():
    environment = confoundry.get_environment("ticket", k=4, episode_steps=30)
    played = roll_out(environment, zero_actor, 3, seed=7)
    env = environment.make()
    states = [env.reset(seed=9)[0]] + [env.step(np.zeros(1))[0] for _ in range(29)]
    assert np.array_equal(states, played.observations[60:])


def test_scores_run_from_random_to_the_noise_free_expert():
    noisy = confoundry.get_environment("ticket", k=5)
    clean = noisy.without_noise()
    assert confoundry.evaluate(random_actor, noisy)["score"] == 0
    assert confoundry.evaluate(expert_actor(clean), clean)["score"] == 1
    ceiling = confoundry.evaluate(expert_actor(noisy), noisy)
    assert 0.5 < ceiling["score"] < 1
    assert ceiling["mse"] == 0


def test_a_log_holds_noisy_actions_on_other_seeds_than_the_evaluation():
    environment = confoundry.get_environment("ticket")
    log = confoundry.record_demonstrations(environment, 40, seed=0)
    clean = confoundry.record_demonstrations(environment, 40, seed=0, noise_free_labels=True)
    assert np.array_equal(log.observations, clean.observations)
    assert (log.actions - clean.actions).std() == pytest.approx(1.0, abs=0.03)
    seen = []
    confoundry.evaluate(lambda envs, seed: lambda o: seen.append(o) or 0 * o, environment)
    assert not np.isin(seen[0], log.observations[log.starts]).any()
