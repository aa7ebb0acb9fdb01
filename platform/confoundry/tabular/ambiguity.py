"""Algorithm 3 of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement
Learning": every deterministic policy that the log cannot rule out, and their mean."""

import itertools
import math

import numpy as np

from confoundry.envs.finite import ContextualMdp
from confoundry.errors import ConfoundryError
from confoundry.tabular.exact import frequencies, policy_of

MOST_POLICIES = 20_000
DECIMALS = 10
"""Frequencies that agree to this many decimals are equal."""


def deterministic_frequencies(mdp: ContextualMdp) -> np.ndarray:
    """(P, X, S, A). Policies that differ only where they never go count once."""
    contexts, states, actions = mdp.rewards.shape
    _refuse_too_many(actions**states)
    rules = itertools.product(np.eye(actions), repeat=states)
    tables = np.stack([frequencies(mdp, np.tile(rule, (contexts, 1, 1))) for rule in rules], 1)
    choices = []
    for table, probability in zip(tables, mdp.contexts, strict=True):
        _, distinct = np.unique(table.round(DECIMALS) + 0.0, axis=0, return_index=True)
        # What a policy does in a context that never occurs is no difference either.
        choices.append(table[distinct if probability else distinct[:1]])
    _refuse_too_many(math.prod(map(len, choices)))
    return np.array(list(itertools.product(*choices)))


def _refuse_too_many(count: int) -> None:
    if count > MOST_POLICIES:
        raise ConfoundryError(
            f"The ambiguity set is found among all deterministic policies, and this MDP has more "
            f"than {MOST_POLICIES:,}. Use a smaller one, or the method 'ppo-imitation'."
        )


def ambiguity_set(
    mdp: ContextualMdp, logged: np.ndarray, delta: float = 0.0
) -> tuple[np.ndarray, float]:
    """The (P, X, S, A) frequencies of the policies within `delta` of the (S, A) `logged` ones.

    Also their distance: the total variation beyond `delta`. It is 0 unless no policy fits, and
    then the set holds the nearest. The paper finds one member a round, by that distance less
    lambda times the distance from those found. For the small lambda of its Proposition 3, that
    ends with exactly the minimisers of the first term, which are taken here all at once.
    """
    candidates = deterministic_frequencies(mdp)
    gaps = np.abs(np.einsum("x,pxsa->psa", mdp.contexts, candidates) - logged)
    distances = (gaps - delta).clip(min=0).sum(axis=(1, 2)) / 2
    least = distances.min()
    return candidates[distances <= least + 10.0**-DECIMALS], round(float(least), DECIMALS)


def mean_policy(members: np.ndarray) -> np.ndarray:
    """Proposition 2: as good as drawing a member at the start of each episode."""
    return policy_of(members.mean(axis=0))
