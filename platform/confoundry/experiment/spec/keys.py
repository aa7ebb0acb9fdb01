"""Dotted keys, as `--set` and `sweep` use them."""

from typing import Any

from confoundry.errors import ConfoundryError, suggest
from confoundry.experiment.spec.catalog import METHODS
from confoundry.experiment.spec.document import Document, parse_yaml
from confoundry.options import KeyPath


def expand_names(values: dict[str, Any]) -> None:
    """Spell out `env: ticket` and `methods: [bc]` as mappings with a `name`."""
    if isinstance(values.get("env"), str):
        values["env"] = {"name": values["env"]}
    if isinstance(values.get("methods"), str):
        values["methods"] = [values["methods"]]
    if isinstance(values.get("methods"), list):
        values["methods"] = [{"name": m} if isinstance(m, str) else m for m in values["methods"]]


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """From KEY=VALUE to the key, and the value as YAML reads it."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise ConfoundryError(f"--set {assignment}: write KEY=VALUE, as in --set env.k=5.")
    return key.strip(), parse_yaml(text, f"--set {assignment}")[0]


def apply_override(document: Document, override: str) -> None:
    """Apply one KEY=VALUE. A swept key stays a column of the results, with the new values."""
    key, value = parse_assignment(override)
    origin = f"--set {override}"
    sweep = document.values.get("sweep")
    if isinstance(sweep, dict) and key in sweep:
        key = f"sweep.{key}"
    if key.startswith("sweep.") and not isinstance(value, list):
        value = [value]
    for path in assign(document.values, key, value, origin):
        document.note_origin(path, origin)


def assign(values: dict[str, Any], key: str, value: Any, origin: str) -> list[KeyPath]:
    """Set every place that `key` names, and return those places."""
    try:
        paths = _paths(values, key)
    except ConfoundryError as error:
        raise ConfoundryError(f"{origin}: {error}") from error
    for path in paths:
        holder: Any = values
        for part in path[:-1]:
            if isinstance(holder, dict) and holder.get(part) is None:
                holder[part] = {}
            holder = holder[part]
            if not isinstance(holder, dict) and holder is not values.get("methods"):
                raise ConfoundryError(f"{origin}: '{part}' holds a value, so it has no keys.")
        holder[path[-1]] = value
    expand_names(values)
    return paths


def _paths(values: dict[str, Any], key: str) -> list[KeyPath]:
    """`methods.X.option` names the method X (a name, label or position); `methods.option`, all."""
    head, _, rest = key.partition(".")
    if head == "sweep" and rest:
        return [(head, rest)]
    if head != "methods" or not rest:
        return [tuple(key.split("."))]
    entries = values.get("methods")
    if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
        raise ConfoundryError("'methods' must be a list of names or mappings.")
    known: dict[str, None] = {}
    chosen: list[KeyPath] = []
    for index, entry in enumerate(entries):
        options = getattr(METHODS.load(str(entry.get("name"))), "model_fields", {})
        names = [str(entry[field]) for field in ("name", "label") if field in entry]
        known |= dict.fromkeys([*options, *names])
        prefix = next((n for n in [*names, str(index)] if rest.startswith(f"{n}.")), None)
        if prefix is not None:
            chosen.append((head, index, *rest[len(prefix) + 1 :].split(".")))
        elif rest.partition(".")[0] in (*options, *entry.keys() & {"tune"}):
            chosen.append((head, index, *rest.split(".")))
    if not chosen:
        word = rest.partition(".")[0]
        raise ConfoundryError(f"'{word}' is no method's name or option. {suggest(word, known)}")
    return chosen
