"""The members of the prediction-error family, each fitted to one log when it is first needed."""

from functools import cached_property

import numpy as np
from torch import Tensor

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError
from confoundry.imitation import history as past
from confoundry.imitation.basis import Basis
from confoundry.imitation.cleaning import decisions, without_wild_rows
from confoundry.imitation.cloning import clone
from confoundry.imitation.context import SlowResidual
from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.innovations import state_innovations
from confoundry.imitation.joint_training import train_with_noise_model
from confoundry.imitation.linear import ridge_regression
from confoundry.imitation.moments import MomentTest, block_sums, is_beyond_chance
from confoundry.imitation.problem import CHUNK_ROWS, Problem
from confoundry.imitation.regression import LONG_FILTER
from confoundry.imitation.rules import (
    CLONING,
    CONTROLLED,
    FILTERED,
    MIN_ROWS,
    SIGNIFICANT_T,
    Rule,
    best_rule,
    fit_rules,
)
from confoundry.imitation.settings import Training
from confoundry.imitation.training import Trainer, widened
from confoundry.method import Log, discard
from confoundry.policy.network import Networks

USUAL_HISTORY = 4
EXACT_FIT = 1e-3
"""Where cloning leaves less of the actions' variance than this, there is no noise to model."""
CLEAR_GAIN, MOST_GAIN = 0.05, 0.2
CURVED_GAIN, LARGE_CURVED_GAIN = 0.03, 0.1
"""Shares of the held-out error."""
FLOOR = 0.01
"""A share of the actions' variance, below which errors hardly differ."""
NEARLY_GAUSSIAN = 5.5
"""A kurtosis."""
MOST_COLUMNS = 8
"""The past of more columns than this would hardly pay its price, and is not tried."""
MIN_TESTED_STEPS = 200


