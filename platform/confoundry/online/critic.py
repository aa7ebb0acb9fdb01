"""The network that tells the agent's steps from the expert's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import tree
from torch import Tensor, nn

from confoundry.online.features import CriticRows
from confoundry.online.moments import RunningMoments
from confoundry.online.settings import CriticSettings, divergence_class
from confoundry.policy.network import Networks

FIRST_STEPS = 60
"""A new critic takes at least this many steps before anything is paid on its word."""


class Critic(nn.Module):
    """g(s, a), plus gamma h(s') - h(s) with `shaping`, where h is 0 in a terminal state.

    Its inputs are one matrix from `encode`: the columns for g, then any for h.
    """

    def __init__(self, expert: CriticRows, settings: CriticSettings, gamma: float, seed: int):
        super().__init__()
        self.settings, self.gamma = settings, gamma
        self.divergence = divergence_class(settings.divergence)(settings.alpha)
        generator = torch.Generator().manual_seed(seed)

        def network(inputs: int) -> Networks:
            sizes = [inputs, *settings.critic_hidden, 1]
            return Networks(sizes, activation="relu", generator=generator)

        self.pair_size, state_size = expert.pairs.shape[1], expert.states.shape[1]
        self.pair_moments = RunningMoments(self.pair_size)
        self.state_moments = RunningMoments(state_size)
        self.g = network(self.pair_size)
        self.h = network(state_size) if settings.shaping and state_size else None
        nn.init.constant_(self.g.layer(-1)[1], self.divergence.neutral)
        rate = settings.critic_learning_rate
        self.optimizer = torch.optim.Adam(self.parameters(), rate, fused=True)

    @property
    def is_scaled(self) -> bool:
        return bool(self.pair_moments.count)

    def scale_to(self, *sides: CriticRows) -> None:
        """Fix the scaling. It takes both sides, as the expert may never vary some entry."""
        for rows in sides:
            self.pair_moments.update(torch.as_tensor(rows.pairs))
            if self.h is not None:
                self.state_moments.update(torch.as_tensor(rows.states))

    def encode(self, rows: CriticRows) -> Tensor:
        columns = [self.pair_moments(torch.as_tensor(rows.pairs))]
        if self.h is not None:
            columns += [
                self.state_moments(torch.tensor(s)) for s in (rows.states, rows.next_states)
            ]
            columns.append(self.gamma * torch.as_tensor(~rows.terminated)[:, None])
        return torch.cat(columns, dim=1)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.g(inputs[:, : self.pair_size]).flatten()
        if self.h is None:
            return outputs
        both_states = torch.cat(inputs[:, self.pair_size : -1].chunk(2, dim=1))
        now, following = self.h(both_states).flatten().chunk(2)
        return outputs + inputs[:, -1] * following - now

    @torch.no_grad()
    def features(self, inputs: Tensor) -> np.ndarray:
        """The last hidden layer of g, and a constant: g is linear in these."""
        hidden = self.g.features(inputs[:, : self.pair_size])[0].numpy()
        return np.column_stack([hidden, np.ones(len(hidden), np.float32)])

    def fit(
        self, agent: Tensor, expert: Tensor, shares: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Raise the divergence's estimate, drawing each expert row by its share."""
        steps, size = self.settings.critic_steps, self.settings.critic_batch_size
        shape = (steps if self.optimizer.state else max(steps, FIRST_STEPS), size)
        agent_draws = torch.from_numpy(rng.integers(len(agent), size=shape))
        expert_draws = torch.from_numpy(rng.choice(len(expert), size=shape, p=shares))
        for agent_rows, expert_rows in zip(agent_draws, expert_draws, strict=True):
            outputs = self(torch.cat([agent[agent_rows], expert[expert_rows]]))
            loss = -self.divergence.estimate(*outputs.split(size))
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()

    def get_state(self) -> dict[str, Any]:
        state = {"network": dict(self.state_dict()), "optimizer": self.optimizer.state_dict()}
        return tree.map_structure(lambda x: x.numpy().copy() if torch.is_tensor(x) else x, state)

    def set_state(self, state: Mapping[str, Any]) -> None:
        tensors = tree.map_structure(
            lambda x: torch.tensor(x) if isinstance(x, np.ndarray) else x, dict(state)
        )
        self.load_state_dict(tensors["network"])
        self.optimizer.load_state_dict(tensors["optimizer"])
