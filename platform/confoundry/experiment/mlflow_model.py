"""What `mlflow.pyfunc` loads a policy with. Saved models name this module, so it cannot move."""

from typing import Any

import numpy as np
import pandas as pd

from confoundry.data.windows import window_rows
from confoundry.errors import ConfoundryError
from confoundry.policy.policy import Policy, load_policy
from confoundry.policy.prediction import read_log


class PolicyModel:
    """A policy behind MLflow's interface. It keeps no state between calls."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def get_raw_model(self) -> Policy:
        """The policy itself, which can also `act` one step at a time."""
        return self.policy

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """An action for each row, in the input's order.

        A DataFrame is a log, and gives a DataFrame. An (N, D) array is one episode, and a
        (B, history, D) array is a batch of windows; both give an array.
        """
        if isinstance(model_input, dict | pd.DataFrame):
            return self._for_frame(pd.DataFrame(model_input))
        return self._for_array(np.asarray(model_input, np.float64))

    def _for_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With the frame's own index. A row with a blank observation gets a blank action."""
        log = read_log(self.policy, frame)
        actions = self.policy.predict(log).reshape(len(log), -1)
        found = pd.DataFrame(actions, index=log.table_rows, columns=self.policy.spec.action_names)
        return found.reindex(range(len(frame))).set_axis(frame.index).infer_objects()

    def _for_array(self, observations: np.ndarray) -> np.ndarray:
        history, width = self.policy.spec.history, len(self.policy.spec.observation_names)
        if observations.shape[1:] not in ((width,), (history, width)) or not len(observations):
            raise ConfoundryError(
                f"The observations have the shape {observations.shape}. Pass (steps, {width}) for "
                f"one episode, or (batch, {history}, {width}) for windows."
            )
        if not np.isfinite(observations).all():
            row = np.argwhere(~np.isfinite(observations))[0, 0]
            raise ConfoundryError(f"Row {row} holds a missing or infinite value. Fill it in.")
        if observations.ndim == 2:
            observations = observations[window_rows(np.arange(len(observations)), history)]
        return self.policy.act_on_windows(observations)


def _load_pyfunc(path: str) -> PolicyModel:
    """MLflow's entry point, by this name."""
    return PolicyModel(load_policy(path))
