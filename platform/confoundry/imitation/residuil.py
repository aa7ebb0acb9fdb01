"""ResiduIL, from "Causal Imitation Learning under Temporally Correlated Noise"."""

from torch import Tensor

from confoundry.imitation.game import play
from confoundry.imitation.methods import Residuil
from confoundry.imitation.training import Trainer
from confoundry.policy.network import Networks


def estimate(trainer: Trainer, k: int) -> Networks:
    options = trainer.options
    assert isinstance(options, Residuil)

    def losses(residual: Tensor, witness: Tensor) -> Tensor:
        policy_loss = 2 * residual * witness.detach() + options.cloning_weight * residual.square()
        adversary_loss = witness.square() - 2 * residual.detach() * witness
        return (policy_loss + adversary_loss).mean()

    return play(trainer, k, losses)
