"""A learned policy: acting, predicting on a log, saving and loading."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from confoundry.data.columns import listing
from confoundry.data.demonstrations import Demonstrations, label_array
from confoundry.data.wild import wild_values
from confoundry.data.windows import window_rows
from confoundry.errors import ConfoundryError
from confoundry.files import writing_folder
from confoundry.policy import inputs, storage
from confoundry.policy.graph import Activation, PolicyGraph, Weights, copied
from confoundry.policy.storage import PolicySpec
from confoundry.policy.support import Support

PREDICT_BATCH = 2048
# `act` warns of a value that lies this many logged ranges past the log's extreme.
_FAR = 1.0


class Policy:
    """Maps observations to actions, both in the log's own units. It keeps its own history.

    It needs NumPy, and never imports torch. D is the number of observation entries, and A that of
    action entries.

    Attributes:
        spec: the names of what it takes and gives, and how it was learned.
        graph: its scalers and networks.
        support: the observations that its log covered; None if it had no log.
    """

    def __init__(self, spec: PolicySpec, graph: PolicyGraph, support: Support | None = None):
        self.spec, self.graph, self.support = spec, graph, support
        largest = np.finfo(np.float64).max
        self._usual = (-largest, largest) if support is None else support.bounds(_FAR)
        self._labels = label_array(spec.action_labels) if spec.action_labels else None
        self._warned_of_support = self._checked_order = False
        self.reset()

    @classmethod
    def from_layers(
        cls,
        spec: PolicySpec,
        layers: Sequence[tuple[ArrayLike, ArrayLike]],
        activation: Activation = "tanh",
        **scalers: ArrayLike,
    ) -> Self:
        """Build a policy from one perceptron.

        Args:
            spec: what it takes and gives.
            layers: each layer's (outputs, inputs) weight and (outputs,) bias, as in `nn.Linear`.
            activation: what follows each layer but the last: `tanh`, `relu` or `silu`.
            scalers: any of `input_mean`, `input_scale`, `input_limit`, `output_mean`,
                `output_scale`, `output_low` and `output_high`.
        """
        arrays = {}
        for index, (weight, bias) in enumerate(layers):
            arrays[f"weight_{index}"] = matrix = copied(copied(weight).T[None])
            arrays[f"bias_{index}"] = np.zeros_like(matrix[:, :1]) + copied(bias)
        return cls(spec, PolicyGraph(Weights(arrays, activation), **scalers))

    def with_support(self, log: Demonstrations) -> Self:
        """This policy, knowing the support of the `log` that it was fitted to.

        Wild values do not count. The log's categories and column order join the spec.
        """
        observations, spec = self._observations(log), self.spec
        if list(log.observation_names) == spec.observation_names:
            described = PolicySpec.from_log(log).model_dump(include={"categories", "file_order"})
            spec = spec.model_copy(update=described)
        wild = wild_values(observations).any(axis=1)
        ordinary = observations[~wild] if 0 < wild.mean() < 1 else observations
        return type(self)(spec, self.graph, Support.of(ordinary))

    @property
    def diagnostics(self) -> dict[str, Any] | None:
        """What `fit` found out about the log and this policy."""
        return self.spec.about.get("diagnostics")

    def reset(self, seed: int | None = None) -> None:
        """Forget the history, at the start of each episode. `seed` is for a stochastic policy."""
        self._windows: np.ndarray | None = None
        self._rng = np.random.default_rng(seed)

    def act(self, observation: Any, *, return_outside: bool = False, warn: bool = True) -> Any:
        """The next action.

        Args:
            observation: a dict or a Series by name, or a (D,) array in the order of
                `spec.observation_names`. For B episodes that run in step: a DataFrame, a dict of
                (B,) arrays, or a (B, D) array.
            return_outside: also return what `outside_support` says of the observation.
            warn: warn, once, of a value far outside the log's range, and of an array that may be
                in the file's order where the policy has another.

        Returns:
            (A,) numbers, or one of the log's labels; (B, A) or (B,) for a batch. Several discrete
            columns give (A,) labels.
        """
        named = inputs.has_names(observation)
        values = (inputs.from_names if named else inputs.from_array)(self.spec, observation)
        low, high = self._usual
        if np.count_nonzero((values >= low) & (values <= high)) < values.size:
            self._report_unusual(values, warn and not return_outside)
        if warn and not (named or self._checked_order):
            self._check_order(values)
        newest, history = values.reshape(-1, 1, values.shape[-1]), self.spec.history
        if history == 1:
            windows = newest
        elif self._windows is None:
            windows = self._windows = newest.repeat(history, axis=1)
        elif len(self._windows) != len(newest):
            raise ConfoundryError("The number of episodes changed. Call reset() first.")
        else:
            windows = self._windows = np.concatenate([self._windows[:, 1:], newest], axis=1)
        actions = self.act_on_windows(windows, self.spec.stochastic)
        action = actions[0] if values.ndim == 1 else actions
        return (action, self.outside_support(values)) if return_outside else action

    def _report_unusual(self, values: np.ndarray, warn: bool) -> None:
        names, rows = self.spec.observation_names, np.atleast_2d(values)
        if not np.isfinite(rows).all():
            name = names[np.argwhere(~np.isfinite(rows))[0, 1]]
            raise ConfoundryError(f"The observation holds a missing or infinite value in '{name}'.")
        if warn and self.support is not None and not self._warned_of_support:
            self._warned_of_support = True
            row, column = np.argwhere((rows < self._usual[0]) | (rows > self._usual[1]))[0]
            warnings.warn(
                f"'{names[column]}' is {rows[row, column]:g}, and the policy's log had "
                f"{self.support.low[column]:g} to {self.support.high[column]:g}, so the action is "
                f"a guess. Check the units, and the order: {listing(names)}.",
                stacklevel=3,
            )

    def _check_order(self, values: np.ndarray) -> None:
        """Warn unless the array would be implausible if it were in the file's order."""
        self._checked_order = True
        names, in_file = self.spec.observation_names, self.spec.file_order
        if in_file is not None:
            reordered = np.atleast_2d(values)[:, [in_file.index(name) for name in names]]
            if self.support is None or not self.support.outside(reordered).all():
                warnings.warn(
                    f"This policy reads an array as {listing(names)}, but its log's file has "
                    f"{listing(in_file)}. Pass a dict, or warn=False if the order is right.",
                    stacklevel=3,
                )

    def act_on_windows(self, windows: ArrayLike, sample: bool = False) -> np.ndarray:
        """Actions for (B, history, D) observations, oldest first. It keeps no state.

        With `sample`, a discrete action is drawn from the softmax; otherwise it is the likeliest.
        """
        outputs = self.graph(np.asarray(windows, np.float64))
        if self._labels is None:
            return outputs
        if sample:
            outputs = outputs + self._rng.gumbel(size=outputs.shape)
        return self._labels[outputs.argmax(axis=1)]

    def predict(self, log: Demonstrations) -> np.ndarray:
        """The action for each logged step, from that episode's observations up to it.

        Returns (N, A) numbers, or (N,) labels; (N, A) labels for several discrete columns.
        """
        observations = self._observations(log)
        chunks = np.array_split(np.arange(len(log)), -(-len(log) // PREDICT_BATCH))
        windows = (observations[window_rows(log.time, self.spec.history, rows)] for rows in chunks)
        return np.concatenate([self.act_on_windows(window) for window in windows])

    def outside_support(self, observations: Any) -> Any:
        """Whether observations are unlike any in the policy's log, so that its action is a guess.

        One is, if a value lies past its column's logged range by a tenth of that range, if the
        values never occurred in such a combination, or if a category's level is new.

        Args:
            observations: `Demonstrations`, or anything that `act` takes.

        Returns:
            A bool for one observation, and (B,) booleans for several.
        """
        if self.support is None:
            raise ConfoundryError(
                "This policy does not know its log's support. Fit it again, or call "
                "policy.with_support(demonstrations)."
            )
        if isinstance(observations, Demonstrations):
            values = self._observations(observations)
        elif inputs.has_names(observations):
            values = inputs.from_names(self.spec, observations, new_levels=True)
        else:
            values = inputs.from_array(self.spec, observations)
        rows = np.atleast_2d(values)
        outside = self.support.outside(rows) | inputs.has_new_level(self.spec, rows)
        return bool(outside[0]) if values.ndim == 1 else outside

    def _observations(self, log: Demonstrations) -> np.ndarray:
        if list(log.observation_names) == self.spec.observation_names:
            return log.observations
        columns = dict(zip(log.observation_names, log.observations.T, strict=True))
        columns |= log.logged_observations
        return inputs.from_names(self.spec, columns, log.source, new_levels=True)

    def files(self) -> dict[str, bytes]:
        """The files that `save` writes, by name."""
        return storage.encode(self.spec, self.graph, self.support)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the policy into `folder`. An existing policy is kept unless `overwrite` is set."""
        with writing_folder(Path(folder), storage.POLICY_FOLDER, overwrite) as draft:
            for name, content in self.files().items():
                (draft / name).write_bytes(content)


def load_policy(folder: str | Path) -> Policy:
    """Open the policy that `Policy.save` or `confoundry fit` wrote into `folder`."""
    return Policy(*storage.decode(Path(folder).expanduser()))
