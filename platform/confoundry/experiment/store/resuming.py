"""Whether an experiment may go on in a folder that holds work, and how.

An experiment may grow, and a method's `extendable` option may rise. A change that the user made to
a trial with work is refused. A change of code is refused too, unless `mix_code` is set.
"""

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from confoundry.errors import ConfoundryError
from confoundry.experiment.spec.code import OURS, THEN, digest_now
from confoundry.experiment.spec.plan import Experiment
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.store.folder import ResultsFolder, flatten


@dataclass
class Resumption:
    """How a folder's work carries over.

    Attributes:
        kept: by planned id, the entry of a finished trial that earlier code ran in its place.
        replaced: by earlier id, the planned trial that goes on from its checkpoint.
        accepted_code: the digests that the user has agreed to mix with earlier ones.
    """

    kept: dict[str, dict[str, Any]] = field(default_factory=dict)
    replaced: dict[str, str] = field(default_factory=dict)
    accepted_code: dict[str, str] = field(default_factory=dict)


def adopt(folder: ResultsFolder, experiment: Experiment, provenance: dict[str, str]) -> Experiment:
    """Make `folder` this experiment's. In the result, each trial has the id of its own folder."""
    resumption = plan_resumption(folder, experiment)
    for earlier, later in resumption.replaced.items():
        folder.hand_over(earlier, later)
    kept = resumption.kept
    trials = [
        replace(trial, settings=kept[trial.id]["settings"]) if trial.id in kept else trial
        for trial in experiment.trials
    ]
    before = folder.manifest() if folder.exists() else {}
    folder.write_manifest(
        {
            "uid": uuid.uuid4().hex,
            "provenance": provenance,
            "experiment": experiment.spec.model_dump(mode="json"),
            "trials": [trial.describe() for trial in trials],
            "kept": {planned: entry["id"] for planned, entry in kept.items()},
            "replaced": before.get("replaced", {}) | resumption.replaced,
            "accepted_code": resumption.accepted_code,
        }
    )
    return replace(experiment, trials=trials)


def plan_resumption(folder: ResultsFolder, experiment: Experiment) -> Resumption:
    """Raise `ConfoundryError` if `experiment` may not go on in `folder`. It writes nothing."""
    folder.check_not_foreign()
    if not folder.exists():
        return Resumption()
    manifest = folder.manifest()
    worked = [entry for entry in manifest["trials"] if folder.holds_work(entry["id"])]
    planned = {trial.id for trial in experiment.trials}
    by_name = {trial.name: trial for trial in experiment.trials}
    specs = manifest["experiment"], experiment.spec.model_dump(mode="json")
    resumption = Resumption(accepted_code=manifest.get("accepted_code", {}))
    unasked: list[str] = []
    for entry in worked:
        if entry["id"] in planned:
            continue
        if (trial := by_name.get(entry["name"])) is None:
            raise folder.different_experiment(f"this one has no trial '{entry['name']}'")
        changes = _changes(entry, trial)
        extended = _is_extended(folder, entry, trial)
        if extended:
            del changes[f"method.{trial.method.extendable}"]
        for key, change in changes.items():
            if _is_asked_for(key, entry, trial, specs):
                raise folder.different_experiment(change)
        if manifest.get("kept", {}).get(trial.id) != entry["id"]:
            unasked += changes.values()
        if folder.succeeded(entry["id"]) and not extended:
            resumption.kept[trial.id] = entry
        else:
            resumption.replaced[entry["id"]] = trial.id
    searches = {trial.search_id for trial in experiment.trials} - {None}
    tried = [entry for search in filter(None, searches) for entry in folder.candidates(search)]
    changed = _changed_code(folder, [*worked, *tried], resumption.accepted_code)
    if (changed or unasked) and not experiment.spec.mix_code:
        names = ", ".join("Confoundry" if name == OURS else f"'{name}'" for name in changed)
        raise ConfoundryError(
            f"{folder.path} holds results of other code: "
            f"{f'{names} changed since they ran' if changed else unasked[0]}. They are untouched, "
            f"and `confoundry report {folder.path}` shows them. To start afresh, give another "
            "--out. To keep them and run the rest with today's code, add --set mix_code=true; the "
            "table will say which code made each row."
        )
    resumption.accepted_code |= changed
    return resumption


def _changed_code(
    folder: ResultsFolder, entries: list[dict[str, Any]], accepted: dict[str, str]
) -> dict[str, str]:
    """Today's digest of each module that has changed since one of these trials ran it."""
    ran = {
        (name, digests.rpartition(THEN)[2])
        for entry in entries
        if folder.holds_work(entry["id"])
        for name, digests in folder.code(entry["id"]).items()
    }
    today = {name: now for name in sorted(dict(ran)) if (now := digest_now(name))}
    stale = {name for name, digest in ran if digest != today.get(name) != accepted.get(name)}
    return {name: now for name, now in today.items() if name in stale}


def _changes(entry: dict[str, Any], trial: Trial) -> dict[str, str]:
    """For each setting that differs, a clause that says so."""
    old, new = flatten(entry["settings"]), flatten(trial.settings)
    return {
        key: f"in '{trial.name}', {key} was {old.get(key)} and is now {new.get(key)}"
        for key in old | new
        if repr(old.get(key)) != repr(new.get(key))
    }


def _is_extended(folder: ResultsFolder, entry: dict[str, Any], trial: Trial) -> bool:
    option = trial.method.extendable
    old, new = (settings["method"].get(option) for settings in (entry["settings"], trial.settings))
    # A search's winner is the best for the steps that its candidates had.
    return bool(old and new and new > old and not trial.tuning and folder.last_state(entry["id"]))


def _is_asked_for(key: str, entry: dict[str, Any], trial: Trial, specs: tuple[dict, dict]) -> bool:
    """Whether the user changed the setting, as opposed to code that gave it a new default."""
    section, _, rest = key.partition(".")
    if section not in ("env", "method"):
        return section != "code"
    option = rest.partition(".")[0]
    if option != "name" and option in entry["settings"][section].keys() ^ trial.settings[section]:
        return False  # The option is new, or gone.
    before, now = (_written(spec, section, trial.label).get(option) for spec in specs)
    return repr(before) != repr(now)


def _written(spec: dict[str, Any], section: str, label: str) -> dict[str, Any]:
    if section == "env":
        return spec["env"] or {}
    return next((m for m in spec["methods"] if (m.get("label") or m["name"]) == label), {})
