"""Finding the distinct strategies in a log, and which contexts each of them suits."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch.nn.functional import cross_entropy

PHASES = 10
SEPARATION = 7.0
"""Two groups are distinct strategies once their means lie this many deviations apart."""
FEWEST_TRAJECTORIES = 5
LEAST_SHARE = 0.1
MOST_STRATEGIES = 4
MOST_ENDINGS = 8
EM_STEPS = 5
RIDGE = 0.05
SOFTNESS = 0.25
"""A lead of this many deviations of the return makes a strategy e times as likely."""


def find_strategies(trajectories: list[np.ndarray]) -> np.ndarray:
    """(E,) each trajectory's strategy, from 0; all 0 where the log shows only one.

    A group is split wherever some input's mean, over the episode or a tenth of it, falls into two
    clearly separate ranges, and the first observation does not tell which: something hidden
    decided it. Of such splits, one that shows over the whole episode comes first.
    In a discrete world, where episodes end in one of a few places, each place is a strategy.

    Args:
        trajectories: each one's (T, D) standardised observations.
    """
    firsts = np.array([rows[0] for rows in trajectories])
    if (endings := _endings(np.array([rows[-1] for rows in trajectories]), firsts)) is not None:
        return endings
    paths = np.array([_phase_means(rows) for rows in trajectories])
    strategies = np.zeros(len(paths), int)
    current, fewest = 0, max(FEWEST_TRAJECTORIES, int(LEAST_SHARE * len(paths)))
    while current <= strategies.max() < MOST_STRATEGIES - 1:
        members = np.flatnonzero(strategies == current)
        upper = _best_split(paths[members], firsts[members], fewest)
        if upper is None:
            current += 1
        else:
            strategies[members[upper]] = strategies.max() + 1
    return strategies


def _endings(lasts: np.ndarray, firsts: np.ndarray) -> np.ndarray | None:
    """The commonest places among the last observations, if nearly all recur.

    A place that one trajectory reached counts: under a shift, it may be the one that matters.
    """
    places, counts = np.unique(lasts, axis=0, return_counts=True)
    recurring, lone = np.sum(counts > 1), np.sum(counts == 1)
    if not 2 <= recurring <= MOST_ENDINGS or lone > LEAST_SHARE * len(lasts):
        return None
    places = places[np.sort(np.argsort(-counts, kind="stable")[:MOST_ENDINGS])]
    nearest = np.square(lasts[:, None] - places).sum(axis=2).argmin(axis=1)
    return None if _predictable(nearest == np.bincount(nearest).argmax(), firsts) else nearest


def _phase_means(rows: np.ndarray) -> np.ndarray:
    phases = np.array_split(rows.repeat(PHASES, axis=0), PHASES)
    return np.concatenate([phase.mean(axis=0) for phase in (rows, *phases)])


def _best_split(paths: np.ndarray, firsts: np.ndarray, fewest: int) -> np.ndarray | None:
    count = len(paths)
    sizes = np.arange(fewest, count - fewest + 1)
    if not len(sizes):
        return None
    ordered = np.sort(paths, axis=0)
    means, variances = [], []
    for rows, lengths in ((ordered, sizes), (ordered[::-1], count - sizes)):
        mean, square = (np.cumsum(rows**n, axis=0)[lengths - 1] / lengths[:, None] for n in (1, 2))
        means.append(mean)
        variances.append(square - mean**2)
    # The floor keeps an input that hardly varies from looking sharply divided.
    separations = (means[1] - means[0]) / np.sqrt(np.mean(variances, axis=0) + 0.05**2)
    best = separations.max(axis=0)
    clear = np.flatnonzero(best > SEPARATION)
    for column in sorted(clear, key=lambda column: (column >= firsts.shape[1], -best[column])):
        upper = paths[:, column] > ordered[sizes[separations[:, column].argmax()] - 1, column]
        if upper.any() and not _predictable(upper, firsts):
            return upper
    return None


def _predictable(labels: np.ndarray, inputs: np.ndarray) -> bool:
    """Whether a ridge regression explains half the labels' variance, leaving one out."""
    inputs, targets = inputs - inputs.mean(axis=0), labels - labels.mean()
    solved = np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T)
    leverage = (inputs * solved.T).sum(axis=1)
    return np.var((targets - inputs @ (solved @ targets)) / (1 - leverage)) < targets.var() / 2


@dataclass(frozen=True)
class Matching:
    """Which of K logged strategies suits each of P contexts that the agent met.

    Attributes:
        strategies: (E,) each logged trajectory's strategy.
        contexts: (P, C).
        chances: (P, K), with rows that sum to 1.
        trend: (P, K) the same, smoothed over contexts, which shows up a lucky probe.
    """

    strategies: np.ndarray
    contexts: np.ndarray
    chances: np.ndarray
    trend: np.ndarray

    @classmethod
    def from_returns(
        cls, strategies: np.ndarray, contexts: np.ndarray, returns: np.ndarray
    ) -> Matching:
        """P(k | x) is proportional to the online share of k, times exp(return / temperature).

        `returns` (P, K) are those of each strategy's clone in each context. The shares are found by
        expectation-maximisation from the log's own, which remain if the strategies do alike.
        """
        temperature = SOFTNESS * returns.std() or 1.0
        shares = np.bincount(strategies)
        for _ in range(EM_STEPS):
            chances = softmax(np.log(shares + 1e-12) + returns / temperature, axis=1)
            shares = chances.sum(axis=0)
        return cls(strategies, contexts, chances, _softmax_regression(contexts, chances))

    def importance_weights(self) -> np.ndarray:
        """(E,) the share of the agent's contexts that want its strategy, over the log's share."""
        logged = np.bincount(self.strategies) / len(self.strategies)
        return (self.chances.mean(axis=0) / logged)[self.strategies]

    def draw_contexts(self, trajectories: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(N, C) for each of these trajectories, a context that its strategy suits."""
        chosen = np.empty(len(trajectories), int)
        # The power favours contexts in which the probes left no doubt, and like contexts agree.
        for strategy, chances in enumerate((self.chances * self.trend).T ** 4 + 1e-30):
            rows = self.strategies[trajectories] == strategy
            chosen[rows] = rng.choice(len(chances), rows.sum(), p=chances / chances.sum())
        return self.contexts[chosen]


def _softmax_regression(inputs: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The (P, K) fitted values of a ridge-penalised logistic regression on (P, C) inputs."""
    scaled = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-12)
    rows, targets = torch.tensor(scaled).double(), torch.tensor(chances)
    slopes, intercepts = (
        torch.zeros(size, chances.shape[1], dtype=torch.float64, requires_grad=True)
        for size in (rows.shape[1], 1)
    )
    optimizer = torch.optim.LBFGS([slopes, intercepts], max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> torch.Tensor:
        optimizer.zero_grad()
        errors = cross_entropy(rows @ slopes + intercepts, targets, reduction="sum")
        (loss := errors + RIDGE * slopes.square().sum()).backward()
        return loss.detach()

    optimizer.step(objective)
    return (rows @ slopes + intercepts).softmax(dim=1).numpy(force=True)
