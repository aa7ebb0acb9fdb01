"""Mirroring the results folder into MLflow: one run a trial, each step once."""

import os
import platform
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from confoundry.experiment.folder import ResultsFolder, flatten
from confoundry.files import write_atomically

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"
MLFLOW_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default a dead server costs minutes a call.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
LIBRARIES = ("confoundry", "torch", "ray", "gymnasium", "numpy", "mujoco", "mlflow")
FOLDER_TAG, TRIAL_TAG, STEP_TAG = "confoundry.folder", "confoundry.trial", "confoundry.last_step"
METRICS_PER_CALL = 900


def local_store(folder: Path) -> str:
    """The URI of the folder's own store, with its artifact paths mended if the folder has moved."""
    database, artifacts = folder.resolve() / DATABASE, (folder.resolve() / ARTIFACTS).as_uri()
    if database.exists():
        with closing(sqlite3.connect(database)) as connection, connection:
            tables = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'")
            if tables.fetchone():
                connection.execute("UPDATE experiments SET artifact_location = ?", [artifacts])
                connection.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'",
                    [artifacts],
                )
    # SQLAlchemy decodes the path, and would read a ? as the start of options.
    return "sqlite:///" + str(database).replace("%", "%25").replace("?", "%3F")


class Tracker:
    """Finds runs by tag, so `sync` can be repeated after any failure."""

    def __init__(self, folder: ResultsFolder, source_folder: Path) -> None:
        for name, value in MLFLOW_VARIABLES.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        manifest = folder.manifest()
        self.folder = folder
        self.trials = {trial["id"]: trial for trial in manifest["trials"]}
        remote = os.environ.get("MLFLOW_TRACKING_URI")
        self.client = MlflowClient(remote or local_store(folder.path))
        name = manifest["experiment"]["name"]
        existing = self.client.get_experiment_by_name(name)
        artifacts = None if remote else (folder.path.resolve() / ARTIFACTS).as_uri()
        self.experiment_id = (
            existing.experiment_id if existing else self.client.create_experiment(name, artifacts)
        )
        self.tags = {FOLDER_TAG: manifest["uid"], **_provenance(source_folder)}
        self.runs = self._find_runs()

    def _find_runs(self) -> dict[str, dict[str, Any]]:
        runs, token = {}, None
        ours = f"tags.`{FOLDER_TAG}` = '{self.tags[FOLDER_TAG]}'"
        while True:
            page = self.client.search_runs([self.experiment_id], ours, page_token=token)
            for run in page:
                step = int(run.data.tags.get(STEP_TAG, -1))
                state = {"id": run.info.run_id, "status": run.info.status, "step": step}
                runs[run.data.tags[TRIAL_TAG]] = state
            if not (token := page.token):
                return runs

    def sync(self, trial_id: str, running: bool = False) -> None:
        """Bring one trial's run up to date. With no result and not `running`, it was killed."""
        result = self.folder.result(trial_id) or {}
        statuses = {"ok": "FINISHED", "failed": "FAILED", None: "KILLED"}
        status = "RUNNING" if running else statuses[result.get("status")]
        if trial_id not in self.runs:
            if status == "KILLED":
                return
            trial = self.trials[trial_id]
            tags = self.tags | {TRIAL_TAG: trial_id}
            created = self.client.create_run(self.experiment_id, tags=tags, run_name=trial["name"])
            self.runs[trial_id] = {"id": created.info.run_id, "status": "RUNNING", "step": -1}
        run = self.runs[trial_id]
        if run["status"] == status != "RUNNING":
            return
        if trial_id in self.trials:
            self._log(trial_id, {} if running else result)
        if status != "RUNNING":
            self._log_artifacts(trial_id)
            self.client.set_terminated(run["id"], status)
        elif run["status"] != status:
            self.client.update_run(run["id"], status)
        run["status"] = status

    def _log(self, trial_id: str, result: dict[str, Any]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        run, trial = self.runs[trial_id], self.trials[trial_id]
        points = [point for point in self.folder.curve(trial_id) if point["step"] > run["step"]]
        # Curves have a prefix, so that `return` is the evaluation's alone.
        metrics = [
            Metric(f"train/{name}", value, int(point["time"] * 1000), int(point["step"]))
            for point in points
            for name, value in point.items()
            if name not in ("step", "time")
        ]
        last_step = points[-1]["step"] if points else run["step"]
        texts = {STEP_TAG: str(last_step), "error": result.get("error", "")[:5000]}
        for name, value in result.get("metrics", {}).items():
            if isinstance(value, str):
                texts[name] = value
            else:
                # The store drops an identical row, so a fixed time makes a repeat harmless.
                metrics.append(Metric(name, value, int(result.get("time", time.time()) * 1000), 0))
        settings = {"method": trial["method"], **flatten(trial["settings"])}
        params = [Param(key, str(value)[:5000]) for key, value in settings.items()]
        for start in range(0, len(metrics), METRICS_PER_CALL):
            self.client.log_batch(run["id"], list(islice(metrics, start, start + METRICS_PER_CALL)))
        tags = [RunTag(key, value) for key, value in texts.items() if value]
        self.client.log_batch(run["id"], params=params if run["step"] < 0 else [], tags=tags)
        run["step"] = last_step

    def _log_artifacts(self, trial_id: str) -> None:
        if files := self.folder.artifacts(trial_id):
            with tempfile.TemporaryDirectory() as staging:
                for name, content in files.items():
                    write_atomically(Path(staging, name), content)
                self.client.log_artifacts(self.runs[trial_id]["id"], staging)


def _provenance(source_folder: Path) -> dict[str, str]:
    """Library versions, and the commit of the repository that holds the experiment file."""
    tags = {f"version.{name}": version(name) for name in LIBRARIES}
    tags["version.python"] = platform.python_version()
    try:
        command = ["git", "-C", str(source_folder), "rev-parse", "HEAD"]
        commit = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return tags
    return tags | {"mlflow.source.git.commit": commit.strip()}
