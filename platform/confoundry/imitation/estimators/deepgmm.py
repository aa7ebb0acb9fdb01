"""DeepGMM, from "Deep Generalized Method of Moments for Instrumental Variable Analysis"."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field, PositiveFloat

from confoundry.imitation.estimators.game import play
from confoundry.imitation.methods import HistoryMethod

if TYPE_CHECKING:
    from torch import Tensor

    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks


class DeepGmm(HistoryMethod):
    """DeepGMM: the optimally weighted moment game.

    min_pi max_f E[f(z_t) r_t] - E[f(z_t)^2 r_t^2] / 4, where r_t = a_t - pi(x_t), and the second
    r_t is held fixed.
    """

    name: ClassVar[str] = "deepgmm"

    batch_size: int = Field(256, ge=2, le=50_000)
    learning_rate: PositiveFloat = 1e-3

    def estimate(self, trainer: Trainer, k: int) -> Networks:
        def losses(residual: Tensor, witness: Tensor) -> Tensor:
            moment = witness * residual.detach()
            policy_loss = residual * witness.detach()
            adversary_loss = moment.square() / 4 - moment
            return (policy_loss + adversary_loss).mean()

        return play(trainer, k, self.window(k), losses)
