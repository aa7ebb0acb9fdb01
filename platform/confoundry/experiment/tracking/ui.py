"""Serving a folder's MLflow store on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from confoundry.errors import ConfoundryError
from confoundry.experiment.store.folder import MANIFEST, ResultsFolder
from confoundry.experiment.tracking.mirror import Mirror
from confoundry.experiment.tracking.mlflow_store import (
    DATABASE,
    artifact_root,
    configure_mlflow,
    open_store,
)
from confoundry.experiment.tracking.ports import HOST

SERVER_VARIABLES = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # It would start a dozen more processes.
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # It would fetch a list of language models.
}
SECONDS_FOR_A_RUN_TO_MAKE_ITS_STORE = 60
DEFAULT_EXPERIMENT = "0"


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


def ensure_store(path: Path) -> None:
    """Give results that were logged elsewhere a store. A run that has just begun makes its own."""
    deadline = time.monotonic() + SECONDS_FOR_A_RUN_TO_MAKE_ITS_STORE
    while not (path / DATABASE).exists():
        try:
            with ResultsFolder(path).claimed():
                reason = Mirror(path, own_store=True).wait()
        except ConfoundryError:
            if time.monotonic() > deadline:
                raise ConfoundryError(
                    f"The run in {path} logs to the server at its MLFLOW_TRACKING_URI. Open that."
                ) from None
            time.sleep(0.5)
        else:
            if reason:
                raise ConfoundryError(f"Cannot make an MLflow store in {path}: {reason}")


@contextmanager
def serving(path: Path, port: int, log: IO[Any]) -> Iterator[subprocess.Popen]:
    """MLflow's server for the store in `path`, with its output in `log`, until the block ends.

    It has no authentication, so it stays on loopback.
    """
    configure_mlflow()
    folder = ResultsFolder(path)
    store = open_store(path, folder.manifest()["uid"] if folder.exists() else None)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--backend-store-uri", store, "--default-artifact-root", artifact_root(path)]
    command += ["--no-serve-artifacts", "--uvicorn-opts", "--log-level warning", "--workers", "1"]
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    with subprocess.Popen(command, env=SERVER_VARIABLES | dict(os.environ), **streams) as server:
        try:
            yield server
        finally:
            server.terminate()


def wait_until_listening(server: subprocess.Popen, port: int) -> bool:
    """False if `server` ends first."""
    while server.poll() is None:
        with suppress(OSError), socket.create_connection((HOST, port)):
            return True
        time.sleep(0.2)
    return False


def page_url(port: int) -> str:
    """The charts of the latest experiment on the server at `port`.

    MLflow's own front page leads to its views for language models, which show no runs.
    """
    front, view = f"http://{HOST}:{port}/#/experiments", "workflowType=machine_learning"
    with suppress(OSError):
        if experiment := _latest_experiment(port):
            return f"{front}/{experiment}/runs?{view}&compareRunsMode=CHART"
    return f"{front}?{view}"


def _latest_experiment(port: int) -> str | None:
    """That of the latest run, or else the newest."""
    import requests

    def search(kind: str, **query: Any) -> list[dict]:
        with requests.Session() as session:
            session.trust_env = False  # A proxy cannot reach our loopback.
            url = f"http://{HOST}:{port}/api/2.0/mlflow/{kind}/search"
            return session.post(url, json=query, timeout=60).json().get(kind, [])

    found = search("experiments", max_results=100, order_by=["creation_time DESC"])
    ids = [one["experiment_id"] for one in found if one["experiment_id"] != DEFAULT_EXPERIMENT]
    runs = search("runs", experiment_ids=ids, max_results=1) if len(ids) > 1 else []
    return runs[0]["info"]["experiment_id"] if runs else next(iter(ids), None)
