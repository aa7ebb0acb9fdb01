"""Corrective trajectory sampling: weights on whole expert trajectories, and searches for them."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import solve
from scipy.special import rel_entr, softmax

RIDGE = 1e-3
LONGEST_MOVE = 1.0
"""The most that one step of mirror descent adds to a logit."""


class TrajectoryWeights:
    """w_i is proportional to length_i exp(z_i), times any prior importance weight.

    Attributes:
        recorded: (E,) each trajectory's share of the log's steps.
        prior: (E,) the weights at z = 0, which the searches' KL term holds on to.
    """

    def __init__(self, lengths: np.ndarray) -> None:
        self.lengths = lengths
        self.prior = self.recorded = lengths / lengths.sum()
        self.logits = np.zeros(len(lengths))

    def set_prior(self, importance: np.ndarray) -> None:
        """Multiply the recorded weights by (E,) `importance`."""
        # The floor keeps logarithms finite.
        shares = self.recorded * np.maximum(importance / importance.max(), 1e-12)
        self.prior = shares / shares.sum()

    def at(self, logits: np.ndarray) -> np.ndarray:
        return softmax(np.log(self.prior) + logits)

    @property
    def values(self) -> np.ndarray:
        """(E,) each trajectory's share of the expert's steps."""
        return self.at(self.logits)

    @property
    def row_shares(self) -> np.ndarray:
        """(N,) the chance of drawing each step."""
        return np.repeat(self.values / self.lengths, self.lengths)

    @property
    def effective_sample_size(self) -> float:
        """In trajectories: all of them for the recorded weights."""
        return float(len(self.lengths) / np.sum(self.values**2 / self.recorded))

    def mirror_step(self, row_relief: np.ndarray, step_size: float, temperature: float) -> None:
        """One step of entropic mirror descent on D(w) + temperature KL(w || prior)."""
        starts = np.cumsum(self.lengths) - self.lengths
        relief = np.add.reduceat(row_relief, starts) / self.lengths
        relief = relief - self.values @ relief
        # Chi-squared's relief reaches 90, and a full step would swing the weights between extremes.
        step_size /= max(1, step_size * np.abs(relief).max() / LONGEST_MOVE)
        self.logits = (self.logits + step_size * relief) / (1 + step_size * temperature)

    def search_with_nevergrad(
        self,
        divergence: Callable[[np.ndarray], float],
        temperature: float,
        budget: int,
        rng: np.random.Generator,
    ) -> None:
        """Minimise the same objective by DiagonalCMA, from the present weights."""
        import nevergrad  # It takes seconds to import.

        def objective(logits: np.ndarray) -> float:
            weights = self.at(logits)
            return divergence(weights) + temperature * rel_entr(weights, self.prior).sum()

        space = nevergrad.p.Array(init=self.logits).set_mutation(sigma=0.3)
        space.random_state = np.random.RandomState(rng.integers(2**32))
        with warnings.catch_warnings(action="ignore"):  # It warns of settings that it chose.
            found = nevergrad.optimizers.DiagonalCMA(space, budget).minimize(objective).value
        self.logits = min(self.logits, found, key=objective)

    def search_at_random(
        self, divergence: Callable[[np.ndarray], float], budget: int, rng: np.random.Generator
    ) -> None:
        """The paper's equation 2: the best of uniform draws from the simplex."""
        draws = (np.log(rng.dirichlet(np.ones(len(self.lengths)))) for _ in range(budget))
        self.logits = min(draws, key=lambda logits: divergence(self.at(logits)))


class ClosedFormDivergence:
    """The chi-squared divergence as a function of the weights, for a critic linear in features.

    D(w) = m' (alpha sum_i w_i S_i + (1 - alpha) S + ridge)^-1 m - 1, where m and S are the agent's
    first and second moments and S_i is trajectory i's second. It is convex in w.
    """

    def __init__(
        self, agent: np.ndarray, expert: np.ndarray, lengths: np.ndarray, alpha: float
    ) -> None:
        def second_moment(rows: np.ndarray) -> np.ndarray:
            return np.matmul(rows.T, rows, dtype=float) / len(rows)

        trajectories = np.split(expert, np.cumsum(lengths)[:-1])
        self.expert = alpha * np.stack([second_moment(rows).ravel() for rows in trajectories])
        self.mean = agent.mean(axis=0, dtype=float)
        self.rest = (1 - alpha) * second_moment(agent) + RIDGE * np.eye(len(self.mean))

    def __call__(self, weights: np.ndarray) -> float:
        moments = (weights @ self.expert).reshape(self.rest.shape) + self.rest
        return float(self.mean @ solve(moments, self.mean, assume_a="pos", check_finite=False) - 1)
