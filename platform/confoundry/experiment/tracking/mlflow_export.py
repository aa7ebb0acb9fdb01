"""A policy as an MLflow model that holds no pickle, and loads where Confoundry is not installed."""

import hashlib
import io
import json
import re
import tempfile
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from confoundry.data.demonstrations import label_array
from confoundry.experiment.tracking.mlflow_store import configure_mlflow
from confoundry.files import FolderKind, writing_folder

if TYPE_CHECKING:
    from confoundry.policy.policy import Policy

MODEL_FILE, CODE_FILE = "MLmodel", "code.zip"
MODEL_FOLDER = FolderKind("an MLflow model", (MODEL_FILE, "policy.json"))
LOADER = "experiment.mlflow_model"
# What the loader imports, of this package and of others.
SOURCES = ("*.py", "data/**/*.py", "policy/**/*.py", "experiment/*.py")
LIBRARIES = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "safetensors")


def export_mlflow(policy: Policy, folder: str | Path, overwrite: bool = False) -> None:
    """Write a folder that both `mlflow.pyfunc.load_model` and `load_policy` open.

    `overwrite` replaces the files of an earlier export there, and no others.
    """
    files = policy.files()
    with writing_folder(Path(folder), MODEL_FOLDER, overwrite) as draft:
        for name, content in (files | model_files(files)).items():
            (draft / name).write_bytes(content)


def model_files(policy_files: dict[str, bytes]) -> dict[str, bytes]:
    """The files, by name, that make a saved policy's folder an MLflow model."""
    configure_mlflow()
    from mlflow import pyfunc
    from mlflow.models import Model

    description = json.loads(policy_files["policy.json"])
    described = ("observation_names", "action_names", "action_labels", "history")
    package, code = _own_code()
    with tempfile.TemporaryDirectory() as scratch:
        pyfunc.save_model(
            scratch,
            loader_module=f"{package}.{LOADER}",
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in LIBRARIES],
            metadata={name: description[name] for name in described},
        )
        model = Model.load(scratch)
        model.signature = _signature(description)
        # One file in place of MLflow's folder of sources, since a sweep saves a model a trial.
        model.flavors[pyfunc.FLAVOR_NAME][pyfunc.CODE] = CODE_FILE
        model.save(Path(scratch, MODEL_FILE))
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()} | {
            CODE_FILE: code
        }


def _signature(description: dict[str, Any]) -> Any:
    """Outputs only. With inputs, MLflow would refuse arrays and drop the log's episode column."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    names, labels = description["action_names"], description["action_labels"]
    example = label_array(labels)[:1].ravel().tolist() if labels else [0.0] * len(names)
    kinds = {float: "double", int: "long", str: "string"}
    pairs = zip(example, names, strict=True)
    return ModelSignature(outputs=Schema([ColSpec(kinds[type(one)], name) for one, name in pairs]))


@cache
def _own_code() -> tuple[str, bytes]:
    """A package's name, and a zip of the loader's sources under that name.

    The name holds their digest, so the copy hides neither an installed Confoundry nor the copy
    in a model from another release.
    """
    root = Path(__file__).parents[2]
    paths = sorted(path for pattern in SOURCES for path in root.glob(pattern))
    sources = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    package = f"confoundry_model_{hashlib.sha256(b''.join(sources.values())).hexdigest()[:12]}"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, source in sources.items():
            renamed = re.sub(rb"\bconfoundry(?=\.| import )", package.encode(), source)
            archive.writestr(f"{package}/{name}", renamed)
    return package, buffer.getvalue()
