"""From the results folder to results.csv and the report."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from confoundry.data.tables.table import FORMULA_START
from confoundry.experiment.spec.code import mixed_code
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.store.searches import describe_searches
from confoundry.files import write_atomically
from confoundry.report.results import Results, Unfinished

STANDARD_METRICS = ["score", "return", "mse", "success", "cpu_seconds"]


def load_results(folder: str | Path) -> Results:
    """Read a results folder, also while its sweep runs. It writes nothing.

    `table` (results.csv), `episodes` (episodes.csv), `curve_table` and `candidates` are DataFrames.
    """
    store = ResultsFolder(Path(folder).expanduser())
    manifest = store.manifest()
    swept = list(manifest["experiment"]["sweep"])
    rows, curves, pictures, unfinished = [], {}, {}, []
    for trial in manifest["trials"]:
        point = {key: as_cell(value) for key, value in trial["swept"].items()}
        if result := store.result(trial["id"]):
            rows.append(
                {"method": trial["method"], "seed": trial["seed"], "status": result["status"]}
                | point
                | result.get("metrics", {})
                | {f"tuned.{key}": as_cell(value) for key, value in result.get("tuned", {}).items()}
                | {"resumed": result.get("resumed"), "trial": trial["id"]}
                | {"error": result.get("error")}
            )
            if curve := store.curve(trial["id"]):
                curves[trial["id"]] = curve
            for path in sorted(store.trial_path(trial["id"]).glob("*.png")):
                pictures[f"{path.stem}: {trial['name']}"] = path
        elif curve := store.curve(trial["id"]):
            unfinished.append(Unfinished(trial["method"], point, curve))
    warnings = _mark_mixed_code(store, [row for row in rows if row["status"] == "ok"])
    if slow := sum(row.get("ppo_path") == "eager, no compiler" for row in rows):
        warnings.append(
            f"PPO found no C++ compiler in {slow} of the trials, and ran at about half its speed. "
            "`confoundry doctor` says what to install."
        )
    first = ["method", *swept, "seed", "status", *STANDARD_METRICS]
    last = ["resumed", "trial", "error"]
    others = dict.fromkeys(name for row in rows for name in row if name not in first + last)
    table = pd.DataFrame(rows, columns=[*first, *others, *last], dtype=object)
    # Swept values stay objects, so that a 5 beside an empty cell does not become 5.0.
    unswept = table.columns.difference(swept)
    table[unswept] = table[unswept].infer_objects()
    table[STANDARD_METRICS] = table[STANDARD_METRICS].astype(float)
    settings: dict[str, dict] = {}
    for trial in manifest["trials"]:
        settings.setdefault(trial["method"], trial["settings"])
    return Results(
        table=table,
        swept=swept,
        references={trial["method"] for trial in manifest["trials"] if trial["reference"]},
        planned=len(manifest["trials"]),
        curves=curves,
        pictures=pictures,
        experiment=_resolved(manifest["experiment"], settings),
        names={label: one["method"]["name"] for label, one in settings.items()},
        unfinished=unfinished,
        episodes=_episodes(
            store, table[table["status"] == "ok"][["method", *swept, "seed", "trial"]]
        ),
        searches=describe_searches(store),
        warnings=warnings,
    )


def _mark_mixed_code(folder: ResultsFolder, rows: list[dict[str, Any]]) -> list[str]:
    """If the rows come from several versions of the code, give each a `code`, and say so."""
    codes = [folder.code(row["trial"]) for row in rows]
    if not (mixed := mixed_code(codes)):
        return []
    for row, code in zip(rows, codes, strict=True):
        row["code"] = "; ".join(f"{name} {code[name]}" for name in mixed if name in code)
    return [
        f"These results mix versions of the code ({', '.join(mixed)}), and the means pool them. "
        "The column 'code' of results.csv says which made each row."
    ]


def _episodes(folder: ResultsFolder, trials: pd.DataFrame) -> pd.DataFrame:
    """The trials' own columns outrank an environment's of the same name."""
    rows = [
        dict(zip(columns, values, strict=True)) | {"trial": trial_id}
        for trial_id in trials["trial"]
        for columns in [folder.episodes(trial_id)]
        for values in zip(*columns.values(), strict=True)
    ]
    episodes = pd.DataFrame(rows or {"episode": [], "return": [], "trial": trials["trial"][:0]})
    return trials.merge(episodes, on="trial", suffixes=(None, "_info"))


def write_table(results: Results, folder: Path) -> None:
    """Write results.csv and episodes.csv, in which no text can be taken for a formula."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and re.match(FORMULA_START, cell)
        return f"'{cell}" if is_formula else cell

    for file, table in {"results.csv": results.table, "episodes.csv": results.episodes}.items():
        table = table.rename(columns=as_text)
        for name in table.select_dtypes(exclude="number"):
            table[name] = pd.Series([as_text(cell) for cell in table[name]], table.index, object)
        write_atomically(folder / file, table.to_csv(index=False))


def as_cell(value: Any) -> Any:
    """A setting as it stands in a table: a list, a mapping or None as JSON."""
    return json.dumps(value) if isinstance(value, list | dict | None) else value


def _resolved(experiment: dict[str, Any], settings: dict[str, dict]) -> dict[str, Any]:
    """The experiment with every default written out. Swept keys show their first value."""
    first = next(iter(settings.values()))
    methods = [
        entry["method"]
        | ({} if label == entry["method"]["name"] else {"label": label})
        | ({"tune": entry["tune"]} if "tune" in entry else {})
        for label, entry in settings.items()
    ]
    demos = {key: value for key, value in experiment["demos"].items() if value is not None}
    if "path" in demos:
        del demos["episodes"]
    return experiment | {"env": first["env"] or None, "demos": demos, "methods": methods}
