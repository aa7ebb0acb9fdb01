"""DeepGMM, from "Deep Generalized Method of Moments for Instrumental Variable Analysis"."""

from torch import Tensor

from confoundry.imitation.game import play
from confoundry.imitation.training import Trainer
from confoundry.policy.network import Networks


def estimate(trainer: Trainer, k: int) -> Networks:
    def losses(residual: Tensor, witness: Tensor) -> Tensor:
        moment = witness * residual.detach()
        policy_loss = residual * witness.detach()
        adversary_loss = moment.square() / 4 - moment
        return (policy_loss + adversary_loss).mean()

    return play(trainer, k, losses)
