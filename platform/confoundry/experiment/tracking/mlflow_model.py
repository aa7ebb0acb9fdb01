"""A policy as an MLflow model. It holds no pickle: MLflow calls this module to load it."""

import io
import json
import platform
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ruamel.yaml import YAML

from confoundry import __version__
from confoundry.files import FolderKind, writing_folder

if TYPE_CHECKING:
    from confoundry.policy.policy import Policy

MODEL_FILE = "MLmodel"
MODEL_FOLDER = FolderKind("an MLflow model", (MODEL_FILE, "policy.json"))


def model_files(policy_files: dict[str, bytes]) -> dict[str, bytes]:
    """The files that, beside a saved policy's own, make its folder an MLflow model."""
    description = json.loads(policy_files["policy.json"])
    python = platform.python_version()
    flavor = {
        "loader_module": __name__,
        "python_version": python,
        "env": {"virtualenv": "python_env.yaml", "conda": "conda.yaml"},
    }
    # No signature: MLflow would enforce it by dropping the episode and step columns.
    described = ("observation_names", "action_names", "action_labels", "history")
    model = {
        "flavors": {"python_function": flavor},
        "metadata": {name: description[name] for name in described},
    }
    requirement = f"confoundry=={__version__}"
    virtualenv = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    conda = {
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": [requirement]}],
    }
    return {
        MODEL_FILE: _yaml(model),
        "python_env.yaml": _yaml(virtualenv),
        "conda.yaml": _yaml(conda),
        "requirements.txt": f"{requirement}\n".encode(),
    }


def _yaml(content: dict[str, Any]) -> bytes:
    stream = io.BytesIO()
    writer = YAML(typ="safe", pure=True)
    writer.version = (1, 1)  # What MLflow reads, where an unquoted `on` is a boolean.
    writer.default_flow_style = False
    writer.dump(content, stream)
    return stream.getvalue()


def export_mlflow(policy: Policy, folder: str | Path, overwrite: bool = False) -> None:
    """Write a folder that both `mlflow.pyfunc.load_model` and `load_policy` open."""
    files = policy.files()
    with writing_folder(Path(folder), MODEL_FOLDER, overwrite) as draft:
        for name, content in (files | model_files(files)).items():
            (draft / name).write_bytes(content)


class PolicyModel:
    """What `mlflow.pyfunc` calls. It keeps no state between calls."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def get_raw_model(self) -> Policy:
        return self.policy

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """An action for each row, in the input's order.

        A DataFrame is a log, and gives a DataFrame. An (N, D) array is one episode, and a
        (B, history, D) array is a batch of windows; both give an array.
        """
        import pandas as pd

        from confoundry.policy.prediction import predict_array, predict_frame

        if isinstance(model_input, dict):
            model_input = pd.DataFrame(model_input)
        if isinstance(model_input, pd.DataFrame):
            return predict_frame(self.policy, model_input)
        return predict_array(self.policy, np.asarray(model_input, np.float64))


def _load_pyfunc(path: str) -> PolicyModel:
    """MLflow's entry point, by this name."""
    from confoundry.policy.policy import load_policy

    return PolicyModel(load_policy(path))
