"""Exact frequencies, values and best responses. A policy is an (X, S, A) table of probabilities."""

import numpy as np

from confoundry.envs.finite import ContextualMdp


def _discounted_flow(mdp: ContextualMdp, policy: np.ndarray) -> np.ndarray:
    """(X, S, S) I - gamma P, for the chain that `policy` induces in each context."""
    chain = np.einsum("xsa,xsat->xst", policy, mdp.transitions)
    return np.eye(chain.shape[1]) - mdp.gamma * chain


def frequencies(mdp: ContextualMdp, policy: np.ndarray) -> np.ndarray:
    """(X, S, A) d(s, a | x) = (1 - gamma) sum_t gamma^t P(s_t = s, a_t = a | x)."""
    states = np.linalg.solve(_discounted_flow(mdp, policy).mT, mdp.starts[..., None])
    return (1 - mdp.gamma) * states.clip(min=0) * policy


def marginal(contexts: np.ndarray, given_context: np.ndarray) -> np.ndarray:
    """(S, A) the frequencies with the context summed out: all that a log reveals."""
    return np.tensordot(contexts, given_context, axes=1)


def value(mdp: ContextualMdp, policy: np.ndarray) -> float:
    """(1 - gamma) times the expected discounted return."""
    return float(marginal(mdp.contexts, frequencies(mdp, policy) * mdp.rewards).sum())


def uniform_policy(mdp: ContextualMdp) -> np.ndarray:
    """(contexts, states, actions) equal chances."""
    return np.full(mdp.rewards.shape, 1 / mdp.rewards.shape[-1])


def policy_of(given_context: np.ndarray) -> np.ndarray:
    """The policy that has these frequencies; uniform in states that it never reaches."""
    states = given_context.sum(axis=-1, keepdims=True)
    uniform = np.full(given_context.shape, 1 / given_context.shape[-1])
    return np.divide(given_context, states, out=uniform, where=states > 0)


def best_response(mdp: ContextualMdp, rewards: np.ndarray) -> np.ndarray:
    """A deterministic policy that is optimal for (X, S, A) `rewards`, by policy iteration."""
    actions = np.eye(rewards.shape[-1])
    policy = actions[rewards.argmax(axis=-1)]
    rounding = 1e-12 * np.abs(rewards).max() / (1 - mdp.gamma)
    while True:
        paid = (policy * rewards).sum(axis=-1, keepdims=True)
        values = np.linalg.solve(_discounted_flow(mdp, policy), paid)[..., 0]
        worth = rewards + mdp.gamma * np.einsum("xsat,xt->xsa", mdp.transitions, values)
        # Ties keep their action, or rounding could swap them for ever.
        better = worth.max(axis=-1) > values + rounding
        if not better.any():
            return policy
        policy[better] = actions[worth.argmax(axis=-1)[better]]
