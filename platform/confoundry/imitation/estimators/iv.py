"""Memoryless instrumental variables."""

from typing import TYPE_CHECKING, Any, ClassVar

from confoundry.imitation.estimators.prediction_error import PredictionErrorIv
from confoundry.imitation.methods import NetworkMethod
from confoundry.method import Log

if TYPE_CHECKING:
    from confoundry.imitation.analysis import Analysis
    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks


class Iv(NetworkMethod):
    """Memoryless two-stage least squares, on features that cloning has learned.

    pi = cloning + W phi(s_t), where W minimises |E[z_t (a_t - pi(s_t))]|^2 plus a ridge, so that
    a weak instrument gives cloning.
    """

    name: ClassVar[str] = "iv"

    noise_model: bool = False
    """Fit an autoregressive noise too: this is `prediction-error-iv` with a history of 1."""

    @property
    def has_shortcut(self) -> bool:
        return True

    def estimate(self, trainer: Trainer, k: int) -> Networks:
        from confoundry.imitation.cloning import clone
        from confoundry.imitation.two_stage import two_stage

        return two_stage(trainer.problem, clone(trainer), k)

    def networks_for(self, analysis: Analysis, log: Log) -> tuple[Networks, dict[str, Any]]:
        if not self.noise_model:
            return super().networks_for(analysis, log)
        same = PredictionErrorIv(**self.model_dump(exclude={"noise_model"}), history=1)
        return same.networks_for(same.analyse(analysis.log, analysis.seed, log), log)
