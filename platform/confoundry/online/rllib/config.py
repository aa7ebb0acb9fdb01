"""Our options in RLlib's terms."""

import torch

from confoundry.errors import ConfoundryError
from confoundry.online.rllib.augmented import AugmentedPPOConfig
from confoundry.online.settings import PpoSettings


def ppo_config(settings: PpoSettings) -> AugmentedPPOConfig:
    """What the fast path and the stock one share. `settings` must be resolved."""
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise ConfoundryError("'device' is cuda, but torch finds no GPU here. Set it to cpu.")
    return AugmentedPPOConfig().training(
        train_batch_size_per_learner=settings.batch_size,
        minibatch_size=settings.minibatch_size,
        num_epochs=settings.epochs,
        lr=settings.learning_rate,
        gamma=settings.gamma,
        lambda_=settings.gae_lambda,
        clip_param=settings.clip,
        entropy_coeff=settings.entropy,
        use_kl_loss=settings.kl_coefficient > 0,
        kl_coeff=settings.kl_coefficient,
        kl_target=settings.kl_target,
        vf_loss_coeff=settings.value_coefficient,
        vf_clip_param=float("inf"),
        grad_clip=settings.max_gradient_norm,
    )
