"""Rules that are linear in a few features, each fitted with its own model of the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from confoundry.data.windows import window_rows
from confoundry.imitation.basis import Basis
from confoundry.imitation.estimate import FOLDS, Estimate
from confoundry.imitation.problem import LEAST_VARIANCE, Problem
from confoundry.imitation.regression import Regression
from confoundry.imitation.saturation import saturated, unsaturated
from confoundry.policy.network import Networks

CLONING, FILTERED, CONTROLLED = "bc", "prediction-error", "prediction-error-iv"
MAX_ORDER, MAX_COLUMNS, MAX_ROWS = 24, 520, 60_000
MIN_ROWS = 2 * FOLDS
ROWS_PER_LAG, ROWS_PER_INSTRUMENT = 100, 8
SIGNIFICANT_T = 2.0
SATURATION_ROUNDS = 4
COMPARED_ROWS = 5_000


@dataclass(frozen=True)
class Rule:
    """
    Attributes:
        name: the method that gives it.
        rows: those that it was fitted to.
    """

    name: str
    basis: Basis
    estimate: Estimate
    rows: np.ndarray

    @cached_property
    def networks(self) -> Networks:
        """The rule as a policy network."""
        return self.basis.networks_for(self.estimate.weights)

    @cached_property
    def sample(self) -> np.ndarray:
        """Rows from all over the log, on which rules are compared."""
        return self.rows[:: -(-len(self.rows) // COMPARED_ROWS)]

    @cached_property
    def features(self) -> Tensor:
        """(len(sample), F)."""
        return self.basis(self.sample)

    @cached_property
    def variance(self) -> float:
        """Of the rule's actions, where each logged action's is 1."""
        return max(float((self.features @ self.estimate.weights).var(0).mean()), LEAST_VARIANCE)

    def size(self, weights: Tensor) -> Tensor:
        """(...,) the mean square of the actions that (..., F, A) weights give, over `variance`."""
        return (self.features @ weights).square().mean((-2, -1)) / self.variance

    @cached_property
    def uncertainty(self) -> float:
        """The expected squared error of the rule's actions, over `variance`."""
        features = self.features[:: -(-len(self.features) // 200)]
        sampling, prior, _ = self.estimate.squared_errors(features)
        return float((sampling + prior).mean()) / self.variance


def noise_order(problem: Problem, width: int) -> int:
    """The longest filter. Two thirds of the rows have all its lags, and wide logs stay quick."""
    log = problem.log
    if np.count_nonzero(log.time) < max(ROWS_PER_LAG, 2 * width):
        return 0
    typical = np.median(log.lengths[log.episode_of_row])
    most = min(MAX_ORDER, typical // 3, len(log) // ROWS_PER_LAG, MAX_COLUMNS // width - 1)
    return max(1, int(most))


def lagged_series(basis: Basis, actions: Tensor, rows: np.ndarray, order: int) -> Tensor:
    """(B, order + 1, A + F) actions and features, at these rows and the steps before.

    An episode's first steps often hold its only large errors, so they are kept, and its first row
    stands in for their missing past.
    """
    steps = window_rows(basis.problem.log.time, order + 1, rows)[:, ::-1]
    needed, places = np.unique(steps, return_inverse=True)
    return torch.cat([actions[needed].double(), basis(needed)], dim=1)[places]


def fit_rules(basis: Basis, with_noise: bool) -> list[Rule]:
    """Cloning, and each richer noise model that the log is large enough for; simplest first."""
    problem, actions = basis.problem, basis.problem.actions
    order = noise_order(problem, actions.shape[1] + len(basis.prior)) if with_noise else 0
    # A first step has no past to filter by, so its noise would be copied.
    rows = problem.sample(problem.rows(min(order, 1)), MAX_ROWS)

    def regression(actions: Tensor, order: int) -> Regression:
        return Regression(lagged_series(basis, actions, rows, order), basis.prior, basis.linear)

    if (sides := saturated(problem)).any():
        networks = basis.networks
        for _ in range(SATURATION_ROUNDS):
            actions = unsaturated(problem, sides, actions, problem.outputs(networks, clipped=False))
            networks = basis.networks_for(regression(actions, min(order, 2)).fit(order > 0).weights)
    whole = regression(actions, order)
    estimates = {CLONING: whole.fit(filtered=False)}
    if order:
        estimates[FILTERED] = whole.fit(filtered=True)
    if order and len(rows) >= ROWS_PER_INSTRUMENT * whole.instruments:
        estimates[CONTROLLED] = first = whole.fit(filtered=True, controlled=True)
        if first.order < order:
            # Lags that the filter does not need are weak instruments, which pull toward cloning.
            short = regression(actions, first.order).fit(True, True, judge=whole)
            others = first.rivals - first.weights + short.weights
            estimates[CONTROLLED] = replace(short, rivals=torch.cat([short.rivals, others]))
    return [Rule(name, basis, estimate, rows) for name, estimate in estimates.items()]


def best_rule(rules: Sequence[Rule]) -> Rule:
    """The simplest rule that no later one beats, beyond chance, on held-out prediction error."""
    best = rules[0]
    for rule in rules[1:]:
        if rule.estimate.gain_over(best.estimate)[1] > SIGNIFICANT_T:
            best = rule
    return best
