"""Copying the results folder into MLflow: one run a trial, each step once."""

import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from confoundry.experiment.store.folder import ResultsFolder, curve_values, flatten
from confoundry.experiment.tracking.mlflow_export import model_files
from confoundry.experiment.tracking.mlflow_store import FOLDER_TAG, artifact_root, open_store

TRIAL_TAG, ERROR_TAG = "confoundry.trial", "error"
KIND_TAG = {"mlflow.experimentKind": "custom_model_development"}
STATUSES = {"ok": "FINISHED", "pruned": "FINISHED", "failed": "FAILED", None: "KILLED"}
CURVE_PREFIX = "train/"  # So that `return` is the evaluation's alone.
MAX_TEXT = 5000


@dataclass(slots=True)
class _Run:
    id: str
    status: str
    last_steps: dict[str, int] | None = None
    """Each curve's last logged step; None until it is looked up."""
    described: bool = False
    has_error: bool = False


class Tracker:
    """Finds runs by tag and steps by asking, so `sync` can be repeated after any failure."""

    def __init__(self, folder: ResultsFolder, server: str | None) -> None:
        """With no `server`, the folder's own store is used."""
        manifest = folder.manifest()
        self.folder = folder
        self.trials = {trial["id"]: trial for trial in manifest["trials"]}
        self.find_candidates()
        self.client = MlflowClient(server or open_store(folder.path, manifest["uid"]))
        self.tags, self.provenance = {FOLDER_TAG: manifest["uid"]}, manifest.get("provenance", {})
        artifacts = None if server else artifact_root(folder.path)
        self.experiment_id = self._experiment(manifest["experiment"]["name"], artifacts)
        self.runs = self._find_runs()

    def find_candidates(self) -> None:
        """Add those that the searches have proposed so far to `trials`."""
        for search in {trial["search"] for trial in self.trials.values() if "search" in trial}:
            self.trials |= {entry["id"]: entry for entry in self.folder.candidates(search)}

    def _experiment(self, wanted: str, artifacts: str | None) -> str:
        """A deleted experiment keeps its name and takes no runs, so "NAME (2)" follows it."""
        name, number = wanted, 1
        while existing := self.client.get_experiment_by_name(name):
            if existing.lifecycle_stage == "active":
                return existing.experiment_id
            number += 1
            name = f"{wanted} ({number})"
        return self.client.create_experiment(name, artifacts, KIND_TAG | self.tags)

    def _find_runs(self) -> dict[str, _Run]:
        runs, token = {}, None
        ours = f"tags.`{FOLDER_TAG}` = '{self.tags[FOLDER_TAG]}'"
        while True:
            page = self.client.search_runs([self.experiment_id], ours, page_token=token)
            for run in page:
                found = _Run(run.info.run_id, run.info.status, has_error=ERROR_TAG in run.data.tags)
                runs[run.data.tags[TRIAL_TAG]] = found
            if not (token := page.token):
                return runs

    def sync(self, trial_id: str, running: bool = False) -> None:
        """Bring one trial's run up to date. With no result and not `running`, it was killed."""
        result = {} if running else self.folder.result(trial_id) or {}
        status = "RUNNING" if running else STATUSES[result.get("status")]
        run = self.runs.get(trial_id)
        if run is not None and run.status == status != "RUNNING":
            return
        curve = self.folder.curve(trial_id)
        if trial_id not in self.trials:
            self.find_candidates()
        if run is None:
            if not (running or result or curve):
                return
            started = curve[0]["time"] if curve else result.get("started", time.time())
            run = self.runs[trial_id] = self._create(trial_id, started)
        if trial_id in self.trials:
            self._log(run, self.trials[trial_id], curve, result)
        if status != "RUNNING":
            self._log_artifacts(run, self.folder.artifacts(trial_id))
            self.client.set_terminated(run.id, status, _milliseconds(result.get("time")))
            run.last_steps = None
        elif run.status != status:
            self.client.update_run(run.id, status)
        run.status = status

    def _create(self, trial_id: str, started: float) -> _Run:
        tags, name = self.tags | {TRIAL_TAG: trial_id}, self.trials[trial_id]["name"]
        created = self.client.create_run(self.experiment_id, _milliseconds(started), tags, name)
        return _Run(created.info.run_id, "RUNNING", last_steps={})

    def _log(self, run: _Run, trial: dict[str, Any], curve: list[dict], result: dict) -> None:
        last_steps = self._last_steps(run) if run.last_steps is None else run.last_steps
        metrics = [
            Metric(key, value, _milliseconds(point["time"]), int(point["step"]))
            for point in curve
            for name, value in curve_values(point).items()
            if point["step"] > last_steps.get(key := _key(CURVE_PREFIX + name), -1)
        ]
        run.last_steps = last_steps | {metric.key: metric.step for metric in metrics}
        texts = {ERROR_TAG: result["error"]} if "error" in result else {}
        for name, value in result.get("metrics", {}).items():
            if isinstance(value, str):
                texts[name] = value
            else:
                # The store drops an identical row, so a fixed time makes a repeat harmless.
                metrics.append(Metric(_key(name), value, _milliseconds(result.get("time")), 0))
        if result.get("status") == "pruned":
            texts["stopped_early"] = "true"
        if "search" in trial:  # These are known only once the search has ended.
            texts |= {f"tuned.{key}": str(value) for key, value in result.get("tuned", {}).items()}
        settings = {"method": trial["method"], **flatten(trial["settings"])}
        params = [Param(_key(key), str(value)[:MAX_TEXT]) for key, value in settings.items()]
        if not run.described:
            texts |= result.get("provenance", self.provenance)
        self.client.log_batch(
            run.id,
            metrics,
            [] if run.described else params,
            [RunTag(_key(key), value[:MAX_TEXT]) for key, value in texts.items()],
        )
        if run.has_error and ERROR_TAG not in texts:
            self.client.delete_tag(run.id, ERROR_TAG)
        run.described, run.has_error = True, ERROR_TAG in texts

    def _last_steps(self, run: _Run) -> dict[str, int]:
        return {
            key: max(metric.step for metric in self.client.get_metric_history(run.id, key))
            for key in self.client.get_run(run.id).data.metrics
        }

    def _log_artifacts(self, run: _Run, files: dict[str, bytes]) -> None:
        if not files:
            return
        policy = {n.removeprefix("policy/"): c for n, c in files.items() if n.startswith("policy/")}
        if policy:
            files |= {f"policy/{name}": content for name, content in model_files(policy).items()}
        with tempfile.TemporaryDirectory() as staging:
            for name, content in files.items():
                Path(staging, name).parent.mkdir(parents=True, exist_ok=True)
                Path(staging, name).write_bytes(content)
            self.client.log_artifacts(run.id, staging)


def _key(name: str) -> str:
    """MLflow refuses a whole batch for one name such as `loss (%)`."""
    return re.sub(r"[^\w\-. :/]", "_", name)[:250]


def _milliseconds(seconds: float | None) -> int:
    return int((seconds or time.time()) * 1000)
