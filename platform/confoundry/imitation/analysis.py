"""What a log shows, whichever method is fitted to it: its rule, its noise, and cloning's bias."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from confoundry.data.demonstrations import Demonstrations
from confoundry.imitation.cloning import clone
from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.members import EXACT_FIT, Members
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.noise_model import prediction_error
from confoundry.imitation.rules import CLONING, Rule
from confoundry.imitation.training import one_thread
from confoundry.policy.network import Networks

NETWORK = "control-function"
BEYOND_CHANCE = 6.0
"""Two rules differ if their squared distance is this many times what chance would give."""
NEGLIGIBLE, MISLEADING = 2e-4, 5e-3
"""Squared distances of a rule from cloning, as shares of the rule's variance."""
NETWORK_NEGLIGIBLE, NETWORK_MISLEADING = 0.02, 0.05
"""The same for whole networks, which differ that much by their errors of approximation."""
MIN_NETWORK_STEPS, MIN_NETWORK_NOISE = 2000, 0.01
HISTORY_GAIN, LEAST_GAIN = 0.1, 0.005
"""A history must save this share of the error on discrete actions, and this much in all."""


@dataclass(frozen=True)
class Choice:
    """The member that the log supports.

    Attributes:
        name: the method that gives it.
        cloning_is_biased: whether cloning differs from it by enough to matter.
    """

    name: str
    networks: Networks
    cloning_is_biased: bool = False


class Analysis(Members):
    """The choice among the members. The default method and the diagnostics both rest on it."""

    @cached_property
    def choice(self) -> Choice:
        """Cloning, unless a member predicts held-out actions better and gives another rule."""
        if self.log.discrete:
            return self._for_discrete_actions()
        if self.rule is None or self.rule.name == CLONING:
            return Choice(CLONING, self.cloned)
        distance = _distance_beyond_chance(self.rule, self.rules[0])
        simple = Choice(CLONING, self.cloned)
        if distance > max(NEGLIGIBLE, self.rule.uncertainty) or self.slow.is_context:
            # Curved features can also differ because cloning's network has overfitted.
            lines_differ = _distance_beyond_chance(self.rule, self.rules[0], lines_only=True) > 0
            is_biased = distance > MISLEADING and lines_differ
            simple = Choice(self.rule.name, self.policy_of(self.rule.name), is_biased)
        if len(self.log) < MIN_NETWORK_STEPS or self.cloning_error < MIN_NETWORK_NOISE:
            return Choice(CLONING, self.cloned) if self.is_intricate else simple
        return self._with_network(simple) if self.is_intricate or self.needs_history else simple

    def _with_network(self, simple: Choice) -> Choice:
        problem, trained = self.problem, self.control_function()
        before, after = (
            prediction_error(problem, problem.residuals(one), self.innovations)
            for one in (simple.networks, trained)
        )
        if after >= before:
            return simple
        distance = problem.distance(problem.outputs(self.cloned), problem.outputs(trained))
        if distance < NETWORK_NEGLIGIBLE:
            return Choice(CLONING, self.cloned)
        return Choice(NETWORK, trained, distance > NETWORK_MISLEADING)

    def _for_discrete_actions(self) -> Choice:
        """Noise cannot add to a label, so the only question is whether the history is needed."""
        problem, held, residuals = self.problem, self.problem.split()[1], self.rule_residuals
        if self.history > 1 and self.is_testable and not MomentTest(problem, 1)(residuals).passes:
            longer, plain = (
                clone(self.trainer, self.history),
                float(residuals[held].square().mean()),
            )
            saved = plain - float(problem.residuals(longer)[held].square().mean())
            if saved > max(HISTORY_GAIN * plain, LEAST_GAIN):
                return Choice("bc-seq", longer, True)
        return Choice(CLONING, self.cloned)

    @cached_property
    def residuals(self) -> Tensor:
        """(N, A) the noise: what the chosen member leaves of the actions."""
        if self.choice.name == NETWORK:
            return self.problem.residuals(self.choice.networks)
        return self.rule_residuals

    @cached_property
    def autocorrelation(self) -> Autocorrelation:
        """Of the noise."""
        return Autocorrelation.of(self.problem, self.residuals)

    @property
    def k(self) -> int:
        """An estimate of the noise horizon that errs on the large side."""
        is_noisy = not self.log.discrete and self.cloning_error > EXACT_FIT
        return self.autocorrelation.safe_k() if is_noisy else 1


def _distance_beyond_chance(rule: Rule, other: Rule, lines_only: bool = False) -> float:
    """Squared, and over `rule`'s variance; 0 if chance explains it.

    This is Hausman's test, with the folds' influences for the spread of the difference.
    """
    own_features, features = rule.features.clone(), other.basis(rule.sample)
    if lines_only:
        own_features[:, rule.basis.linear :], features[:, other.basis.linear :] = 0, 0
    distance, chance = (
        float((own_features @ own - features @ theirs).square().mean((-2, -1)).sum())
        for own, theirs in (
            (rule.estimate.weights, other.estimate.weights),
            (rule.estimate.influence, other.estimate.influence),
        )
    )
    return distance / rule.variance if distance > BEYOND_CHANCE * chance else 0.0


@one_thread()
def estimate_k(log: Demonstrations, seed: int = 0) -> int:
    """The noise horizon that the log shows, rounded up. Every method gets the same estimate."""
    return Analysis(log, seed).k
