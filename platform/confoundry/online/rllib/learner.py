"""RLlib's PPO learner with the same loss, in a tight loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo.ppo import LEARNER_RESULTS_KL_KEY
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import ENTROPY_KEY
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from confoundry.envs.rollout import stream_seed
from confoundry.errors import ConfoundryError
from confoundry.online.advantages import estimate_advantages
from confoundry.online.gradient import compiled, gradient_of
from confoundry.online.rllib.module import FlatActorCritic
from confoundry.online.transitions import Transitions


@dataclass(frozen=True)
class TrainingBatch:
    """`samples` are the policy's own draws, before they became the environment's actions."""

    transitions: Transitions
    samples: np.ndarray


class FastLearner(PPOTorchLearner):
    """`learner_config_dict` has `compile`, `normalize_observations` and `seed`."""

    def build(self) -> None:
        super().build()
        self.network: FlatActorCritic = self.module[DEFAULT_MODULE_ID]
        self.distribution = self.network.get_train_action_dist_cls().from_logits
        self.gradient = gradient_of(self.loss, self.config.grad_clip)
        self._compile_next = self.config.learner_config_dict["compile"]

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        weights = [self.module[module_id].weights]
        self.register_optimizer(
            module_id=module_id,
            optimizer=torch.optim.Adam(weights, eps=1e-5, fused=True),
            params=weights,
            lr_or_lr_schedule=config.lr,
        )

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
    ) -> Tensor:
        """RLlib's PPO loss, with no cap on the value error."""
        config = self.config
        outputs, values = self.network.heads(weights, observations)
        policy = self.distribution(outputs)
        ratios = (policy.logp(samples) - old_log_probabilities).exp()
        clipped = ratios.clamp(1 - config.clip_param, 1 + config.clip_param)
        losses = -torch.min(ratios * advantages, clipped * advantages)
        losses = losses + config.vf_loss_coeff * (values - targets).square()
        if config.entropy_coeff:
            losses = losses - config.entropy_coeff * policy.entropy()
        if config.use_kl_loss:
            losses = losses + kl_coefficient * self.distribution(old_outputs).kl(policy)
        return losses.mean()

    @torch.no_grad()
    def prepare(self, batch: TrainingBatch) -> list[Tensor]:
        """The columns that `loss` takes. The running moments take in the batch on the way."""
        network, steps = self.network, batch.transitions
        observations, samples = self._tensor(steps.observations), self._tensor(batch.samples)
        old_outputs = network.forward_train({Columns.OBS: observations})[Columns.ACTION_DIST_INPUTS]
        values, next_values = (
            network.compute_values({Columns.OBS: rows}).cpu().numpy()
            for rows in (observations, self._tensor(steps.next_observations))
        )
        advantages = estimate_advantages(
            steps, values, next_values, self.config.gamma, self.config.lambda_
        )
        targets = self._tensor(advantages + values)[:, None]
        # After the old outputs: a change of scale moves the policy, and the clipping must see it.
        if self.config.learner_config_dict["normalize_observations"]:
            network.observation_moments.update(observations)
        network.return_moments.update(targets)
        return [
            network.observation_moments(observations),
            samples,
            old_outputs,
            self.distribution(old_outputs).logp(samples),
            self._tensor((advantages - advantages.mean()) / (advantages.std() or 1)).float(),
            network.return_moments(targets)[:, 0],
        ]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._device)

    def update(self, *, training_data: TrainingData, timesteps: dict[str, int], **_: Any) -> Any:
        columns = self.prepare(training_data.batch)
        self.before_gradient_based_update(timesteps=timesteps)
        self._descend(columns, timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME])
        if not self.network.weights.isfinite().all():
            raise ConfoundryError(
                "The policy's weights are no longer finite. Lower 'learning_rate', "
                "or set 'max_gradient_norm'."
            )
        with torch.no_grad():
            observations, _samples, old_outputs, *_rest = columns
            policy = self.distribution(self.network.heads(self.network.weights, observations)[0])
            statistics = {
                LEARNER_RESULTS_KL_KEY: self.distribution(old_outputs).kl(policy).mean().item(),
                ENTROPY_KEY: policy.entropy().mean().item(),
            }
        self.metrics.log_dict(statistics, key=DEFAULT_MODULE_ID, window=1)
        self.after_gradient_based_update(timesteps=timesteps)
        return self.metrics.reduce()

    def _descend(self, columns: list[Tensor], step: int) -> None:
        rows, size = len(columns[0]), self.config.minibatch_size
        parameter, optimizer = self.network.weights, self.get_optimizer()
        shared = (parameter.detach(), self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID].detach())
        if self._compile_next:
            self.gradient = compiled(self.gradient, [*shared, *(c[:size] for c in columns)])
            self._compile_next = False
        seed = stream_seed(self.config.learner_config_dict["seed"], f"shuffle at {step}")
        generator = torch.Generator().manual_seed(seed)
        for _ in range(self.config.num_epochs):
            # Whole minibatches only, since the compiled gradient takes one shape.
            order = torch.randperm(rows, generator=generator)[: rows - rows % size]
            for minibatch in zip(*(column[order].split(size) for column in columns), strict=True):
                parameter.grad = self.gradient(*shared, *minibatch)
                optimizer.step()
