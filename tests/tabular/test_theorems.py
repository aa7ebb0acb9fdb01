"""Theorems 1 to 4 of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement
Learning", on small cases."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from confoundry.envs.finite import ContextualMdp
from confoundry.envs.three_state import ThreeState
from confoundry.tabular.ambiguity import ambiguity_set, deterministic_frequencies, mean_policy
from confoundry.tabular.exact import best_response, frequencies, marginal, policy_of, value
from confoundry.tabular.leader import follow_the_leader

SEEDS = range(5)


def random_mdp(seed, contexts=(0.5, 0.5), shared_rewards=False, shared_transitions=False):
    """Two contexts, three states and two actions, with an optimal expert."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(3), (2, 3, 2))
    rewards = rng.random((2, 3, 2))
    mdp = ContextualMdp(
        transitions=transitions[[0, 0]] if shared_transitions else transitions,
        rewards=rewards[[0, 0]] if shared_rewards else rewards,
        starts=np.eye(3)[[0, 0]],
        contexts=np.array(contexts),
        expert=np.full((2, 3, 2), 0.5),
        gamma=0.8,
    )
    return replace(mdp, expert=best_response(mdp, mdp.rewards))


def logged(mdp, policy=None):
    return marginal(mdp.contexts, frequencies(mdp, mdp.expert if policy is None else policy))


def holds(members, table):
    return any(np.allclose(member, table) for member in members)


def test_the_three_state_frequencies_are_the_papers():
    rho, gamma = 0.8, 0.9
    at_a = [(1 - gamma) * rho, (1 - gamma) * (1 - rho)]
    expected = [at_a, [rho * gamma, 0], [0, (1 - rho) * gamma]]
    np.testing.assert_allclose(logged(ThreeState(rho=rho, gamma=gamma).mdp()), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_policy_iteration_finds_the_best_of_all_deterministic_policies(seed):
    mdp = random_mdp(seed)
    tables = itertools.product(np.eye(2), repeat=6)
    best = max(value(mdp, np.reshape(table, (2, 3, 2))) for table in tables)
    assert value(mdp, mdp.expert) == pytest.approx(best)


@pytest.mark.parametrize("seed", SEEDS)
def test_theorem_1_no_member_of_the_ambiguity_set_can_be_ruled_out(seed):
    # With shared transitions and even contexts, swapping the contexts leaves the same log.
    mdp = random_mdp(seed, shared_transitions=True)
    mdp = replace(mdp, expert=np.eye(2)[np.array([[0, 1, seed % 2], [1, 1, 0]])])
    members, distance = ambiguity_set(mdp, logged(mdp))
    assert distance == 0 and len(members) >= 2
    for member in members:
        policy = policy_of(member)
        np.testing.assert_array_equal(ambiguity_set(mdp, logged(mdp, policy))[0], members)
        if not np.allclose(member, frequencies(mdp, mdp.expert)):
            other = replace(mdp, rewards=policy)  # It pays for acting as this member does.
            assert value(other, policy) == pytest.approx(1)
            assert value(other, mdp.expert) < 1 - 1e-3


@pytest.mark.parametrize("rho", [0.1, 0.5, 0.8])
def test_theorem_2_two_experts_leave_one_log_and_each_is_the_others_worst_policy(rho):
    first = ThreeState(rho=rho).mdp()
    second = replace(
        first, rewards=first.rewards[::-1], expert=first.expert[::-1], contexts=first.contexts[::-1]
    )
    np.testing.assert_allclose(logged(first), logged(second))
    for own, other in itertools.permutations([first, second]):
        online = replace(own, contexts=np.array([0.3, 0.7]))
        values = [value(online, policy_of(table)) for table in deterministic_frequencies(online)]
        assert value(online, own.expert) == pytest.approx(max(values))
        assert value(online, other.expert) == pytest.approx(min(values))


@pytest.mark.parametrize("seed", SEEDS)
def test_theorem_3_with_a_context_free_reward_every_member_is_optimal(seed):
    mdp = random_mdp(seed, shared_rewards=True)
    members, _ = ambiguity_set(mdp, logged(mdp))
    assert [value(mdp, policy_of(m)) for m in members] == pytest.approx(
        [value(mdp, mdp.expert)] * len(members)
    )


def test_theorem_3_holds_under_a_shift_of_contexts_that_only_change_the_transitions():
    online = ThreeState(rho=0.8, beta=1).mdp()
    transitions = online.transitions.copy()
    transitions[1, 0] = transitions[1, 0, ::-1]  # The second context swaps the two doors.
    rewards = np.zeros((2, 3, 2))
    rewards[:, 1] = 1
    online = replace(online, transitions=transitions, rewards=rewards)
    online = replace(online, expert=best_response(online, rewards))
    members, _ = ambiguity_set(online, logged(replace(online, contexts=online.contexts[::-1])))
    assert {round(value(online, policy_of(member)), 9) for member in members} == {online.gamma}


@pytest.mark.parametrize("seed", SEEDS)
def test_theorem_4_the_sensitivity_bound_keeps_the_expert_in_the_set(seed):
    online, recorded = random_mdp(seed, (0.5, 0.5)), random_mdp(seed, (0.55, 0.45))
    members, distance = ambiguity_set(online, logged(recorded), delta=0.55 / 0.45 - 1)
    assert distance == 0
    assert holds(members, frequencies(online, online.expert))
    assert len(members) < len(deterministic_frequencies(online))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_set_is_what_the_rounds_of_algorithm_3_collect(seed):
    mdp = random_mdp(seed, shared_transitions=True)
    mdp = replace(mdp, expert=np.eye(2)[np.array([[0, 1, 0], [1, 0, seed % 2]])])
    tables, found = deterministic_frequencies(mdp), []

    def equation_4(index):
        fit = np.abs(marginal(mdp.contexts, tables[index]) - logged(mdp)).sum() / 2
        apart = (marginal(mdp.contexts, np.abs(tables[index] - tables[i])).sum() / 2 for i in found)
        return fit - 1e-6 * min(apart, default=0)

    while (best := min(range(len(tables)), key=equation_4)) not in found:
        found.append(best)
    np.testing.assert_array_equal(ambiguity_set(mdp, logged(mdp))[0], tables[sorted(found)])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_mean_policy_is_worth_the_mean_of_its_members(seed):
    mdp = random_mdp(seed)
    members, _ = ambiguity_set(mdp, logged(mdp), delta=0.2)
    worth = [value(mdp, policy_of(member)) for member in members]
    assert len(set(worth)) > 1
    assert value(mdp, mean_policy(members)) == pytest.approx(np.mean(worth))


@pytest.mark.parametrize("seed", SEEDS)
def test_follow_the_leader_reaches_the_optimum_under_a_shift(seed):
    mdp = random_mdp(seed, (0.2, 0.8))
    *_, last = itertools.islice(follow_the_leader(mdp, np.array([0.9, 0.1]), 1, True), 200)
    assert value(mdp, last.policy) == pytest.approx(value(mdp, mdp.expert), abs=0.01)
    np.testing.assert_allclose(last.contexts, mdp.contexts, atol=0.05)
