"""The prediction-error method, on features that cloning has learned.

It is the direct method of Forssell and Ljung, "Closed-loop identification revisited".
"""

from typing import TYPE_CHECKING, Any, ClassVar

from confoundry.imitation.methods import HistoryMethod
from confoundry.method import Log, discard

if TYPE_CHECKING:
    from confoundry.data.demonstrations import Demonstrations
    from confoundry.imitation.analysis import Analysis
    from confoundry.policy.network import Networks


class PredictionError(HistoryMethod):
    """A policy and an autoregressive noise, fitted together. It needs no k.

    With r_t = a_t - pi(x_t), it minimises the variance of r_t - sum_j phi_j r_{t-j}. That assumes
    that fresh noise reaches the observation only through the action, a step later.
    """

    name: ClassVar[str] = "prediction-error"
    uses_k: ClassVar[bool] = False

    @property
    def has_shortcut(self) -> bool:
        return True

    def analyse(self, demonstrations: Demonstrations, seed: int, log: Log = discard) -> Analysis:
        from confoundry.imitation.analysis import Analysis

        return Analysis(demonstrations, seed, self, self.history, log)

    def networks_for(self, analysis: Analysis, log: Log) -> tuple[Networks, dict[str, Any]]:
        return analysis.policy_of(self.name), {}


class PredictionErrorIv(PredictionError):
    """`prediction-error` for noise that also moves the same step's observation.

    It minimises the variance of r_t - sum_j phi_j r_{t-j} - g' w_t, where w_t is what the past
    does not predict of the observation. The past then serves as the instrument.
    """

    name: ClassVar[str] = "prediction-error-iv"
