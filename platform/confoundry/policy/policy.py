"""A learned policy: acting, predicting on a log, saving and loading."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from confoundry.data.demonstrations import Demonstrations
from confoundry.data.windows import window_rows
from confoundry.errors import ConfoundryError
from confoundry.files import writing_folder
from confoundry.policy import storage
from confoundry.policy.graph import PolicyGraph
from confoundry.policy.network import Activation, Networks
from confoundry.policy.storage import PolicySpec

PREDICT_BATCH = 8192


class Policy:
    """Maps observations to actions, both in the log's own units. It keeps its own history."""

    def __init__(self, spec: PolicySpec, graph: PolicyGraph) -> None:
        self.spec = spec
        self.graph = graph.cpu().eval().requires_grad_(False)
        self.reset()

    @classmethod
    def from_layers(
        cls,
        spec: PolicySpec,
        layers: Sequence[tuple[ArrayLike, ArrayLike]],
        activation: Activation = "tanh",
        **scalers: ArrayLike,
    ) -> Self:
        """Build one from each layer's (outputs, inputs) weight and bias, as in `nn.Linear`.

        `scalers` are the buffers of `PolicyGraph`.
        """
        weights = [torch.as_tensor(weight).T for weight, _ in layers]
        sizes = [len(weights[0]), *(weight.shape[1] for weight in weights)]
        networks = Networks(sizes, activation=activation, generator=torch.Generator())
        with torch.no_grad():
            for index, (_, bias) in enumerate(layers):
                networks.layer(index)[0].copy_(weights[index])
                networks.layer(index)[1].copy_(torch.as_tensor(bias))
        return cls(spec, PolicyGraph(networks, **scalers))

    @property
    def diagnostics(self) -> dict[str, Any] | None:
        """What `fit` found out about the log and this policy."""
        return self.spec.about.get("diagnostics")

    def reset(self, seed: int | None = None) -> None:
        """Forget the history. Call it at the start of each episode."""
        self._windows: np.ndarray | None = None
        self._rng = np.random.default_rng(seed)

    def act(self, observation: ArrayLike) -> Any:
        """The next action for a (D,) observation, or for (B, D) of episodes that run in step."""
        values = np.asarray(observation, np.float64)
        names = self.spec.observation_names
        if values.ndim not in (1, 2) or values.shape[-1] != len(names):
            raise ConfoundryError(
                f"An observation has {len(names)} entries ({', '.join(names)}), "
                f"but this one has the shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ConfoundryError("The observation holds a missing or infinite value.")
        newest = values.reshape(-1, 1, len(names))
        if self._windows is None or self.spec.history == 1:
            self._windows = newest.repeat(self.spec.history, axis=1)
        elif len(self._windows) != len(newest):
            raise ConfoundryError("The number of episodes changed. Call reset() first.")
        else:
            self._windows = np.concatenate([self._windows[:, 1:], newest], axis=1)
        actions = self.act_on_windows(self._windows, sample=self.spec.stochastic)
        return actions[0] if values.ndim == 1 else actions

    def act_on_windows(self, windows: np.ndarray, sample: bool = False) -> np.ndarray:
        """Actions for (B, history, D) observations, oldest first. It keeps no state."""
        outputs = self.graph(torch.as_tensor(windows, dtype=torch.float64)).numpy()
        if self.spec.action_labels is None:
            return outputs
        if sample:
            outputs = outputs + self._rng.gumbel(size=outputs.shape)
        return np.asarray(self.spec.action_labels)[outputs.argmax(axis=1)]

    def predict(self, log: Demonstrations) -> np.ndarray:
        """The action for each logged step, from that episode's observations up to it."""
        observations = self._own_columns(log)
        chunks = np.array_split(np.arange(len(log)), -(-len(log) // PREDICT_BATCH))
        windows = (observations[window_rows(log.time, self.spec.history, rows)] for rows in chunks)
        return np.concatenate([self.act_on_windows(window) for window in windows])

    def _own_columns(self, log: Demonstrations) -> np.ndarray:
        found = {name.casefold(): index for index, name in enumerate(log.observation_names)}
        missing = [name for name in self.spec.observation_names if name.casefold() not in found]
        if missing:
            raise ConfoundryError(
                f"{log.source} lacks the column '{missing[0]}', which the policy needs. "
                f"It has {', '.join(log.observation_names)}."
            )
        return log.observations[:, [found[name.casefold()] for name in self.spec.observation_names]]

    def files(self) -> dict[str, bytes]:
        return storage.encode(self.spec, self.graph)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the policy into `folder`. An existing policy is kept unless `overwrite` is set."""
        with writing_folder(Path(folder), storage.POLICY_FOLDER, overwrite) as draft:
            for name, content in self.files().items():
                (draft / name).write_bytes(content)


def load_policy(folder: str | Path) -> Policy:
    return Policy(*storage.decode(Path(folder)))
