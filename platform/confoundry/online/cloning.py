"""Cloning a log, before PPO and as a term of its loss."""

from collections.abc import Iterator, Sequence

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from confoundry.data.demonstrations import Demonstrations
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import stream_seed
from confoundry.imitation import closed_loop
from confoundry.online.features import logged_actions, visible_columns
from confoundry.online.moments import LIMIT
from confoundry.online.networks import action_units, perceptron_policy
from confoundry.online.settings import PpoSettings
from confoundry.online.strategies import Matching
from confoundry.online.weights import TrajectoryWeights
from confoundry.policy.network import Networks
from confoundry.policy.policy import Policy

ROWS_A_STEP = 256
MOST_EPOCHS, FEWEST_STEPS = 80, 1000
CONTEXT_SAMPLES = 32
DISCRETE_DECAY, CONTINUOUS_DECAY = 0.01, 0.3
"""Weight decay. With less, a robot's clone leans on incidental inputs, and stalls in a context that
the log hardly holds."""
SMOOTHING = 0.02
"""The chance that a discrete clone leaves to other actions, so that PPO still explores."""


def cloning_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Huber's loss on (B, A) standardised actions, or the cross-entropy of (B,) choices."""
    if targets.ndim == 1:
        return torch.nn.functional.cross_entropy(outputs, targets, label_smoothing=SMOOTHING)
    return closed_loop.cloning_loss(outputs, targets)


class Examples:
    """A log as inputs and targets of a policy that also sees the context.

    Args:
        log: with or without the context's columns.
        environment: where the policy will act.
        weights: by which trajectories are drawn. They may change between draws.
        seed: of the contexts from which their scale is taken.
        hidden: the observation entries that the log lacks, or that must not be read from it.

    Attributes:
        scalers: those of `PolicyGraph`, for the policy.
        inputs: (N, D) scaled. An unknown context stands at its mean, 0.
        matching: once set, it supplies the unknown contexts.
    """

    def __init__(
        self,
        log: Demonstrations,
        environment: Environment,
        weights: TrajectoryWeights,
        seed: int,
        hidden: Sequence[int] = (),
    ) -> None:
        observation_space, self.space = environment.spaces
        size = gym.spaces.flatdim(observation_space)
        self.hidden = list(hidden)
        self.log, self.weights = log, weights
        self.matching: Matching | None = None
        observations = log.observations[:, visible_columns(log, size, hidden)]
        actions = logged_actions(log, self.space)
        self.scalers: dict[str, np.ndarray] = {}
        if isinstance(self.space, gym.spaces.Discrete):
            self.targets = torch.as_tensor(actions - self.space.start).long()
            actions = np.eye(self.space.n)[self.targets]
        else:
            least = 0.01 * action_units(self.space)["output_scale"]
            centre, spread = actions.mean(axis=0), np.maximum(actions.std(axis=0), least)
            self.scalers = {"output_mean": centre, "output_scale": spread}
            self.targets = torch.as_tensor((actions - centre) / spread).float()
        mean, scale, shown = np.zeros(size), np.ones(size), np.delete(range(size), self.hidden)
        mean[shown] = observations.mean(axis=0, dtype=float)
        scale[shown] = closed_loop.input_scales(observations, actions, log.time)
        if self.hidden:
            contexts = environment.first_observations(CONTEXT_SAMPLES, stream_seed(seed, "scales"))
            contexts = contexts[:, self.hidden].astype(float)
            mean[self.hidden] = contexts.mean(axis=0)
            scale[self.hidden] = np.where(np.ptp(contexts, axis=0), contexts.std(axis=0), 1)
        self.scalers |= {"input_mean": mean, "input_scale": scale}
        self.inputs = np.zeros((len(log), size), np.float32)
        self.inputs[:, shown] = ((observations - mean[shown]) / scale[shown]).clip(-LIMIT, LIMIT)
        self._corrections = None
        if self.targets.ndim == 2:
            self._corrections = closed_loop.Corrections(self.inputs, self.targets.numpy(), log.time)

    def trajectories(self) -> list[np.ndarray]:
        """Each one's (T, D) inputs."""
        return np.split(self.inputs, self.log.starts[1:])

    def minibatches(
        self, size: int, seed: int, among: np.ndarray | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Endless perturbed inputs and targets. `among` (E,) marks the trajectories to draw."""
        rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        chances = self.weights.values * (1 if among is None else among)
        while True:
            drawn = rng.choice(len(chances), 32 * size, p=chances / chances.sum())
            rows = self.log.starts[drawn] + rng.integers(self.log.lengths[drawn])
            inputs = closed_loop.jittered(torch.from_numpy(self.inputs[rows]), generator)
            targets = self.targets[rows]
            if self._corrections is not None:
                inputs, targets = self._corrections(inputs, targets, generator)
            inputs[:, self.hidden] = 0
            if self.matching is not None:
                mean, scale = (self.scalers[f"input_{n}"][self.hidden] for n in ("mean", "scale"))
                contexts = (self.matching.draw_contexts(drawn, rng) - mean) / scale
                inputs[:, self.hidden] = torch.from_numpy(contexts).float().clamp(-LIMIT, LIMIT)
            yield from zip(inputs.split(size), targets.split(size), strict=True)


def clone(
    examples: Examples, settings: PpoSettings, seed: int, among: np.ndarray | None = None
) -> Policy:
    """A perceptron of `settings`' shape, fitted to `examples`, or to the trajectories `among`.

    Its weights on the context start at 0, and stay there unless `examples` supplies contexts.
    """
    rows = examples.weights.lengths[slice(None) if among is None else among].sum()
    steps = min(settings.cloning_steps, max(FEWEST_STEPS, MOST_EPOCHS * rows // ROWS_A_STEP))
    if examples.matching is not None:  # How the context decides is the hardest part to learn.
        steps = min(settings.cloning_steps, 3 * steps)
    sizes = [examples.inputs.shape[1], *settings.hidden, gym.spaces.flatdim(examples.space)]
    generator = torch.Generator().manual_seed(seed)
    network = Networks(sizes, activation=settings.activation, generator=generator)
    network.layer(0)[0].data[:, examples.hidden] = 0
    decay = DISCRETE_DECAY if examples.targets.ndim == 1 else CONTINUOUS_DECAY
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    minibatches = examples.minibatches(ROWS_A_STEP, seed, among)
    for _ in range(steps):
        inputs, targets = next(minibatches)
        optimizer.zero_grad()
        cloning_loss(network(inputs)[0], targets).backward()
        optimizer.step()
        schedule.step()
    layers = [[part[0] for part in network.layer(index)] for index in range(len(sizes) - 1)]
    return perceptron_policy(
        examples.space,
        [(weight, bias[0]) for weight, bias in layers],
        settings.activation,
        settings.greedy,
        input_limit=LIMIT,
        **examples.scalers,
    )
