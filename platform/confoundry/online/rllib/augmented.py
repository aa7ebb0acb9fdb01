"""RLlib's PPO with a reward callback between sampling and learning."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    ENV_RUNNER_SAMPLING_TIMER,
    LEARNER_RESULTS,
    LEARNER_UPDATE_TIMER,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
    TIMERS,
)
from ray.rllib.utils.spaces.space_utils import clip_action, unsquash_action

from confoundry.errors import ConfoundryError
from confoundry.online.transitions import RewardCallback, Transitions

CALLBACK = "reward_callback"
KL_COEFFICIENT = "kl_coefficient"


class AugmentedPPOConfig(PPOConfig):
    """A `PPOConfig` with one more setting, `reward_callback`."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or AugmentedPPO)
        self.reward_callback: RewardCallback | None = None


def with_reward_callback(config: PPOConfig, callback: RewardCallback) -> AugmentedPPOConfig:
    """A copy of `config` whose algorithm learns from the rewards that `callback` gives.

    Each algorithm built from it works on its own copy, `algorithm.reward_callback`.
    """
    if not isinstance(callback, RewardCallback):
        raise ConfoundryError(f"{callback!r} must be an instance of a RewardCallback subclass.")
    is_ppo = isinstance(config, PPOConfig)
    if not is_ppo or not config.enable_env_runner_and_connector_v2 or config.is_multi_agent:
        raise ConfoundryError("Give a single-agent PPOConfig on RLlib's new API stack.")
    augmented = AugmentedPPOConfig()
    augmented.__dict__.update(vars(config.copy(copy_frozen=False)))
    augmented.algo_class, augmented.reward_callback = AugmentedPPO, callback
    return augmented


class AugmentedPPO(PPO):
    """Its checkpoints also hold the callback's state, and the KL coefficient that RLlib drops."""

    @classmethod
    def get_default_config(cls) -> AugmentedPPOConfig:
        return AugmentedPPOConfig(cls)

    def setup(self, config: AugmentedPPOConfig) -> None:
        self.reward_callback: RewardCallback | None = copy.deepcopy(self.config.reward_callback)
        super().setup(config)
        pipeline = self.env_to_module_connector or getattr(self.env_runner, "_env_to_module", None)
        if any(isinstance(piece, MeanStdFilter) for piece in getattr(pipeline, "connectors", ())):
            self.cleanup()
            raise ConfoundryError(
                "MeanStdFilter overwrites the observations, so the reward callback would not see "
                "the environment's units. Normalise inside the RLModule instead."
            )

    def training_step(self) -> None:
        with self.metrics.log_time((TIMERS, ENV_RUNNER_SAMPLING_TIMER)):
            episodes, results = synchronous_parallel_sample(
                worker_set=self.env_runner_group,
                max_env_steps=self.config.total_train_batch_size,
                sample_timeout_s=self.config.sample_timeout_s,
                _uses_new_env_runners=True,
                _return_metrics=True,
            )
        if not episodes:  # Every runner failed; RLlib replaces them before the next step.
            return
        self.metrics.aggregate(results, key=ENV_RUNNER_RESULTS)
        batch = Transitions.concatenate([self._transitions(episode) for episode in episodes])
        rewards = np.split(self.rewards_for(batch), np.flatnonzero(batch.last)[:-1] + 1)
        steps = self.metrics.peek((ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME))
        self.learn_from(steps, episodes=list(map(_with_rewards, episodes, rewards, strict=True)))
        self.env_runner_group.sync_weights(
            from_worker_or_learner_group=self.learner_group, inference_only=True
        )

    def rewards_for(self, batch: Transitions) -> np.ndarray:
        if self.reward_callback is None:
            return batch.rewards
        with self.metrics.log_time((TIMERS, CALLBACK)):
            rewards = np.asarray(self.reward_callback(batch), float)
        if rewards.shape != (len(batch),) or not np.isfinite(rewards).all():
            raise ConfoundryError(
                f"The reward callback must return {len(batch)} finite rewards, one for each step. "
                f"It gave the shape {rewards.shape}; {np.sum(~np.isfinite(rewards))} not finite."
            )
        self.metrics.log_dict(dict(self.reward_callback.metrics()), key=CALLBACK, window=1)
        return rewards

    def learn_from(self, steps_sampled: int, **data: Any) -> None:
        with self.metrics.log_time((TIMERS, LEARNER_UPDATE_TIMER)):
            results = self.learner_group.update(
                **data,
                timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: steps_sampled},
                num_epochs=self.config.num_epochs,
                minibatch_size=self.config.minibatch_size,
                shuffle_batch_per_epoch=self.config.shuffle_batch_per_epoch,
            )
        self.metrics.aggregate(results, key=LEARNER_RESULTS)

    def _transitions(self, episode: SingleAgentEpisode) -> Transitions:
        space, count = self.spaces[DEFAULT_MODULE_ID][1], len(episode)
        observations = _flat(episode.get_observations(), self.spaces[DEFAULT_MODULE_ID][0])
        actions = np.asarray(episode.get_actions())
        if isinstance(space, gym.spaces.Box):
            # An episode holds the policy's draws; these are what RLlib sent the environment.
            if self.config.normalize_actions:
                actions = unsquash_action(actions, space)
            elif self.config.clip_actions:
                actions = clip_action(actions, space)
            actions = actions.reshape(count, -1)
        last = np.arange(count) == count - 1
        return Transitions(
            observations=observations[:-1],
            actions=actions,
            rewards=np.asarray(episode.get_rewards(), float),
            next_observations=observations[1:],
            terminated=last & episode.is_terminated,
            truncated=last & episode.is_truncated,
            last=last,
        )

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, **kwargs)
        return state | self.added_state() if components is None else state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.set_added_state(state)

    def added_state(self) -> dict[str, Any]:
        (first, *_) = self.learner_group.foreach_learner(
            lambda learner: learner.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID].item()
        )
        state = {KL_COEFFICIENT: first.get()}
        if self.reward_callback is not None:
            state[CALLBACK] = self.reward_callback.get_state()
        return state

    def set_added_state(self, state: Mapping[str, Any]) -> None:
        if KL_COEFFICIENT in state:
            value = state[KL_COEFFICIENT]
            self.learner_group.foreach_learner(
                lambda learner: learner.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID].fill_(value)
            )
        if CALLBACK in state and self.reward_callback is not None:
            self.reward_callback.set_state(state[CALLBACK])


def _flat(observations: Sequence[Any], space: gym.Space) -> np.ndarray:
    if not isinstance(space, gym.spaces.Box):
        raise ConfoundryError(
            f"The reward callback needs Box observations, not {space}. "
            "Add RLlib's FlattenObservations connector."
        )
    return np.asarray(observations).reshape(len(observations), -1)


def _with_rewards(episode: SingleAgentEpisode, rewards: np.ndarray) -> SingleAgentEpisode:
    """A shallow copy: a local runner still holds the original, to log its return."""
    old = episode.rewards
    data = np.concatenate([old.data[: old.lookback], rewards]).astype(np.float32)
    copied = copy.copy(episode)
    copied.rewards = InfiniteLookbackBuffer(
        data if old.finalized else list(data), old.lookback, old.space
    )
    return copied