class Members:
    """
    Args:
        log: wild rows and held actions are left out of it.
        options: of the networks.
        history: the most observations that a policy may see. If it is given, `control-function`
            sees the past of every column.
        curves: takes the learning curves.
    """

    def __init__(
        self,
        log: Demonstrations,
        seed: int = 0,
        options: Training | None = None,
        history: int | None = None,
        curves: Log = discard,
    ) -> None:
        self.every_step = without_wild_rows(log)
        self.log, self.seed, self.options = decisions(self.every_step), seed, options or Training()
        # A deployed policy's window holds steps, and those of a held action are not decisions.
        self.history = (history or USUAL_HISTORY) if self.log is self.every_step else 1
        self._history_is_given = history is not None
        self.problem = Problem(self.log, seed, self.options.device)
        self.trainer = Trainer(self.problem.reseeded(), self.options, curves)

    @property
    def is_testable(self) -> bool:
        """Whether enough steps have one before them to test for confounding."""
        return bool(np.count_nonzero(self.log.time) >= MIN_TESTED_STEPS)

    @cached_property
    def cloned(self) -> Networks:
        """Plain cloning of the current observation."""
        return clone(self.trainer)

    @cached_property
    def cloning_error(self) -> float:
        """What cloning leaves of the actions' variance."""
        return float(self.problem.residuals(self.cloned).square().mean())

    @cached_property
    def rules(self) -> list[Rule]:
        """Cloning, then each richer noise model. Empty if the log is too small to compare them."""
        if len(self.log) < MIN_ROWS:
            return []
        is_noisy = self.is_testable and not self.log.discrete and self.cloning_error > EXACT_FIT
        plain = fit_rules(Basis(self.problem, self.cloned), is_noisy)
        if self.history == 1 or len(plain) == 1 or self.is_intricate:
            return plain
        # The test uses the rule without g, since g can stand in for a missing history.
        columns = past.paying_columns(plain[1], self.history)
        if not 0 < columns.sum() <= MOST_COLUMNS:
            return plain
        used = past.used_inputs(columns, self.history)
        basis = Basis(self.problem, widened(self.cloned, len(used)), used)
        longer = [plain[0], *fit_rules(basis, is_noisy)[1:]]
        best, other = best_rule(longer), best_rule(plain).estimate
        gain, t = best.estimate.gain_over(other)
        # A history that makes g needless is the simpler account, and so has no price; unless it
        # may only be standing in for the lags that a long filter lacks.
        is_simpler = best.name == FILTERED and other.order < LONG_FILTER
        is_better = t > SIGNIFICANT_T if is_simpler else gain > past.PRICE * columns.sum()
        return longer if is_better else plain

    @cached_property
    def rule(self) -> Rule | None:
        """The one of `rules` that the log supports best."""
        return best_rule(self.rules) if self.rules else None

    @cached_property
    def rule_residuals(self) -> Tensor:
        """(N, A) the noise, as `rule` has it."""
        if self.rule is None or self.rule.name == CLONING:
            return self.problem.residuals(self.cloned)
        return self.problem.residuals(self.rule.networks)

    @cached_property
    def slow(self) -> SlowResidual:
        """What lasts of `rule_residuals`."""
        moves_state = self.rule is not None and self.rule.name == CONTROLLED
        return SlowResidual(self.problem, self.rule_residuals, moves_state)

    def policy_of(self, name: str) -> Networks:
        """The rule of this name, with an estimate of any slow context added."""
        rule = next((one for one in self.rules if one.name == name), None)
        if rule is None and self.cloning_error <= EXACT_FIT:
            return self.cloned
        if rule is None:
            raise ConfoundryError(
                f"{self.log.source} has too few consecutive steps for '{name}', given its "
                f"{len(self.log.observation_names)} observations. Log more, or use auto."
            )
        slow = SlowResidual(
            self.problem, self.problem.residuals(rule.networks), self.slow.moves_state
        )
        if self.history == 1 or not slow.is_context:
            return rule.networks
        return slow.added_to(rule.networks, self.history)

    @cached_property
    def is_intricate(self) -> bool:
        """Whether the cloning network clearly beats a few of its features, on held-out actions."""
        problem, basis = self.problem, Basis(self.problem, self.cloned)
        training, held = problem.split()
        training = problem.sample(training, CHUNK_ROWS)
        weights = ridge_regression(basis.few(training), problem.actions[training].double(), 1e-6)
        few, whole = (
            block_sums(problem, held, (problem.actions[held] - outputs).square().mean(1) + FLOOR)
            for outputs in (basis.few(held) @ weights, problem.outputs(self.cloned, held))
        )
        # Each block counts alike, or one episode in which a robot fell over would decide.
        gains = (few / whole).log().clamp(-MOST_GAIN, MOST_GAIN)
        return bool(gains.mean() > CLEAR_GAIN) and is_beyond_chance(gains, level=0.01)

    @cached_property
    def rule_k(self) -> int:
        """The horizon of `rule_residuals`, rounded up."""
        return Autocorrelation.of(self.problem, self.rule_residuals).safe_k()

    @cached_property
    def needs_history(self) -> bool:
        """Whether `rule` misses something that only a curved function of the window predicts.

        Noise that is not Gaussian is such a thing too. So the moments must also object, unless the
        gain is large and the noise nearly Gaussian.
        """
        if self.history == 1 or self._history_is_given:
            return self.history > 1
        if self.rule is None or self.problem.states.shape[1] > MOST_COLUMNS or self.is_intricate:
            return False
        gain = past.curved_history_gain(self.trainer, self.rule, self.history)
        if gain > LARGE_CURVED_GAIN and self._noise_kurtosis(self.rule) < NEARLY_GAUSSIAN:
            return True
        if gain <= CURVED_GAIN:
            return False
        return not MomentTest(self.problem, self.rule_k)(self.rule_residuals).passes

    def _noise_kurtosis(self, rule: Rule) -> float:
        """Of the noise's fresh part: 3 if it is Gaussian."""
        rows = rule.rows[self.log.time[rule.rows] > 0]
        now, before = self.rule_residuals[rows], self.rule_residuals[rows - 1]
        squares = (now - before @ ridge_regression(before, now, 1e-6)).square()
        return float(squares.square().mean(0).sum() / (squares.mean(0).square().sum() + 1e-12))

    @cached_property
    def innovations(self) -> Tensor:
        """(N, D) what a network does not foresee of each observation."""
        return state_innovations(self.problem, self.trainer)

    def control_function(self, k: int | None = None, with_moments: bool = True) -> Networks:
        """A whole network, trained with its noise model.

        Args:
            k: the noise horizon. A policy that sees every column's past gets an estimate.
            with_moments: given a horizon, make the history up to t-k an instrument.
        """
        columns = past.drifting_columns(self.problem) | self.needs_history
        k = k or (self.rule_k if self.needs_history else None)
        used = past.used_inputs(columns, self.history)
        return train_with_noise_model(
            self.trainer, self.innovations, used, k if with_moments else None
        )
