"""Behavioural cloning, with or without a history."""

from typing import TYPE_CHECKING, Any, ClassVar

from confoundry.errors import ConfoundryError
from confoundry.imitation.methods import HistoryMethod, NetworkMethod
from confoundry.imitation.settings import Training
from confoundry.method import Log

if TYPE_CHECKING:
    from confoundry.imitation.analysis import Analysis
    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks


class Bc(NetworkMethod):
    """Behavioural cloning on the current observation.

    Minimises |a_t - pi(s_t)|^2, or the cross-entropy for discrete actions.
    """

    name: ClassVar[str] = "bc"
    uses_k: ClassVar[bool] = False
    handles_discrete: ClassVar[bool] = True

    robust: bool = False
    """For continuous actions and no history: train as the PPO methods' clone is, to stay on course
    in closed loop. That blunts any feedback on a quantity which the expert holds almost still."""

    def estimate(self, trainer: Trainer, k: int) -> Networks:
        from confoundry.imitation.cloning import clone, robust_clone

        if self.robust:
            if trainer.problem.log.discrete or self.window(k) > 1:
                raise ConfoundryError("'robust' needs continuous actions, and no history.")
            return robust_clone(trainer)
        return clone(trainer, self.window(k))

    def networks_for(self, analysis: Analysis, log: Log) -> tuple[Networks, dict[str, Any]]:
        own = self.model_dump(include=set(Training.model_fields))
        if self.window(1) == 1 and not self.robust and own == analysis.options.model_dump():
            analysis.trainer.log = log
            return analysis.cloned, {}  # The diagnostics need the same network.
        return super().networks_for(analysis, log)


class BcSeq(HistoryMethod, Bc):
    """Behavioural cloning on a history of observations.

    Minimises |a_t - pi(x_t)|^2, or the cross-entropy for discrete actions.
    """

    name: ClassVar[str] = "bc-seq"
