"""Memoryless instrumental variables."""

from confoundry.imitation.bc import clone
from confoundry.imitation.correction import Corrector
from confoundry.imitation.innovations import state_innovations
from confoundry.imitation.methods import Iv
from confoundry.imitation.training import Trainer
from confoundry.policy.network import Networks


def estimate(trainer: Trainer, k: int) -> Networks:
    assert isinstance(trainer.options, Iv)
    problem, cloned = trainer.problem, clone(trainer)
    if trainer.options.noise_model:
        return Corrector(problem, cloned, state_innovations(trainer)).with_noise_model(k)
    return Corrector(problem, cloned).two_stage(k)
