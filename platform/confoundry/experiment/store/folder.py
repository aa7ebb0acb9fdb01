"""The results folder: the one record of what has run. MLflow and the report mirror it.

experiment.json              the resolved experiment and its trials
trials/ID/result.json        written last, so a trial that has one is whole
trials/ID/curve.json         its learning curves
trials/ID/episodes.json      its evaluation episodes, by column
trials/ID/code.json          the digests of the code that it ran
trials/ID/checkpoint         while it is unfinished
trials/ID/final-checkpoint   to go on from, if its steps are raised
trials/ID/policy/
trials/ID/search.json        for a search: its candidates, which are trials too, and its winner
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Update
from confoundry.experiment.spec.code import OURS, Code, continued
from confoundry.files import DRAFT_PREFIX, write_atomically

FORMAT = "confoundry-results"
VERSION = 1
MANIFEST = "experiment.json"
RESULT, CURVE, CHECKPOINT, ERROR = "result.json", "curve.json", "checkpoint", "error.txt"
EPISODES, CODE, SEARCH, FINAL = "episodes.json", "code.json", "search.json", "final-checkpoint"
TABLES = ("results.csv", "episodes.csv", "table.tex")
RELEASED_CODE = {OURS: "0.1.0"}  # That release kept no digests.
# What a copy holds. MLflow's store is left out: it is large, always changing, and can be rebuilt.
COPIED = (MANIFEST, "trials", "tensorboard", "figures", "report.html", *TABLES)


class CopiedFile(NamedTuple):
    """When a file of a copy was last written, in Unix time, and how to get its content."""

    modified: float
    read: Callable[[], bytes]


Copy = Mapping[str, CopiedFile]
"""A results folder that lies elsewhere, by the files' relative names."""


