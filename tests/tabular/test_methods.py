from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

from confoundry import ConfoundryError, Task, evaluate, get_environment
from confoundry.envs.finite import ContextualMdp
from confoundry.tabular.ambiguity import ambiguity_set
from confoundry.tabular.methods import AmbiguitySet, FollowTheLeader


def learn(method, **options):
    return method.learn(Task(get_environment("three-state", **options), None, 0))


def test_imitation_is_perfect_without_a_shift_and_catastrophic_with_its_mirror_image():
    assert learn(AmbiguitySet(), beta=0).metrics["score"] == pytest.approx(1)
    mirrored = learn(AmbiguitySet(), beta=1).metrics
    assert (mirrored["return"], mirrored["divergence"]) == pytest.approx((0, 0))


def test_even_contexts_leave_two_policies_whose_saved_mean_earns_its_exact_return():
    learned = learn(AmbiguitySet(), rho=0.5, gamma=0.5)
    assert (learned.metrics["policies"], learned.metrics["worst_return"]) == (2, 0)
    assert learned.metrics["return"] == pytest.approx(0.5)
    environment = get_environment("three-state", rho=0.5, gamma=0.5)
    assert evaluate(learned.policy, environment, 4000)["return"] == pytest.approx(0.5, abs=0.06)


def test_uncorrected_data_biases_the_leader_by_what_the_objective_says():
    def loss(to_b):  # 0.2 of the online users want B, and 0.8 of the expert's did.
        divergence = rel_entr([to_b, 1 - to_b], [0.8, 0.2]).sum()
        return 5 * divergence - 0.9 * (1 - abs(to_b - 0.2))

    to_b = minimize_scalar(loss, bounds=(0, 1)).x
    biased = learn(FollowTheLeader(bonus_weight=5, corrected=False), beta=1)
    assert biased.metrics["return"] == pytest.approx(9 * (1.2 - to_b), abs=0.1)
    assert learn(FollowTheLeader(bonus_weight=5), beta=1).metrics["score"] > 0.95


def test_what_cannot_be_solved_exactly_is_refused():
    with pytest.raises(ConfoundryError, match="given as tables"):
        AmbiguitySet().check(get_environment("lane"))
    with pytest.raises(ConfoundryError, match="'contexts' must"):
        replace(get_environment("three-state").mdp(), contexts=np.array([0.5, 0.6]))
    uniform = [np.full(shape, 1 / shape[-1]) for shape in [(1, 30, 2, 30), (1, 30, 2), (1, 30)]]
    large = ContextualMdp(*uniform, np.ones(1), uniform[1], 0.9)
    with pytest.raises(ConfoundryError, match="more than 20,000"):
        ambiguity_set(large, uniform[1][0])
