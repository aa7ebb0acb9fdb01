"""The only package that knows RLlib."""

from confoundry.online.rllib.augmented import (
    AugmentedPPO,
    AugmentedPPOConfig,
    with_reward_callback,
)

__all__ = ["AugmentedPPO", "AugmentedPPOConfig", "with_reward_callback"]
