"""The reward callback that pulls an agent toward confounded demonstrations."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from confoundry.data.demonstrations import Demonstrations
from confoundry.online.balance import AdaptiveWeight
from confoundry.online.critic import Critic
from confoundry.online.features import CriticView, FeatureMap
from confoundry.online.settings import BonusSettings
from confoundry.online.transitions import RewardCallback, Transitions
from confoundry.online.weights import ClosedFormDivergence, TrajectoryWeights


class DivergenceBonus(RewardCallback):
    """Pays r + lambda (mean g - g), where g is a critic of the divergence from the expert.

    With each batch it fits the critic, then moves the trajectory weights to lower the divergence.
    The bonus has mean 0, so it pays nothing for merely stretching or ending an episode.

    Args:
        demonstrations: with or without the context's columns.
        context: the entries of the flat observation that the critic must not see.
        features: replaces the observation and the action as what the critic compares.
        use_reward: False pays the bonus alone, which is pure imitation.
        anneal_steps: the step at which the adaptive weight reaches 0; None keeps it up.
        gamma: the discount in the shaping term.
        options: the fields of `BonusSettings`.
    """

    def __init__(
        self,
        demonstrations: Demonstrations,
        observation_space: gym.Space,
        action_space: gym.Space,
        *,
        context: Sequence[int] = (),
        features: FeatureMap | None = None,
        use_reward: bool = True,
        anneal_steps: int | None = None,
        gamma: float = 0.99,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.settings = BonusSettings.parse(options, "the divergence bonus")
        self.use_reward = use_reward
        self.view = CriticView(
            demonstrations,
            observation_space,
            action_space,
            context,
            features,
            self.settings.done_flag,
        )
        self.critic = Critic(self.view.expert, self.settings, gamma, seed)
        self.weights = TrajectoryWeights(demonstrations.lengths)
        self.adaptive = AdaptiveWeight(anneal_steps)
        self._rng = np.random.default_rng(seed)
        self._batches = 0
        self._metrics: dict[str, float] = {}

    def __call__(self, batch: Transitions) -> np.ndarray:
        rows = self.view.agent_rows(batch)
        if not self.critic.is_scaled:
            self.critic.scale_to(self.view.expert, rows)
        agent, expert = self.critic.encode(rows), self.critic.encode(self.view.expert)
        shares = self.weights.row_shares
        self.critic.fit(agent, expert, shares, self._rng)
        divergence = self.critic.divergence
        with torch.no_grad():
            outputs = (self.critic(agent), self.critic(expert), torch.tensor(shares).float())
        self._search(agent, expert, divergence.relief(*outputs))
        self._batches += 1
        costs = divergence.cost(outputs[0]).double().numpy()
        weight, unit = self._weight_and_unit(batch.rewards)
        self._metrics = {
            "divergence": divergence.estimate(*outputs).item(),
            "bonus_weight": weight,
            "effective_sample_size": self.weights.effective_sample_size,
        }
        rewards = batch.rewards if self.use_reward else 0
        return (rewards + weight * (costs.mean() - costs)) / unit

    def _weight_and_unit(self, rewards: np.ndarray) -> tuple[float, float]:
        if self.settings.bonus_weight != "auto":
            return self.settings.bonus_weight, 1.0
        return self.adaptive.next(rewards) if self.use_reward else (1.0, 1.0)

    def _search(self, agent: Tensor, expert: Tensor, relief: Tensor) -> None:
        settings, weights = self.settings, self.weights
        if settings.search == "mirror":
            weights.mirror_step(relief.double().numpy(), settings.search_step, settings.temperature)
        elif settings.search != "none" and self._batches % settings.search_every == 0:
            features = self.critic.features(agent), self.critic.features(expert)
            divergence = ClosedFormDivergence(*features, weights.lengths, settings.alpha)
            budget = settings.search_budget
            if settings.search == "nevergrad":
                weights.search_with_nevergrad(divergence, settings.temperature, budget, self._rng)
            else:
                weights.search_at_random(divergence, budget, self._rng)

    def metrics(self) -> Mapping[str, float]:
        return self._metrics

    def get_state(self) -> dict[str, Any]:
        return {
            "critic": self.critic.get_state(),
            "logits": self.weights.logits.copy(),
            "adaptive": dataclasses.asdict(self.adaptive),
            # As text, since RLlib's msgpack checkpoints cannot hold its 128-bit numbers.
            "rng": json.dumps(self._rng.bit_generator.state),
            "batches": self._batches,
            "metrics": dict(self._metrics),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.critic.set_state(state["critic"])
        self.weights.logits = np.array(state["logits"])
        # A run whose `steps` were raised fades at its new pace.
        pace = {"anneal_steps": self.adaptive.anneal_steps}
        self.adaptive = AdaptiveWeight(**state["adaptive"] | pace)
        self._rng.bit_generator.state = json.loads(state["rng"])
        self._batches, self._metrics = state["batches"], dict(state["metrics"])
