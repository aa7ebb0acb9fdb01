"""Serving a folder's MLflow store on loopback."""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from confoundry.errors import ConfoundryError
from confoundry.experiment.store.folder import MANIFEST, ResultsFolder
from confoundry.experiment.tracking.mirror import Mirror
from confoundry.experiment.tracking.mlflow_store import (
    DATABASE,
    artifact_root,
    configure_mlflow,
    latest_experiment,
    open_store,
)

HOST = "127.0.0.1"
MLFLOW_PORT = 5000
SERVER_VARIABLES = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # It would start a dozen more processes.
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # It would fetch a list of language models.
}


def find_folder(given: Path | None) -> Path:
    """`given`, or else the results last written: the current folder, or one under results/."""
    roots = [given] if given else [Path(), Path("results")]
    patterns = [prefix + name for prefix in ("", "*/") for name in (DATABASE, MANIFEST)]
    marks = [mark for root in roots for pattern in patterns for mark in root.glob(pattern)]
    if not marks:
        raise ConfoundryError(
            f"There are no results in {roots[-1]}. Name the folder that `confoundry run` wrote."
        )
    return max(marks, key=lambda mark: (mark.parent == given, mark.stat().st_mtime)).parent


def check_port(port: int, option: str = "--port") -> None:
    """Refuse a port that is taken, naming the `option` that changes it."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ConfoundryError(f"Cannot use port {port}: {reason}. Try {option}.") from error


def server_command(path: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. It has no authentication, so it stays on loopback."""
    configure_mlflow()
    folder = ResultsFolder(path)
    store = open_store(path, folder.manifest()["uid"] if folder.exists() else None)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--backend-store-uri", store, "--default-artifact-root", artifact_root(path)]
    command += ["--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    return [*command, "--workers", "1"], SERVER_VARIABLES | dict(os.environ)


def page_url(port: int, experiment: int | None = None) -> str:
    """MLflow's own front page leads to its views for language models, which show no runs."""
    page = "experiments" if experiment is None else f"experiments/{experiment}/runs"
    return f"http://{HOST}:{port}/#/{page}?workflowType=machine_learning"


def serve(path: Path, port: int, announce: Callable[[str], None]) -> NoReturn:
    """Become the server. Results that were logged elsewhere get a store of their own first."""
    if not (path / DATABASE).exists():
        with ResultsFolder(path).claimed():
            if reason := Mirror(path, own_store=True).wait():
                raise ConfoundryError(f"Cannot make an MLflow store in {path}: {reason}")
    command, variables = server_command(path, port)
    announce(page_url(port, latest_experiment(path)))
    os.execve(sys.executable, command, variables)
