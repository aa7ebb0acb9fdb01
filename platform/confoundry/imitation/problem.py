"""A log made ready for learning: scaled tensors, history features, instruments and splits."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from confoundry.data.demonstrations import Demonstrations
from confoundry.data.windows import window_rows
from confoundry.errors import ConfoundryError
from confoundry.policy.graph import PolicyGraph, history_features
from confoundry.policy.network import Networks
from confoundry.policy.policy import Policy
from confoundry.policy.storage import PolicySpec

CHUNK_ROWS = 50_000
"""The most rows whose features exist at once, so that memory follows the log's own size."""
INSTRUMENT_HISTORY = 4
MIN_STEPS = 10
MIN_LAGGED_STEPS = 50
MAX_BLOCK_STEPS = 200
VALIDATION_SHARE = 8
MAX_VALIDATION_ROWS = 20_000
MAX_SAMPLE_ROWS = 200_000
INPUT_MARGIN = 2.0
LEAST_VARIANCE = 0.05
"""Distances are relative to a rule's variance, or to this share of the actions' if that is more."""


@dataclass(frozen=True)
class Scaler:
    """Standardises (N, D) values, column by column."""

    mean: np.ndarray
    scale: np.ndarray
    limit: np.ndarray
    """A margin beyond the furthest scaled value seen; 0 for a constant, which is then ignored."""

    @classmethod
    def of(cls, values: np.ndarray) -> Scaler:
        mean, low, high = values.mean(axis=0), values.min(axis=0), values.max(axis=0)
        varies = high - low > 1e-13 * np.maximum(abs(low), abs(high))
        scale = np.where(varies, values.std(axis=0), 1.0)
        return cls(mean, scale, varies * INPUT_MARGIN * np.maximum(high - mean, mean - low) / scale)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.scale * (self.limit > 0)).astype(np.float32)


