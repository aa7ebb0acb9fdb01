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
from confoundry.online.transitions import RewardCallback, Transitions, paid_rewards

CALLBACK = "reward_callback"
KL_COEFFICIENT = "kl_coefficient"
STEPS = "steps_sampled"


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
        self.steps_sampled = 0
        pipeline = self.config.build_env_to_module_connector(spaces=self.spaces)
        if any(isinstance(piece, MeanStdFilter) for piece in pipeline.connectors):
            self.cleanup()
            raise ConfoundryError(
                "MeanStdFilter overwrites the observations, so the reward callback would not see "
                "the environment's units. Normalise inside the RLModule instead."
            )

    def training_step(self) -> None:
        config = self.config
        with self.metrics.log_time((TIMERS, ENV_RUNNER_SAMPLING_TIMER)):
            episodes = self._sample()
        if not episodes:  # Every runner failed; RLlib replaces them before the next step.
            return
        batch = Transitions.concatenate([self._transitions(episode) for episode in episodes])
        self.steps_sampled += len(batch)
        with self.metrics.log_time((TIMERS, CALLBACK)):
            rewards = paid_rewards(self.reward_callback, batch)
        if self.reward_callback is not None:
            self.metrics.log_dict(dict(self.reward_callback.metrics()), key=CALLBACK, window=1)
        by_episode = np.split(rewards, np.flatnonzero(batch.last)[:-1] + 1)
        with self.metrics.log_time((TIMERS, LEARNER_UPDATE_TIMER)):
            results = self.learner_group.update(
                episodes=list(map(_with_rewards, episodes, by_episode, strict=True)),
                timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: self.steps_sampled},
                num_epochs=config.num_epochs,
                minibatch_size=config.minibatch_size,
                shuffle_batch_per_epoch=config.shuffle_batch_per_epoch,
            )
        self.metrics.aggregate(results, key=LEARNER_RESULTS)
        self.share_weights()

    def share_weights(self) -> None:
        """Send the learner's weights to the env runners."""
        self.env_runner_group.sync_weights(
            from_worker_or_learner_group=self.learner_group, inference_only=True
        )

    def _sample(self) -> list[SingleAgentEpisode]:
        group, episodes = self.env_runner_group, list[SingleAgentEpisode]()
        while sum(map(len, episodes)) < self.config.total_train_batch_size:
            replies = group.foreach_env_runner(
                lambda runner: (runner.sample(), runner.get_metrics()),
                local_env_runner=not group.num_remote_env_runners(),
                timeout_seconds=self.config.sample_timeout_s,
            )
            if not replies:
                break
            episodes += [episode for sampled, _ in replies for episode in sampled]
            self.metrics.aggregate([metrics for _, metrics in replies], key=ENV_RUNNER_RESULTS)
        return episodes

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
        state = {KL_COEFFICIENT: first.get(), STEPS: self.steps_sampled}
        if self.reward_callback is not None:
            state[CALLBACK] = self.reward_callback.get_state()
        return state

    def set_added_state(self, state: Mapping[str, Any]) -> None:
        self.steps_sampled = state.get(STEPS, self.steps_sampled)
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
