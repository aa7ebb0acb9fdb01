"""Serving a results folder's MLflow store on loopback."""

import os
import socket
import sys
from pathlib import Path
from typing import NoReturn

from confoundry.errors import ConfoundryError
from confoundry.experiment.tracking import DATABASE, MLFLOW_VARIABLES, local_store

HOST = "127.0.0.1"


def find_store(folder: Path | None) -> Path:
    """`folder`, or else the one last written: the current folder, or one under results/."""
    roots = [folder] if folder else [Path(), Path("results")]
    stores = [s for root in roots for s in (*root.glob(DATABASE), *root.glob(f"*/{DATABASE}"))]
    if not stores:
        raise ConfoundryError(
            f"There is no {DATABASE} in {roots[-1]}. Name the folder that `confoundry run` wrote."
        )
    return max(stores, key=lambda store: store.stat().st_mtime).parent


def check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise ConfoundryError(f"Cannot use port {port}: {error.strerror}. Try --port.") from error


def serve(folder: Path, port: int) -> NoReturn:
    """Become the server. It has no authentication, so it never listens beyond loopback."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    # Without these two it starts 16 processes.
    command += ["--workers", "1", "--backend-store-uri", local_store(folder)]
    variables = MLFLOW_VARIABLES | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = ["--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    artifacts = ["--default-artifact-root", (folder.resolve() / "mlartifacts").as_uri()]
    os.execve(sys.executable, command + quiet + artifacts, os.environ | variables)
