"""Several results folders as one set of results.

Trials are pooled when they differ in their seed alone. Where the environment or the
demonstrations differ, they are separate tasks. Any other difference is refused.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from confoundry.errors import ConfoundryError
from confoundry.experiment.spec.code import mixed_code
from confoundry.experiment.store.folder import ResultsFolder, flatten
from confoundry.experiment.store.results import as_cell, load_results, write_table
from confoundry.files import FolderKind, check_not_input, writing_folder
from confoundry.report.page import write_report
from confoundry.report.results import Results

MARKER = "comparison.json"
COMPARISON = FolderKind("a comparison", (MARKER,))
APART = "To show them side by side without pooling, pass --apart."


@dataclass
class _Entry:
    """One planned trial. `point` holds its values of the comparison's swept keys."""

    folder: ResultsFolder
    source: str
    label: str
    trial: dict[str, Any]
    point: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return flatten({k: v for k, v in self.trial["settings"].items() if k != "seed"})

    @cached_property
    def succeeded(self) -> bool:
        return self.folder.succeeded(self.trial["id"])

    @property
    def task(self) -> str:
        return repr({k: v for k, v in self.point.items() if not k.startswith("methods.")})

    @property
    def cell(self) -> str:
        return repr([self.label, self.point])


def write_comparison(paths: Sequence[Path], out: Path, apart: bool = False) -> tuple[Results, Path]:
    """Write the tables, figures and page of `combine_results` to `out`. Returns it, and the page.

    An earlier comparison there is replaced.
    """
    check_not_input(out, *paths)
    with writing_folder(out, COMPARISON, overwrite=True) as draft:
        results = combine_results(paths, apart)
        marker = {"format": "confoundry-comparison", "version": 1, "folders": [*map(str, paths)]}
        (draft / MARKER).write_text(json.dumps(marker))
        write_table(results, draft)
        return results, out / write_report(results, draft).name


def combine_results(paths: Sequence[Path], apart: bool = False) -> Results:
    """The results of all `paths`. With `apart`, each method's label names its folder."""
    if len({path.resolve() for path in paths}) < max(len(paths), 2):
        raise ConfoundryError("Name two or more results folders, each of them once.")
    names = [path.resolve().name for path in paths]
    names = names if len(set(names)) == len(names) else [*map(str, paths)]
    folders = dict(zip(names, map(ResultsFolder, paths), strict=True))
    entries = [
        _Entry(folder, name, trial["method"] + f" ({name})" * apart, trial)
        for name, folder in folders.items()
        for trial in folder.manifest()["trials"]
    ]
    keys = _place(entries)
    finished = [entry for entry in entries if entry.succeeded]
    for name in folders.keys() - {entry.source for entry in finished}:
        raise ConfoundryError(f"{folders[name].path} has no finished trial yet.")
    _check_overlap(finished)
    warnings = []
    for reason in filter(None, [_settings_differ(finished), _code_differs(finished)]):
        if not apart:
            raise ConfoundryError(f"These results cannot be pooled: {reason}. {APART}")
        warnings.append(f"The folders are shown apart: {reason}.")
    # The same trial in two folders is one sample, not two.
    kept = {(e.cell, e.trial["seed"]): e for e in [*entries, *reversed(finished)]}
    if repeats := len(finished) - sum(entry.succeeded for entry in kept.values()):
        warnings.append(f"A trial in several folders counts once. Repeats left out: {repeats}.")
    parts = {name: load_results(folder.path) for name, folder in folders.items()}
    return _merged(parts, list(kept.values()), keys, warnings)