class Problem:
    """A scaled log. Methods work on row numbers, and ask for a chunk's features at a time.

    Attributes:
        log: the demonstrations.
        states: (N, D) standardised observations.
        actions: (N, A) standardised actions, or one-hot ones.
        rng: draws rows.
        generator: draws weights and noise.
    """

    def __init__(self, log: Demonstrations, seed: int = 0, device: str = "cpu") -> None:
        if len(log) < MIN_STEPS:
            raise ConfoundryError(f"{log.source} has {len(log)} steps; fitting needs {MIN_STEPS}.")
        if device == "cuda" and not torch.cuda.is_available():
            raise ConfoundryError("'device' is cuda, but torch finds no GPU. Use auto or cpu.")
        self.log = log
        self.device = torch.device(
            "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        )
        self.seed = seed
        self._start_drawing()
        self.state_scaler = Scaler.of(log.observations)
        later = log.time[1:] > 0
        changes = np.diff(log.observations, axis=0)[later]
        self.change_scaler = Scaler.of(changes if later.any() else np.zeros_like(log.observations))
        self.states = self.tensor(self.state_scaler(log.observations))
        if log.action_labels is None:
            self.action_scaler = Scaler.of(log.actions)
            self.actions = self.tensor(self.action_scaler(log.actions))
        else:
            self.actions = self.tensor(np.eye(len(log.action_labels), dtype="f")[log.actions])

    def _start_drawing(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self.generator = torch.Generator().manual_seed(self.seed)

    def reseeded(self) -> Self:
        """The same problem with new generators, so that one fit's draws never change another's."""
        fresh = copy.copy(self)
        fresh._start_drawing()
        return fresh

    def tensor(self, values: np.ndarray) -> Tensor:
        """An array on the problem's device."""
        return torch.as_tensor(values, device=self.device)

    @cached_property
    def blocks(self) -> np.ndarray:
        """(N,) each row's block. Long episodes are cut up, so that even one can be split."""
        size = np.clip(len(self.log) // 40, 1, MAX_BLOCK_STEPS)
        pieces = -(-self.log.lengths // size)
        episode = self.log.episode_of_row
        within = self.log.time * pieces[episode] // self.log.lengths[episode]
        return (np.cumsum(pieces) - pieces)[episode] + within

    def folds(self, count: int) -> np.ndarray:
        """(N,) a random fold for each row: by episode if there are enough, else by block."""
        lengths = self.log.lengths
        by_episode = lengths.max() * 2 * count <= lengths.sum()
        groups = self.log.episode_of_row if by_episode else self.blocks
        return (self.rng.permutation(groups[-1] + 1) % count)[groups]

    @cached_property
    def held_out(self) -> np.ndarray:
        """(N,) whether a row is kept back, for choosing the best epoch and among candidates."""
        count = max(VALIDATION_SHARE, len(self.log) // MAX_VALIDATION_ROWS)
        return self.reseeded().folds(count) == 0

    def rows(self, lag: int = 0) -> np.ndarray:
        """The rows that have `lag` earlier steps in their episode."""
        rows = np.flatnonzero(self.log.time >= lag)
        if lag and len(rows) < MIN_LAGGED_STEPS:
            raise ConfoundryError(
                f"{self.log.source} has too little data for k={lag}: {len(rows)} steps have that "
                f"many before them in their episode (the longest has {self.log.lengths.max()}), "
                f"and {MIN_LAGGED_STEPS} are needed. Lower k, or log longer episodes."
            )
        return rows

    def split(self, lag: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation rows. Where either would be empty, both are all the rows."""
        rows = self.rows(lag)
        held = self.held_out[rows]
        return (rows[~held], rows[held]) if 0 < held.sum() < len(rows) else (rows, rows)

    def sample(self, rows: np.ndarray, size: int = MAX_SAMPLE_ROWS) -> np.ndarray:
        """About `size` of `rows` at most, as whole blocks spread over the log."""
        return rows[self.blocks[rows] % -(-len(rows) // size) == 0] if len(rows) > size else rows

    def input_scaler(self, history: int) -> Scaler:
        parts = [self.state_scaler] + [self.change_scaler] * (history - 1)
        columns = zip(*((part.mean, part.scale, part.limit) for part in parts), strict=True)
        return Scaler(*map(np.concatenate, columns))

    def windows(self, rows: np.ndarray, history: int) -> np.ndarray:
        return self.log.observations[window_rows(self.log.time, history, rows)]

    def features(self, windows: np.ndarray) -> Tensor:
        """(B, H, D) raw observations -> (B, H * D) as the saved policy will scale them."""
        raw = history_features(torch.as_tensor(windows)).numpy()
        return self.tensor(self.input_scaler(windows.shape[1])(raw))

    def inputs(self, rows: np.ndarray, history: int) -> Tensor:
        """(B, history * D) a policy's input: the newest observation, then each step's change."""
        return self.states[rows] if history == 1 else self.features(self.windows(rows, history))

    def lagged(self, values: Tensor, rows: np.ndarray, lags: np.ndarray) -> Tensor:
        """(B, len(lags) * width) `values` that many steps back; 0 before the episode's start."""
        inside = self.log.time[rows, None] >= lags
        earlier = values.index_select(
            0, self.tensor(np.where(inside, rows[:, None] - lags, 0).ravel())
        )
        return earlier.mul_(self.tensor(inside.reshape(-1, 1))).view(len(rows), -1)

    def instruments(self, rows: np.ndarray, k: int) -> Tensor:
        """The last few observations and actions up to t-k, for rows from `rows(k)`."""
        actions = self.lagged(self.actions, rows, k + np.arange(INSTRUMENT_HISTORY))
        return torch.cat([self.inputs(rows - k, INSTRUMENT_HISTORY), actions], dim=1)

    def outputs(
        self, networks: Networks, rows: np.ndarray | None = None, clipped: bool = True
    ) -> Tensor:
        """A policy's scaled actions, or its class probabilities."""
        history = self.history_of(networks)
        rows = self.rows() if rows is None else rows
        with torch.no_grad():
            outputs = torch.cat([networks(self.inputs(r, history)).mean(0) for r in chunks(rows)])
        return self.as_actions(outputs) if clipped else outputs

    def as_actions(self, outputs: Tensor) -> Tensor:
        """A network's (B, A) outputs within the bounds, or its logits as probabilities."""
        return outputs.softmax(dim=1) if self.log.discrete else outputs.clamp(*self.bounds)

    @staticmethod
    def distance(outputs: Tensor, reference: Tensor) -> float:
        """The mean square of the difference of (B, A) actions, over the reference's variance."""
        variance = max(float(reference.var(0).mean()), LEAST_VARIANCE)
        return float((outputs - reference).square().mean()) / variance

    @cached_property
    def bounds(self) -> Tensor:
        """(2, A) the scaled range of a policy's actions."""
        return self.tensor(self.action_scaler(self._action_range))

    @property
    def _action_range(self) -> np.ndarray:
        logged = np.stack([self.log.actions.min(axis=0), self.log.actions.max(axis=0)])
        return logged if self.log.action_bounds is None else self.log.action_bounds

    def residuals(self, networks: Networks) -> Tensor:
        """(N, A) the scaled actions, less a policy's."""
        return self.actions - self.outputs(networks)

    def history_of(self, networks: Networks) -> int:
        return networks.sizes[0] // self.states.shape[1]

    def policy(self, networks: Networks, about: dict) -> Policy:
        """Trained networks as a policy in the log's own units."""
        log, history = self.log, self.history_of(networks)
        inputs = self.input_scaler(history)
        scalers = {"input_mean": inputs.mean, "input_scale": inputs.scale}
        scalers["input_limit"] = inputs.limit
        if not log.discrete:
            low, high = self._action_range
            varies = self.action_scaler.limit > 0
            scalers |= {"output_mean": self.action_scaler.mean, "output_low": low}
            scalers |= {"output_scale": self.action_scaler.scale * varies, "output_high": high}
        about = about | {"episode_column": log.episode_column, "step_column": log.step_column}
        spec = PolicySpec.from_log(log, history=history, about=about)
        return Policy(spec, PolicyGraph(networks, **scalers))


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    """`rows` in pieces of at most `CHUNK_ROWS`."""
    return np.array_split(rows, -(-len(rows) // CHUNK_ROWS))
