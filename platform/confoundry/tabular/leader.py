"""Algorithm 1 of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement
Learning": follow the leader on max_pi min_rho E[r] - lambda KL(d^pi || d^expert_rho)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from confoundry.envs.finite import ContextualMdp
from confoundry.tabular.exact import best_response, frequencies, marginal, policy_of, uniform_policy

SMOOTHING = 1e-3
"""The share of uniform frequency mixed into both sides, to keep their log ratio finite."""
EM_STEPS = 20


@dataclass(frozen=True)
class Round:
    """`policy` has the mean frequencies of the best responses so far; `contexts` is rho_s."""

    policy: np.ndarray
    contexts: np.ndarray
    divergence: float


def _smoothed(table: np.ndarray) -> np.ndarray:
    return (1 - SMOOTHING) * table + SMOOTHING / (table.shape[-2] * table.shape[-1])


def nearest_contexts(agent: np.ndarray, expert: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """Lower KL(agent || the (X, S, A) `expert` mixed by contexts), by EM on the mixture."""
    for _ in range(EM_STEPS):
        contexts = contexts * (expert * agent / marginal(contexts, expert)).sum(axis=(1, 2))
    return contexts


def follow_the_leader(
    mdp: ContextualMdp, expert_contexts: np.ndarray, bonus_weight: float, corrected: bool
) -> Iterator[Round]:
    """Rounds without end. Unless `corrected`, the expert's contexts stay as they were recorded.

    The cost player's best reply to all earlier policies is the KL's gradient at their mean
    frequencies, log(d / d_expert), and the policy player answers it exactly.
    """
    expert = _smoothed(frequencies(mdp, mdp.expert))
    mean, contexts = frequencies(mdp, uniform_policy(mdp)), expert_contexts
    played = 0
    while True:
        agent = _smoothed(marginal(mdp.contexts, mean))
        if corrected:
            # EM never revives a weight of 0, so each round restarts a little toward the data.
            start = (1 - SMOOTHING) * contexts + SMOOTHING * expert_contexts
            contexts = nearest_contexts(agent, expert, start)
        cost = np.log(agent / marginal(contexts, expert))
        if played:
            yield Round(policy_of(mean), contexts, float((agent * cost).sum()))
        response = best_response(mdp, mdp.rewards - bonus_weight * cost)
        played += 1
        mean = mean + (frequencies(mdp, response) - mean) / played