def _groups(entries: Iterable[_Entry], key: Any) -> list[list[_Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def _place(entries: list[_Entry]) -> list[str]:
    """Find the keys that tell tasks and variants apart, and give each entry its point."""
    swept = dict.fromkeys(key for entry in entries for key in entry.trial["swept"])
    environments = _groups(entries, lambda entry: entry.settings.get("env.name"))
    keys = ["env.name"] * (len(environments) > 1)
    for alike in environments:
        for key in dict.fromkeys(key for entry in alike for key in entry.settings):
            # An environment's option may be absent because a later release added it.
            among = [e for e in alike if key in e.settings or key.startswith("demos.")]
            sets_the_task = key.startswith(("env.", "demos.")) or key in swept
            if sets_the_task and len({repr(entry.settings.get(key)) for entry in among}) > 1:
                keys += [key] * (key not in keys)
    for alike in _groups(entries, lambda entry: entry.trial["method"]):
        own = [key for key in swept if any(key in entry.trial["swept"] for entry in alike)]
        for entry in alike:
            point = {key: entry.settings[key] for key in keys if key in entry.settings}
            for key in (key for key in own if key.startswith("methods.")):
                fixed = entry.settings.get(f"method.{key.rpartition('.')[2]}")
                point[key] = entry.trial["swept"].get(key, fixed)
            entry.point = {key: as_cell(value) for key, value in point.items()}
    return keys + [key for key in swept if key.startswith("methods.")]


def _check_overlap(finished: list[_Entry]) -> None:
    def subjects(entries: Iterable[_Entry]) -> set[str]:
        return {
            subject
            for entry in entries
            for subject in ([entry.task] + [entry.trial["method"]] * (not entry.trial["reference"]))
        }

    for own in _groups(finished, lambda entry: entry.source):
        others = [entry for entry in finished if entry.source != own[0].source]
        if not subjects(own) & subjects(others):
            change = _difference(own[0], others[0], ("env.name", "env", "demos", "evaluation"))
            raise ConfoundryError(
                f"{own[0].source} shares neither a task nor a method with the others, so there is "
                f"nothing to compare: {change}."
            )


def _settings_differ(finished: list[_Entry]) -> str | None:
    """Why trials that would stand for one thing do not, if so."""
    rules = [
        (lambda entry: entry.trial["method"], ("method.name",)),
        (lambda entry: entry.task, ("evaluation",)),
        (lambda entry: (entry.trial["method"], repr(entry.point)), ("method", "tune", "code")),
    ]
    for key, prefixes in rules:
        for first, *others in _groups(finished, key):
            for other in others:
                if other.source != first.source and (change := _difference(first, other, prefixes)):
                    return f"for '{first.trial['method']}', {change}"
    return None


def _difference(first: _Entry, second: _Entry, prefixes: tuple[str, ...]) -> str | None:
    ours, theirs = first.settings, second.settings
    for key in (key for prefix in prefixes for key in ours | theirs if key.startswith(prefix)):
        if (one := ours.get(key)) != (other := theirs.get(key)):
            return f"{key} is {one} in {first.source} and {other} in {second.source}"
    return None


def _code_differs(finished: list[_Entry]) -> str | None:
    codes = [entry.folder.code(entry.trial["id"]) for entry in finished]
    if not (mixed := mixed_code(codes)):
        return None
    pairs = zip(codes, finished, strict=True)
    seen = {f"{code[mixed[0]]} in {entry.source}": 0 for code, entry in pairs if mixed[0] in code}
    return f"they ran different versions of {', '.join(mixed)} ({mixed[0]}: {', '.join(seen)})"


def _merged(
    parts: dict[str, Results], kept: list[_Entry], keys: list[str], warnings: list[str]
) -> Results:
    ids = [f"{entry.source}/{entry.trial['id']}" for entry in kept]
    index = pd.DataFrame(
        [
            {"method": e.label, **e.point, "folder": e.source, "trial": trial}
            for trial, e in zip(ids, kept, strict=True)
        ],
        columns=["method", *keys, "folder", "trial"],
        dtype=object,
    )

    def stacked(name: str) -> pd.DataFrame:
        tables = [
            getattr(part, name)
            .drop(columns=["method", *part.swept])
            .assign(trial=lambda table, source=source: source + "/" + table["trial"].astype(str))
            for source, part in parts.items()
        ]
        return index.merge(pd.concat(tables), on="trial", suffixes=(None, "_own"))

    searched = {(entry.source, entry.trial.get("search")): entry for entry in kept}
    return Results(
        table=stacked("table"),
        swept=keys,
        references={entry.label for entry in kept if entry.trial["reference"]},
        planned=len(kept),
        curves={f"{s}/{trial}": c for s, part in parts.items() for trial, c in part.curves.items()},
        pictures={f"{s}: {n}": p for s, part in parts.items() for n, p in part.pictures.items()},
        experiment={
            "name": ", ".join(parts),
            "folders": {s: p.experiment for s, p in parts.items()},
        },
        names={entry.label: entry.settings["method.name"] for entry in kept},
        episodes=stacked("episodes"),
        searches=[
            search
            | {"name": f"{source}: {search['name']}", "method": entry.label, "swept": entry.point}
            for source, part in parts.items()
            for search in part.searches
            if (entry := searched.get((source, search["id"])))
        ],
        warnings=warnings,
    )
