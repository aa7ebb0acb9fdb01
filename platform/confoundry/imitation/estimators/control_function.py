"""The prediction-error method for a whole network, with a control function for the noise."""

from typing import TYPE_CHECKING, Any, ClassVar

from confoundry.imitation.estimators.prediction_error import PredictionError
from confoundry.method import Log

if TYPE_CHECKING:
    from confoundry.imitation.analysis import Analysis
    from confoundry.policy.network import Networks


class ControlFunction(PredictionError):
    """The prediction-error method for rules as intricate as a robot's. It needs no k.

    With r_t = a_t - pi(x_t) and the observation's innovation w_t, it trains the whole network on
    r_t - sum_j Phi_j r_{t-j} - G w_t, and fits Phi and G once an epoch. With a horizon k, the noise
    model also has k lags of G w.
    It sees the past of columns that drift; and of all, if `history` is given or the log needs it.
    """

    name: ClassVar[str] = "control-function"

    correct: bool = True
    """Also make the residual orthogonal to the history up to t-k, if `k` is given or the policy
    sees every column's past. From that it could rebuild the noise at no cost."""

    def networks_for(self, analysis: Analysis, log: Log) -> tuple[Networks, dict[str, Any]]:
        analysis.problem.rows(1)
        return analysis.control_function(self.given_k, self.correct), {}
