"""RLlib's PPO learner with the same loss, in a tight loop."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo.ppo import LEARNER_RESULTS_KL_KEY
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from confoundry.envs.rollout import stream_seed
from confoundry.errors import ConfoundryError
from confoundry.imitation.adam import AdamW
from confoundry.online.advantages import estimate_advantages
from confoundry.online.cloning import Examples, cloning_loss
from confoundry.online.gradient import (
    UPDATES_BEFORE_COMPILING,
    UPDATES_THAT_REPAY_COMPILING,
    compiled,
    gradient_of,
)
from confoundry.online.rllib.module import FlatActorCritic
from confoundry.online.rllib.runner import Fragment
from confoundry.online.settings import PpoSettings

CLONING_ROWS = 128
GREATEST_IMPORTANCE = 2.0
"""Of a step that an earlier policy took. The cap bounds the gradient's variance."""


class FastLearner(PPOTorchLearner):
    """`learner_config_dict` has `settings`, which are resolved, and `seed`.

    Attributes:
        examples: set it to add the fading cloning term of "Learning Complex Dexterous
            Manipulation with Deep Reinforcement Learning and Demonstrations".
        path: how gradients are taken: "compiled", "eager", or "eager, no compiler".
    """

    examples: Examples | None = None
    path = "eager"

    def build(self) -> None:
        self.settings: PpoSettings = self.config.learner_config_dict["settings"]
        super().build()
        self.network: FlatActorCritic = self.module[DEFAULT_MODULE_ID]
        self.distribution = self.network.get_train_action_dist_cls().from_logits
        self.gradient = gradient_of(self.loss, self.config.grad_clip)
        self.kl_coefficient: Tensor = self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID]

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        # Asking RLlib for the GPU would start a Ray with Ray's defaults.
        weights = [self.module[module_id].to(self.settings.device).weights]
        self.adam = AdamW(weights, epsilon=1e-5)

    @property
    def adam_state(self) -> dict[str, Tensor]:
        """Its own tensors, under the names that `torch.optim.Adam` gives them."""
        adam = self.adam
        return {"step": adam.steps[0], "exp_avg": adam.means[0], "exp_avg_sq": adam.squares[0]}

    def loss(
        self,
        weights: Tensor,
        kl_coefficient: Tensor,
        observations: Tensor,
        samples: Tensor,
        old_outputs: Tensor,
        old_log_probabilities: Tensor,
        advantages: Tensor,
        targets: Tensor,
        *cloning: Tensor,
    ) -> Tensor:
        """RLlib's PPO loss, with no cap on the value error.

        `cloning`, if given, is that term's weight, inputs and targets.
        """
        config, network = self.config, self.network
        outputs, values = network.heads(weights, observations)
        policy = self.distribution(outputs)
        ratios = (policy.logp(samples) - old_log_probabilities).exp()
        clipped = ratios.clamp(1 - config.clip_param, 1 + config.clip_param)
        losses = -torch.min(ratios * advantages, clipped * advantages)
        losses = losses + config.vf_loss_coeff * (values - targets).square()
        if config.entropy_coeff:
            losses = losses - config.entropy_coeff * policy.entropy()
        if config.use_kl_loss:
            losses = losses + kl_coefficient * self.distribution(old_outputs).kl(policy)
        if not cloning:
            return losses.mean()
        weight, inputs, logged = cloning
        predicted = network.perceptron(network.unpack(weights)[0], inputs)
        return losses.mean() + weight * cloning_loss(predicted, logged)

    @torch.no_grad()
    def prepare(
        self, batch: Fragment, next_progress: np.ndarray, behaviour: np.ndarray | None = None
    ) -> list[Tensor]:
        """The columns that `loss` takes. The running moments take in the batch on the way.

        Args:
            batch: with the rewards to learn from.
            next_progress: (N, 2) after each step.
            behaviour: (N,) the samples' log probabilities, if an earlier policy drew them. It
                weighs the advantages, while the clipping keeps to the present policy: the decoupled
                objective of "Batch size-invariance for policy optimization".
        """
        network, steps = self.network, batch.transitions
        observations, progress = self._tensor(steps.observations), self._tensor(batch.progress)
        samples = network.standardised_samples(self._tensor(batch.samples))
        if network.progress_moments is not None and not network.progress_moments.count:
            network.progress_moments.update(progress)
        old_outputs, values = network.heads(network.weights, network.inputs(observations, progress))
        following = network.inputs(*map(self._tensor, (steps.next_observations, next_progress)))
        values, next_values = (
            network.return_moments.restore(standardised).cpu().numpy()
            for standardised in (values, network.heads(network.weights, following)[1])
        )
        advantages = estimate_advantages(
            steps, values, next_values, self.config.gamma, self.config.lambda_
        )
        targets = self._tensor(advantages + values)[:, None]
        # After the old outputs: a change of scale moves the policy, and the clipping must see it.
        if self.settings.normalize_observations and self.settings.start == "scratch":
            network.observation_moments.update(observations)
        if network.progress_moments is not None:
            network.progress_moments.update(progress)
        network.return_moments.update(targets)
        present = self.distribution(old_outputs).logp(samples)
        gains = self._tensor((advantages - advantages.mean()) / (advantages.std() or 1)).float()
        if behaviour is not None:
            gains *= (present - self._tensor(behaviour)).exp().clamp(max=GREATEST_IMPORTANCE)
        inputs, targets = network.inputs(observations, progress), network.return_moments(targets)
        return [inputs, samples, old_outputs, present, gains, targets[:, 0]]

    def _tensor(self, array: np.ndarray | Tensor | float) -> Tensor:
        return torch.as_tensor(array, device=self.network.weights.device)

    def learn(self, columns: list[Tensor], step: int, share_done: float) -> None:
        """An iteration's updates. `step` and `share_done` are as they were before the batch."""
        self._descend(columns, step, share_done)
        if not self.network.weights.isfinite().all():
            raise ConfoundryError(
                "The policy's weights are no longer finite. Lower 'learning_rate', "
                "or set 'max_gradient_norm'."
            )
        if self.config.use_kl_loss:
            with torch.no_grad():
                outputs, _ = self.network.heads(self.network.weights, columns[0])
                moved = self.distribution(columns[2]).kl(self.distribution(outputs)).mean().item()
            self.metrics.log_value((DEFAULT_MODULE_ID, LEARNER_RESULTS_KL_KEY), moved, window=1)
            self.after_gradient_based_update(timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: step})

    def _descend(self, columns: list[Tensor], step: int, share_done: float) -> None:
        settings, rows, size = self.settings, len(columns[0]), self.settings.minibatch_size
        weights, seed = self.network.weights.detach(), self.config.learner_config_dict["seed"]
        value_rate = settings.value_learning_rate or settings.learning_rate
        rate = value_rate * (1 - settings.decay * share_done)
        # Adam steps one vector at one rate, so the policy's part is drawn back to its own.
        warm = step >= settings.warm_up * settings.batch_size
        policy_share = warm * settings.learning_rate / value_rate
        shares = torch.where(self.network.is_policy(), policy_share, 1.0).to(weights)
        generator = torch.Generator().manual_seed(stream_seed(seed, f"shuffle at {step}"))
        compiles = self._wants_compiling(step)
        examples_seed = stream_seed(seed, f"examples at {step}")
        cloning = self._cloning_terms(examples_seed, share_done, compiles)
        for _ in range(settings.epochs):
            # Whole minibatches only, since the compiled gradient takes one shape.
            order = torch.randperm(rows, generator=generator)[: rows - rows % size]
            for minibatch in zip(*(column[order].split(size) for column in columns), strict=True):
                inputs = (weights, self.kl_coefficient.detach(), *minibatch, *next(cloning))
                if self.path == "eager" and compiles:
                    eager, self.gradient = self.gradient, compiled(self.gradient, inputs)
                    self.path = "eager, no compiler" if self.gradient is eager else "compiled"
                before = None if policy_share == 1 else weights.clone()
                self.adam.step([self.gradient(*inputs)], rate)
                if before is not None:
                    torch.lerp(before, weights, shares, out=weights)

    def _wants_compiling(self, step: int) -> bool:
        settings = self.settings
        if settings.compile != "auto":
            return settings.compile
        rate = settings.epochs / settings.minibatch_size
        repays = settings.steps * rate >= UPDATES_BEFORE_COMPILING + UPDATES_THAT_REPAY_COMPILING
        return settings.device == "cpu" and repays and step * rate >= UPDATES_BEFORE_COMPILING

    def _cloning_terms(
        self, seed: int, share_done: float, compiles: bool
    ) -> Iterator[tuple[Tensor, ...]]:
        size = self.settings.cloning_weight * max(0.0, 1 - share_done / self.settings.anneal)
        # A compiled gradient has one signature, so there the term stays, with a weight of 0.
        kept = size or (self.settings.cloning_weight and compiles)
        if self.examples is None or not kept:
            return repeat(())
        weight = self._tensor(size)
        minibatches = self.examples.minibatches(CLONING_ROWS, seed)
        return ((weight, *map(self._tensor, minibatch)) for minibatch in minibatches)
