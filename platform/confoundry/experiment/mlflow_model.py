"""What `mlflow.pyfunc` loads a policy with. Saved models name this module, so it cannot move."""

from typing import Any

import numpy as np
import pandas as pd

from confoundry.policy.policy import Policy, load_policy
from confoundry.policy.prediction import predict_array, predict_frame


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
        if isinstance(model_input, dict):
            model_input = pd.DataFrame(model_input)
        if isinstance(model_input, pd.DataFrame):
            return predict_frame(self.policy, model_input)
        return predict_array(self.policy, np.asarray(model_input, np.float64))


def _load_pyfunc(path: str) -> PolicyModel:
    """MLflow's entry point, by this name."""
    return PolicyModel(load_policy(path))
