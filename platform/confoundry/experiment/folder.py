"""The results folder: the one record of what has run. MLflow and the report mirror it.

experiment.json         the resolved experiment and its trials
trials/ID/result.json   written last, so a trial that has one is whole
trials/ID/curve.json    its learning curves
trials/ID/checkpoint    while it is unfinished
trials/ID/policy/
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from confoundry.errors import ConfoundryError
from confoundry.experiment.execution import Update
from confoundry.experiment.plan import Experiment
from confoundry.files import write_atomically

FORMAT = "confoundry-results"
VERSION = 1
MANIFEST = "experiment.json"
RESULT, CURVE, CHECKPOINT, ERROR = "result.json", "curve.json", "checkpoint", "error.txt"


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def trial_path(self, trial_id: str) -> Path:
        return self.path / "trials" / trial_id

    def manifest(self) -> dict[str, Any]:
        manifest = _read_json(self.path / MANIFEST)
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ConfoundryError(
                f"{self.path} holds no results. Name the folder that `confoundry run` printed."
            )
        if manifest["version"] != VERSION:
            raise ConfoundryError(f"{self.path} is from a later release. Upgrade Confoundry.")
        return manifest

    def result(self, trial_id: str) -> dict[str, Any] | None:
        return _read_json(self.trial_path(trial_id) / RESULT)

    def succeeded(self, trial_id: str) -> bool:
        return (self.result(trial_id) or {}).get("status") == "ok"

    def curve(self, trial_id: str) -> list[dict[str, float]]:
        return _read_json(self.trial_path(trial_id) / CURVE) or []

    def checkpoint(self, trial_id: str) -> bytes | None:
        path = self.trial_path(trial_id) / CHECKPOINT
        return path.read_bytes() if path.exists() else None

    def artifacts(self, trial_id: str) -> dict[str, bytes]:
        """The policy and whatever else the method left."""
        root = self.trial_path(trial_id)
        paths = {path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*"))}
        return {
            name: path.read_bytes()
            for name, path in paths.items()
            if path.is_file() and name not in (RESULT, CURVE, CHECKPOINT) and ".draft-" not in name
        }

    def record(self, trial_id: str, update: Update) -> None:
        root = self.trial_path(trial_id)
        if update.points:
            # A trial that restarts from a checkpoint repeats the steps after it.
            kept = [p for p in self.curve(trial_id) if p["step"] < update.points[0]["step"]]
            write_atomically(root / CURVE, json.dumps(kept + update.points))
        if update.checkpoint is not None:
            write_atomically(root / CHECKPOINT, update.checkpoint)
        for name, content in update.files.items():
            write_atomically(root / name, content)
        if update.result is not None:
            write_atomically(root / RESULT, json.dumps(update.result, indent=2))
            if update.result["status"] == "ok":
                (root / CHECKPOINT).unlink(missing_ok=True)
                (root / ERROR).unlink(missing_ok=True)

    @contextmanager
    def claimed_for(self, experiment: Experiment) -> Iterator[None]:
        """Hold the folder against other runs, once sure that its results belong to `experiment`."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not (self.path / MANIFEST).exists() and any(self.path.glob("[!.]*")):
            raise ConfoundryError(f"{self.path} holds other files. Give --out an empty folder.")
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ConfoundryError(
                f"Another run is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            self._adopt(experiment)
            yield
        finally:
            lock.release()

    def _adopt(self, experiment: Experiment) -> None:
        """An experiment may grow, but never drop or change a trial that holds work."""
        old = self.manifest() if (self.path / MANIFEST).exists() else {"trials": []}
        trials = [trial.describe() for trial in experiment.trials]
        ids = {trial["id"] for trial in trials}
        for before in old["trials"]:
            if before["id"] in ids:
                continue
            if self.succeeded(before["id"]) or self.checkpoint(before["id"]):
                raise ConfoundryError(
                    f"{self.path} holds results of a different experiment: "
                    f"{_describe_change(before, trials)}. They are untouched. Choose another "
                    "folder with --out, or delete that one."
                )
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "uid": old.get("uid", uuid.uuid4().hex),
            "experiment": experiment.spec.model_dump(mode="json"),
            "trials": trials,
        }
        write_atomically(self.path / MANIFEST, json.dumps(manifest))


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _describe_change(before: dict[str, Any], trials: list[dict[str, Any]]) -> str:
    old = flatten(before["settings"])
    for trial in trials:
        if trial["name"] == before["name"]:
            new = flatten(trial["settings"])
            key = next(key for key in [*old, *new] if old.get(key) != new.get(key))
            return f"in '{before['name']}', {key} was {old.get(key)} and is now {new.get(key)}"
    return f"this one has no trial '{before['name']}'"


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise ConfoundryError(f"{path} is damaged ({error}). Restore or delete it.") from error