class ResultsFolder:
    """Reads and writes the files above. Reading is safe while a run writes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def named(cls, out: str | Path | None, experiment_name: str) -> ResultsFolder:
        """The folder that `--out` names, or else results/NAME."""
        if re.match(r"\w\w+:/", str(out)):
            raise ConfoundryError("--out must be a local folder. For S3, use --storage s3://...")
        path = Path(out or Path("results", experiment_name)).expanduser()
        return cls(path.resolve() if ".." in path.parts else path)

    def trial_path(self, trial_id: str) -> Path:
        """The trial's own folder."""
        return _inside(self.path, f"trials/{trial_id}")

    def exists(self) -> bool:
        """Whether an experiment has begun here."""
        return (self.path / MANIFEST).exists()

    def manifest(self) -> dict[str, Any]:
        """experiment.json. Each entry of its `trials` is from `Trial.describe`."""
        return _checked(_read_json(self.path / MANIFEST), self.path)

    def result(self, trial_id: str) -> dict[str, Any] | None:
        """`status` (ok, failed or pruned) with `metrics` or `error`; None if it has not ended."""
        return _read_json(self.trial_path(trial_id) / RESULT)

    def succeeded(self, trial_id: str) -> bool:
        """Whether it has ended without failing, and so never runs again."""
        return (self.result(trial_id) or {}).get("status") in ("ok", "pruned")

    def holds_work(self, trial_id: str) -> bool:
        """Whether dropping the trial would lose anything."""
        return self.succeeded(trial_id) or (self.trial_path(trial_id) / CHECKPOINT).exists()

    def curve(self, trial_id: str) -> list[dict[str, float]]:
        """The learning curves' points, each with its `step` and `time`."""
        return _read_json(self.trial_path(trial_id) / CURVE) or []

    def episodes(self, trial_id: str) -> dict[str, list]:
        """Columns with a value for each evaluation episode; none if it had no roll-outs."""
        return _read_json(self.trial_path(trial_id) / EPISODES) or {}

    def code(self, trial_id: str) -> Code:
        """What a trial that holds work has run. `spec.code.mixed_code` compares these."""
        return _read_json(self.trial_path(trial_id) / CODE) or RELEASED_CODE

    def checkpoint(self, trial_id: str) -> bytes | None:
        """The latest state of an unfinished trial."""
        path = self.trial_path(trial_id) / CHECKPOINT
        return path.read_bytes() if path.exists() else None

    def last_state(self, trial_id: str) -> Path | None:
        """The file from which the trial can go on, whether it has finished or not."""
        paths = (self.trial_path(trial_id) / name for name in (CHECKPOINT, FINAL))
        return next(filter(Path.exists, paths), None)

    def search(self, search_id: str) -> dict[str, Any]:
        """Its `candidates` so far; once it has ended, also `chosen` and the `winner`'s id."""
        return _read_json(self.trial_path(search_id) / SEARCH) or {"candidates": []}

    def candidates(self, search_id: str) -> list[dict[str, Any]]:
        """Entries like those of the manifest's trials, each with the `values` that it tries."""
        return self.search(search_id)["candidates"]

    def artifacts(self, trial_id: str) -> dict[str, bytes]:
        """The policy and whatever else the method left."""
        under = f"trials/{trial_id}/"
        files = {name.removeprefix(under): content for name, content in self.contents(under)}
        ours = {RESULT, CURVE, CHECKPOINT, EPISODES, CODE, FINAL}
        return {name: files[name] for name in files.keys() - ours}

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
        """Write an update, in an order that leaves the trial whole at every moment."""
        root = self.trial_path(trial_id)
        if update.code and (update.checkpoint is not None or update.result is not None):
            earlier = self.code(trial_id) if (root / CHECKPOINT).exists() else {}
            if (code := continued(earlier, update.code)) != earlier:
                write_atomically(root / CODE, json.dumps(code))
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

    def record_search(self, search_id: str, state: dict[str, Any]) -> None:
        """Write what `search` reads."""
        write_atomically(self.trial_path(search_id) / SEARCH, json.dumps(state))

    def hand_over(self, earlier: str, later: str) -> None:
        """Let the trial `later` go on from where `earlier` got to. That one's files stay."""
        state = self.last_state(earlier)
        if state is not None and not self.holds_work(later):
            update = Update(self.curve(earlier), state.read_bytes(), code=self.code(earlier))
            self.record(later, update)

    def _tidy(self, trial_id: str) -> None:
        if self.succeeded(trial_id):
            for name in (CHECKPOINT, ERROR):
                (self.trial_path(trial_id) / name).unlink(missing_ok=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other runs. The lock ends with its process, however that ends."""
        self.check_not_foreign()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise ConfoundryError(
                f"Another run is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        with held:
            yield

    def check_not_foreign(self) -> None:
        """Refuse a folder that holds files, but no experiment."""
        if self.path.is_file() or (any(self.path.glob("[!.]*")) and not self.exists()):
            raise ConfoundryError(f"{self.path} holds other files. Give --out an empty folder.")

    def different_experiment(self, change: str) -> ConfoundryError:
        """The refusal of a `change` to a trial that holds work."""
        return ConfoundryError(
            f"{self.path} holds results of a different experiment: {change}. They are untouched. "
            "Choose another folder with --out, or delete that one."
        )

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        """Write experiment.json. The folder keeps its `uid`, by which MLflow knows its runs."""
        uid = self.manifest()["uid"] if self.exists() else manifest["uid"]
        content = {"format": FORMAT, "version": VERSION, **manifest, "uid": uid}
        write_atomically(self.path / MANIFEST, json.dumps(content))

    def absorb(self, copy: Copy) -> None:
        """Take the work that `copy` has and this folder lacks. A finished trial never changes."""
        try:
            theirs = _checked(json.loads(copy[MANIFEST].read()), "The copy")
        except KeyError, json.JSONDecodeError:
            raise ConfoundryError(f"The copy has no readable {MANIFEST}. Check its name.") from None
        self.check_not_foreign()
        ours = self.manifest() if self.exists() else {"trials": []}
        if not (known := _known_ids(theirs)) < _known_ids(ours):
            for entry in ours["trials"]:
                if entry["id"] not in known and self.holds_work(entry["id"]):
                    raise self.different_experiment(f"the copy lacks its '{entry['name']}'")
            self.write_manifest(theirs)
        ids = {name.split("/")[1] for name in copy if name.startswith("trials/")}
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
    """A point without its `step` and `time`."""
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


def _known_ids(manifest: dict[str, Any]) -> set[str]:
    return {entry["id"] for entry in manifest["trials"]} | manifest.get("replaced", {}).keys()


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError as error:
        raise ConfoundryError(f"{path} is damaged ({error}). Restore or delete it.") from error
