"""The results folder: the one record of what has run. MLflow and the report mirror it.

experiment.json         the resolved experiment and its trials
trials/ID/result.json   written last, so a trial that has one is whole
trials/ID/curve.json    its learning curves
trials/ID/checkpoint    while it is unfinished
trials/ID/policy/
"""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from filelock import FileLock, Timeout

from confoundry.errors import ConfoundryError
from confoundry.files import DRAFT_PREFIX, write_atomically

if TYPE_CHECKING:
    from confoundry.experiment.events import Update
    from confoundry.experiment.spec.plan import Experiment

FORMAT = "confoundry-results"
VERSION = 1
MANIFEST = "experiment.json"
RESULT, CURVE, CHECKPOINT, ERROR = "result.json", "curve.json", "checkpoint", "error.txt"
# What a copy holds. MLflow's store is left out: it is large, always changing, and can be rebuilt.
COPIED = (MANIFEST, "trials", "tensorboard", "figures", "results.csv", "report.html")


class CopiedFile(NamedTuple):
    modified: float
    read: Callable[[], bytes]


Copy = Mapping[str, CopiedFile]
"""A results folder that lies elsewhere, by the files' relative names."""


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def named(cls, out: str | Path | None, experiment_name: str) -> ResultsFolder:
        if re.match(r"\w\w+:/", str(out)):
            raise ConfoundryError("--out must be a local folder. For S3, use --storage s3://...")
        path = Path(out or Path("results", experiment_name)).expanduser()
        return cls(path.resolve() if ".." in path.parts else path)

    def trial_path(self, trial_id: str) -> Path:
        return _inside(self.path, f"trials/{trial_id}")

    def exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    def manifest(self) -> dict[str, Any]:
        return _checked(_read_json(self.path / MANIFEST), self.path)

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
        under = f"trials/{trial_id}/"
        files = {name.removeprefix(under): content for name, content in self.contents(under)}
        return {name: files[name] for name in files.keys() - {RESULT, CURVE, CHECKPOINT}}

    def contents(self, under: str = "") -> Iterator[tuple[str, bytes]]:
        """The files for a copy, in a safe order. A run may be writing meanwhile."""
        roots = [self.path / name for name in ([under] if under else COPIED)]
        # Results are listed first and read last, so that none is copied without its policy.
        results = [path for root in roots for path in root.rglob(RESULT)]
        others = [path for root in roots for path in (root, *root.rglob("*"))]
        for path in [*(path for path in others if path.name != RESULT), *results]:
            name = path.relative_to(self.path).as_posix()
            if DRAFT_PREFIX not in name:
                with suppress(FileNotFoundError, IsADirectoryError):
                    yield name, path.read_bytes()

    def record(self, trial_id: str, update: Update) -> None:
        root = self.trial_path(trial_id)
        if update.points:
            # A trial that restarts from a checkpoint repeats the steps after it.
            kept = [p for p in self.curve(trial_id) if p["step"] < update.points[0]["step"]]
            write_atomically(root / CURVE, json.dumps(kept + update.points))
        if update.checkpoint is not None:
            write_atomically(root / CHECKPOINT, update.checkpoint)
        for name, content in update.files.items():
            write_atomically(_inside(root, name), content)
        if update.result is not None:
            write_atomically(root / RESULT, json.dumps(update.result, indent=2))
            self._tidy(trial_id)

    def _tidy(self, trial_id: str) -> None:
        if self.succeeded(trial_id):
            for name in (CHECKPOINT, ERROR):
                (self.trial_path(trial_id) / name).unlink(missing_ok=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other runs. The lock ends with its process, however that ends."""
        self._check_not_foreign()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ConfoundryError(
                f"Another run is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def _check_not_foreign(self) -> None:
        if self.path.is_file() or (any(self.path.glob("[!.]*")) and not self.exists()):
            raise ConfoundryError(f"{self.path} holds other files. Give --out an empty folder.")

    def check_belongs(self, trials: list[dict[str, Any]]) -> None:
        """An experiment may grow, but never drop or change a trial that holds work."""
        self._check_not_foreign()
        ids = {trial["id"] for trial in trials}
        for before in self.manifest()["trials"] if self.exists() else []:
            if before["id"] in ids:
                continue
            if self.succeeded(before["id"]) or self.checkpoint(before["id"]):
                raise ConfoundryError(
                    f"{self.path} holds results of a different experiment: "
                    f"{_describe_change(before, trials)}. They are untouched. Choose another "
                    "folder with --out, or delete that one."
                )

    def adopt(self, experiment: Experiment, provenance: dict[str, str]) -> None:
        manifest = {
            "uid": uuid.uuid4().hex,
            "provenance": provenance,
            "experiment": experiment.spec.model_dump(mode="json"),
            "trials": [trial.describe() for trial in experiment.trials],
        }
        self._write_manifest(manifest)

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        self.check_belongs(manifest["trials"])
        # MLflow knows the folder's runs by its uid.
        uid = self.manifest()["uid"] if self.exists() else manifest["uid"]
        content = {"format": FORMAT, "version": VERSION, **manifest, "uid": uid}
        write_atomically(self.path / MANIFEST, json.dumps(content))

    def absorb(self, copy: Copy) -> None:
        """Take the work that `copy` has and this folder lacks. A finished trial never changes."""
        try:
            theirs = _checked(json.loads(copy[MANIFEST].read()), "The copy")
        except KeyError, json.JSONDecodeError:
            raise ConfoundryError(f"The copy has no readable {MANIFEST}. Check its name.") from None
        ids = {trial["id"] for trial in theirs["trials"]}
        if not (self.exists() and ids < {trial["id"] for trial in self.manifest()["trials"]}):
            self._write_manifest(theirs)
        finished = set(filter(self.succeeded, ids))
        for name in sorted(copy, key=lambda name: name.endswith(RESULT)):
            kind, trial_id, *_ = *name.split("/"), ""
            if kind not in ("trials", "tensorboard") or trial_id in finished:
                continue
            path = _inside(self.path, name)
            # Of two unfinished attempts, the later wins.
            ours_is_later = path.exists() and path.stat().st_mtime > copy[name].modified
            if not ours_is_later or f"trials/{trial_id}/{RESULT}" in copy:
                write_atomically(path, copy[name].read())
        for trial_id in ids - finished:
            self._tidy(trial_id)


def curve_values(point: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in point.items() if name not in ("step", "time")}


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _inside(root: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ConfoundryError(f"The file name '{name}' leads out of {root}. Use a plain name.")
    return root / name


def _checked(manifest: Any, where: object) -> dict[str, Any]:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ConfoundryError(
            f"{where} holds no results. Name the folder that `confoundry run` printed."
        )
    if manifest["version"] != VERSION:
        raise ConfoundryError(f"{where} is from a later release. Upgrade Confoundry.")
    return manifest


def _describe_change(before: dict[str, Any], trials: list[dict[str, Any]]) -> str:
    old = flatten(before["settings"])
    for trial in trials:
        if trial["name"] == before["name"]:
            new = flatten(trial["settings"])
            for key in [*old, *new]:
                if old.get(key) != new.get(key):
                    change = f"{key} was {old.get(key)} and is now {new.get(key)}"
                    return f"in '{before['name']}', {change}"
    return f"this one has no trial '{before['name']}'"


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError as error:
        raise ConfoundryError(f"{path} is damaged ({error}). Restore or delete it.") from error
