"""`auto`: the simplest member of the prediction-error family that the log supports."""

from typing import TYPE_CHECKING, Any, ClassVar

from confoundry.imitation.estimators.prediction_error import PredictionError
from confoundry.method import Log, discard

if TYPE_CHECKING:
    from confoundry.data.demonstrations import Demonstrations
    from confoundry.imitation.analysis import Analysis
    from confoundry.policy.network import Networks
    from confoundry.policy.policy import Policy

REASONS = {
    "bc": "no model of the noise both predicts held-out actions better and gives another rule",
    "prediction-error": "the noise lasts from step to step, and allowing for that changes the rule",
    "prediction-error-iv": "the noise also moves the same step's observations",
    "control-function": "the actions are noisy, and the rule needs a whole network",
    "bc-seq": "the actions are discrete, and the history predicts them clearly better",
}


class Auto(PredictionError):
    """The default: cloning, or a prediction-error method if held-out data speaks for one.

    It compares `bc`, `prediction-error`, `prediction-error-iv` and `control-function` by their
    held-out prediction error, and needs no k.
    """

    name: ClassVar[str] = "auto"
    handles_discrete: ClassVar[bool] = True

    def networks_for(self, analysis: Analysis, log: Log) -> tuple[Networks, dict[str, Any]]:
        choice = analysis.choice
        return choice.networks, {"estimator": choice.name, "reason": REASONS[choice.name]}

    def fit(self, demonstrations: Demonstrations, seed: int, log: Log = discard) -> Policy:
        """The policy carries its diagnostics, which cost little once the choice is made."""
        from confoundry.imitation.diagnostics.diagnosis import diagnosed

        analysis = self.analyse(demonstrations, seed, log)
        return diagnosed(self.fit_analysed(analysis, log), analysis, self.given_k)
