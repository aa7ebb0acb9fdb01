"""A first look at a log: plain cloning, the state's innovations, and the noise horizon."""

import math
from functools import cached_property

from torch import Tensor

from confoundry.data.demonstrations import Demonstrations
from confoundry.imitation.bc import clone
from confoundry.imitation.correction import Corrector
from confoundry.imitation.horizon import Autocorrelation, longest_lag
from confoundry.imitation.innovations import state_innovations
from confoundry.imitation.methods import Bc
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.problem import Problem
from confoundry.imitation.training import Trainer
from confoundry.policy.network import Networks

GENEROUS_K = 20
MARGIN = 1.15
CLEAR_DROP = 3


class Survey:
    """Each part is computed when first asked for."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.problem = trainer, trainer.problem
        self.largest_k = longest_lag(self.problem) - 1

    @cached_property
    def cloned(self) -> Networks:
        return clone(self.trainer)

    @cached_property
    def innovations(self) -> Tensor:
        return state_innovations(self.trainer)

    @cached_property
    def corrector(self) -> Corrector:
        return Corrector(self.problem, self.cloned, self.innovations)

    @cached_property
    def horizon(self) -> int | None:
        """Where the noise's autocorrelation ends, if it does. Cloning's own residual understates
        it, having absorbed part of the noise, so this reads that of a fit that allows for noise."""
        generous = min(GENEROUS_K, self.largest_k)
        first = self._horizon_given(generous)
        return self._horizon_given(self._with_margin(first) if first else generous)

    @cached_property
    def k(self) -> int:
        """The horizon, rounded up: too small a k biases a fit, and too large a one costs little."""
        if self.largest_k < 1 or self.problem.log.discrete:
            return 1
        if self.horizon is None:
            return min(GENEROUS_K, self.largest_k)
        k = self._with_margin(self.horizon)
        longer = min(k + max(1, k // 4), self.largest_k)
        before, after = (
            MomentTest(self.problem, lag)(self.problem.residuals(self.corrector.two_stage(lag)))
            for lag in (k, longer)
        )
        mended = after.passes and before.statistic > CLEAR_DROP * after.statistic
        return longer if mended and not before.passes else k

    def _with_margin(self, horizon: int) -> int:
        return min(horizon if horizon < 3 else math.ceil(horizon * MARGIN), self.largest_k)

    def _horizon_given(self, k: int) -> int | None:
        networks = self.corrector.with_noise_model(k, differenced=True)
        return Autocorrelation.of(self.problem, self.problem.residuals(networks)).horizon()


def survey(log: Demonstrations, seed: int, device: str = "cpu") -> Survey:
    """One that no method's options touch, so that all methods estimate the same k."""
    return Survey(Trainer(Problem(log, seed, device), Bc()))


def estimate_k(log: Demonstrations, seed: int = 0) -> int:
    return survey(log, seed).k
