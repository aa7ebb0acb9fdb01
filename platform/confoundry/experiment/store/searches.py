"""What the searches of a results folder have tried, cost and chosen."""

from typing import Any

from confoundry.experiment.store.folder import ResultsFolder


def describe_searches(folder: ResultsFolder) -> list[dict[str, Any]]:
    """One for each tuned method and cell. `chosen` and `value` are None until it has ended."""
    entries = {entry["search"]: entry for entry in folder.manifest()["trials"] if "search" in entry}
    return [_describe(folder, search_id, entry) for search_id, entry in entries.items()]


def _describe(folder: ResultsFolder, search_id: str, entry: dict[str, Any]) -> dict[str, Any]:
    state, tune = folder.search(search_id), entry["settings"]["tune"]
    candidates = [_candidate(folder, tried) for tried in state["candidates"]]
    return {
        "id": search_id,
        "name": entry["name"].rpartition(" seed=")[0],
        "method": entry["method"],
        "swept": entry["swept"],
        "metric": tune["metric"],
        "budget": tune["trials"],
        "space": {name: values for name, values in tune.items() if isinstance(values, dict)},
        "chosen": state.get("chosen"),
        "value": next(
            (one["value"] for one in candidates if one["id"] == state.get("winner")), None
        ),
        "cpu_seconds": sum(one["cpu_seconds"] for one in candidates),
        "candidates": candidates,
    }


def _candidate(folder: ResultsFolder, entry: dict[str, Any]) -> dict[str, Any]:
    result = folder.result(entry["id"]) or {}
    return {
        "id": entry["id"],
        "values": entry["values"],
        "status": result.get("status"),
        "value": result.get("objective"),
        "cpu_seconds": result.get("metrics", {}).get("cpu_seconds", 0.0),
    }
