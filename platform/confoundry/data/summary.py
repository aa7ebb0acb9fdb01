"""What a log holds, and what may go wrong in learning from it."""

from typing import Any

import numpy as np

from confoundry.data.columns import listing
from confoundry.data.demonstrations import Demonstrations, Label, label_array
from confoundry.data.suspects import describe_suspects
from confoundry.data.wild import describe_wild

# The corrections look back at least one step past a window of two.
SHORT_EPISODE = 3
FEW_STEPS = 200


def summarize(demos: Demonstrations) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    lengths = demos.lengths
    if demos.action_labels is None:
        actions = _ranges(demos.action_names, demos.actions)
    else:
        actions = _counts(demos.action_names, demos.action_labels, demos.actions)
    problems = find_problems(demos)
    return {
        "source": demos.source,
        "episodes": len(lengths),
        "steps": len(demos),
        "lengths": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "max": int(lengths.max()),
        },
        "episode_column": demos.episode_column,
        "step_column": demos.step_column,
        "observations": _ranges(demos.observation_names, demos.observations),
        "actions": actions,
        "discrete": demos.discrete,
        "mean_return": _mean_return(demos),
        "terminated": None if demos.terminated is None else int(demos.terminated.sum()),
        "truncated": None if demos.truncated is None else int(demos.truncated.sum()),
        "problems": problems,
        "notices": [notice for notice in demos.notices if notice not in problems],
        "arrays": list(demos.layout),
    }


def _counts(
    names: tuple[str, ...], labels: tuple[Label, ...], actions: np.ndarray
) -> list[dict[str, Any]]:
    totals = np.bincount(actions, minlength=len(labels)).tolist()
    columns = []
    for name, values in zip(names, label_array(labels).reshape(len(labels), -1).T, strict=True):
        counts = dict.fromkeys(map(str, np.unique(values)), 0)
        for value, total in zip(values, totals, strict=True):
            counts[str(value)] += total
        columns.append({"name": name, "counts": counts})
    return columns


def _mean_return(demos: Demonstrations) -> float | None:
    total = np.nan if demos.rewards is None else demos.rewards.sum()
    return float(total / len(demos.lengths)) if np.isfinite(total) else None


def _ranges(names: tuple[str, ...], values: np.ndarray) -> list[dict[str, Any]]:
    ranges = []
    for name, column in zip(names, values.T, strict=True):
        scale = np.abs(column).max() or 1.0  # Squares of huge values would overflow.
        mean, std = (column / scale).mean() * scale, (column / scale).std() * scale
        figures = {"min": column.min(), "max": column.max(), "mean": mean, "std": std}
        ranges.append({"name": name} | {key: float(value) for key, value in figures.items()})
    return ranges


def find_problems(demos: Demonstrations) -> list[str]:
    """A sentence for each thing in the log that may spoil a fit."""
    problems = describe_wild(demos) + describe_suspects(demos)
    names = (*demos.observation_names, *demos.action_names)
    seen: dict[int, str] = {}
    for name, column in zip(names, (*demos.observations.T, *demos.logged_actions.T), strict=True):
        if (column == column[0]).all():
            problems.append(f"Column '{name}' is constant ({column[0]}), so it teaches nothing.")
        elif (twin := seen.setdefault(hash(column.tobytes()), name)) != name:
            problems.append(f"Column '{name}' is a copy of '{twin}'.")
    if short := int((demos.lengths < SHORT_EPISODE).sum()):
        problems.append(
            f"{short:,} of {len(demos.lengths):,} episodes have fewer than {SHORT_EPISODE} steps, "
            "too short to correct for confounding."
        )
    if len(demos) < FEW_STEPS:
        problems.append(f"There are only {len(demos)} steps, so any estimate will be rough.")
    return problems


def describe(summary: dict[str, Any]) -> str:
    """A summary as plain text."""
    lengths = summary["lengths"]
    lines = [
        f"{summary['source']}: {summary['episodes']:,} episodes, {summary['steps']:,} steps",
        f"Episode lengths: {lengths['min']} to {lengths['max']}, median {lengths['median']:g}",
    ]
    optional = {
        "Episode column": summary["episode_column"],
        "Step column": summary["step_column"],
        "Episodes terminated": summary["terminated"],
        "Episodes truncated": summary["truncated"],
        "Mean return": summary["mean_return"] and f"{summary['mean_return']:.6g}",
    }
    lines += [f"{title}: {value}" for title, value in optional.items() if value is not None]
    kind = "discrete" if summary["discrete"] else "continuous"
    groups = {"Observations": summary["observations"], f"Actions ({kind})": summary["actions"]}
    width = 2 + max(20, *(len(column["name"]) for group in groups.values() for column in group))
    figures = ("min", "max", "mean", "std")
    for title, group in groups.items():
        heads = "".join(f"{figure:>13}" for figure in figures if figure in group[0])
        lines += ["", f"{title:<{width}}{heads}".rstrip()]
        for column in group:
            if "counts" in column:
                cells = listing([f"{label} ({n:,})" for label, n in column["counts"].items()])
            else:
                cells = "".join(f" {_figure(column, figure):>12}" for figure in figures)
            lines.append(f"  {column['name']:<{width - 2}}{cells}")
    if summary["arrays"]:
        lines += ["", "Arrays, which --obs, --action and --episode can name"]
        lines += [f"  {line}" for line in summary["arrays"]]
    lines.append("")
    lines += [f"Note: {notice}" for notice in summary["notices"]]
    lines += [f"Problem: {problem}" for problem in summary["problems"]] or ["No problems found."]
    return "\n".join(lines)


def _figure(column: dict[str, Any], figure: str) -> str:
    """Six digits, or as many as it takes to show the column's range to two."""
    span, size = column["max"] - column["min"], max(-column["min"], column["max"])
    needed = np.floor(np.log10(size)) - np.floor(np.log10(span)) + 2 if 0 < span < np.inf else 0
    digits = 6 if figure == "std" else int(np.clip(needed, 6, 17))
    return f"{column[figure]:.{digits}g}"
