"""Which of a table's columns is the episode, the step, an observation or an action."""

import re
from dataclasses import dataclass, field

from confoundry.data.columns import (
    EPISODE_NAMES,
    OPTIONAL,
    START_NAMES,
    STEP_NAMES,
    Columns,
    Header,
    listing,
    name_key,
)
from confoundry.data.tables.levels import is_free_text
from confoundry.data.tables.table import Table

# Columns that libraries write beside the data, under names that `obs*` and `action*` would take.
_ANY_EXTRA = "is_pad|is_padding|timestamp|timestamps"
_ACTION_EXTRA = re.compile(
    rf"(^|_)({_ANY_EXTRA}|mask|masks|valid|next|prev|previous|last|propensity|entropy|logits?|"
    r"(log_?)?(probs?|probability|probabilities)|log_?p|dist_inputs)(_|$)"
)
# These may be actions themselves, unless a plain `action` or `action_0` stands beside them.
_ABOUT_AN_ACTION = re.compile(
    r"_(values?|q|advantage|confidence|score|weight|mean|std|noise|id|time|source)(_\d+)?$"
)
_OBSERVATION_EXTRA = re.compile(rf"(^|_)({_ANY_EXTRA})(_|$)")
_FUTURE = ("next", "new", "prime", "tp1")


@dataclass
class Roles:
    """Positions in a table. `observed` and `acted` have them by name, and `optional` by role."""

    observed: dict[str, int]
    acted: dict[str, int]
    episode: int | None = None
    step: int | None = None
    optional: dict[str, int] = field(default_factory=dict)
    unused: list[int] = field(default_factory=list)
    file_order: list[str] | None = None


def assign_roles(table: Table, columns: Columns) -> Roles:
    """Named columns go first, so that no default claims one: `t` may be a temperature."""
    header = Header(table.source, table.names)
    obs = columns.obs or ("obs*",)
    action = (columns.action or ("action*",)) if columns.with_actions else ()
    episode = header.take_key(columns.episode, [columns.usual_episode, "episode"], "--episode")
    step = header.take_key(columns.step, [columns.usual_step, "step"], "--step")
    taken = {name: header.take([name], "--action") for name in action if "*" not in name}
    seen = {name: header.take([name], "--obs") for name in obs if "*" not in name}
    if episode is None and columns.episode is None:
        episode = header.take_first(EPISODE_NAMES)
    if step is None and columns.step is None:
        step = header.take_first(STEP_NAMES)
    optional = {role: header.take_first(names) for role, names in OPTIONAL.items()}
    if episode is None and columns.episode is None:
        episode = header.take_first(START_NAMES)
    # `--obs '*'` means all the rest, so it goes last.
    for name in [name for name in obs if name not in seen and name != "*"]:
        seen[name] = _observed(table, header.take([name], "--obs"), columns)
    for name in [name for name in action if name not in taken]:
        matches = header.take([name], "--action")
        extras = bookkeeping(list(matches), "action", name)
        taken[name] = _without(table, matches, extras, "bookkeeping", "--action")
    if "*" in obs:
        seen["*"] = _observed(table, header.take(["*"], "--obs"), columns)
    observed = {name: position for given in obs for name, position in seen[given].items()}
    in_file = [name for given in obs for name in sorted(seen[given], key=observed.__getitem__)]
    if reordered := in_file != list(observed):
        table.notices.append(
            f"A wildcard's columns are sorted, so the observations' order is "
            f"{listing(list(observed))}, and not the file's. Name them with --obs for another."
        )
    return Roles(
        observed,
        {name: position for given in action for name, position in taken[given].items()},
        episode,
        step,
        {role: position for role, position in optional.items() if position is not None},
        [table.names.index(name) for name in header.unused()],
        in_file if reordered else None,
    )


def _words(name: str) -> str:
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])|[./]", "_", name))


def bookkeeping(names: list[str], role: str, pattern: str = "") -> list[str]:
    """Those of a wildcard's matches for `obs` or `action` that only describe the others."""
    keys = {name: _words(name) for name in names}
    if role == "obs":
        known = set(keys.values())
        return [n for n, k in keys.items() if _OBSERVATION_EXTRA.search(k) or _is_future(k, known)]
    if _ACTION_EXTRA.search(_words(pattern.replace("*", ""))):
        return []
    plain = any(re.fullmatch(r"actions?(_\d+)?", key) for key in keys.values())
    return [
        name
        for name, key in keys.items()
        if _ACTION_EXTRA.search(key) or (plain and _ABOUT_AN_ACTION.search(key))
    ]


def _is_future(key: str, others: set[str]) -> bool:
    """`obs_next` is, and so is `next_speed` beside `speed`. `obs_next_waypoint` is not."""
    rest = "_".join(word for word in key.split("_") if word not in _FUTURE)
    return rest != key and bool(rest in others or re.fullmatch(r"obs(ervations?)?(_\d+)?", rest))


def _observed(table: Table, matches: dict[str, int], columns: Columns) -> dict[str, int]:
    extras = bookkeeping(list(matches), "obs")
    matches = _without(table, matches, extras, "bookkeeping or the next step's values", "--obs")
    prose = [
        name
        for name, position in matches.items()
        if not columns.is_categorical(name) and is_free_text(table, position)
    ]
    return _without(table, matches, prose, "free text", "--categorical")


def _without(
    table: Table, matches: dict[str, int], names: list[str], kind: str, option: str
) -> dict[str, int]:
    if not 0 < len(names) < len(matches):
        return matches
    table.notices.append(
        f"Left out as {kind}: {listing(names)}. Name one with {option} to take it."
    )
    return {name: position for name, position in matches.items() if name not in names}
