"""From a table with a row for each step to demonstrations."""

import re
import shlex
from typing import Any

import numpy as np

from confoundry.data.actions import labelled, with_guessed_action_kind
from confoundry.data.boundaries import describe_inner_flags
from confoundry.data.columns import LIKE_EPISODES, LIKE_STEPS, Columns, listing, name_key
from confoundry.data.demonstrations import Demonstrations, drop_rows, level_name
from confoundry.data.limits import MAX_LEVELS, check_size
from confoundry.data.tables.episodes import arrange
from confoundry.data.tables.keys import with_keys
from confoundry.data.tables.levels import holds_words, read_levels
from confoundry.data.tables.numbers import NumberReader
from confoundry.data.tables.ordering import own_values
from confoundry.data.tables.roles import Roles, assign_roles
from confoundry.data.tables.table import Table
from confoundry.errors import ConfoundryError

_MOST_BLANK_SHARE = 0.5


def from_table(table: Table, columns: Columns) -> Demonstrations:
    """The log in a table, whose columns get their roles by name."""
    if not len(table):
        raise ConfoundryError(f"{table.source} has a header but no rows. Export it again.")
    table, columns = with_keys(table, columns)
    roles = assign_roles(table, columns)

    def advice(option: str, likely: re.Pattern[str]) -> str:
        names = (table.names[position] for position in roles.unused)
        name = next((name for name in names if likely.search(name_key(name))), None)
        if name is None:
            return f"If there is one, pass {option}."
        return f"If '{name}' is one, pass {option} {shlex.quote(name)}."

    if roles.episode is None:
        reading = "the log is one long episode"
        if roles.optional.keys() - {"rewards"}:
            reading = "an episode ends at each flagged row"
        elif table.parts is not None and columns.episode != "":
            reading = "each file is an episode"
        table.notices.append(
            f"No episode column, so {reading}. {advice('--episode', LIKE_EPISODES)}"
        )
    if roles.step is None:
        table.notices.append(
            f"No step column, so rows keep the file's order. {advice('--step', LIKE_STEPS)}"
        )
    return assemble(table, roles, columns)


def assemble(table: Table, roles: Roles, columns: Columns) -> Demonstrations:
    """The log in a table whose columns have their roles."""
    numbers = NumberReader(table, [*roles.observed.values(), *roles.acted.values()])
    observations, names, categories = _observations(table, roles, columns, numbers)
    actions, words = _actions(table, roles, columns.discrete, numbers)
    optional = _optional_columns(table, roles, numbers)
    flags = [values != 0 for role, values in optional.items() if role != "rewards"]

    def same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.hstack([each[first] == each[second] for each in (observations, actions)]).all(1)

    flagged = np.any(flags, axis=0) if flags else None
    rows, lengths, ids = arrange(table, roles, columns, numbers, flagged, same)
    ordered = slice(None) if (np.diff(rows) == 1).all() else rows
    fields: dict[str, Any] = {
        "observations": observations[ordered],
        "actions": actions[ordered],
        "lengths": lengths,
        "episode_ids": ids,
        "table_rows": rows,
    }
    last = rows[np.cumsum(lengths) - 1]
    for role in optional.keys() - {"rewards"} if columns.episode is None else ():
        name, ends = table.names[roles.optional[role]], np.isin(rows, last, kind="table")
        table.notices += describe_inner_flags(name, optional[role][ordered] != 0, ends)
    fields |= {name: optional[name][last] != 0 for name in optional.keys() - {"rewards", "done"}}
    if "rewards" in optional:
        fields["rewards"] = optional["rewards"][ordered]
    if roles.episode is not None:
        fields["episode_column"] = table.names[roles.episode]
    if roles.step is not None:
        fields["steps"] = own_values(table.cells(roles.step))[ordered]
        fields["step_column"] = table.names[roles.step]
    fields = _without_blanks(table, fields, names, tuple(roles.acted))
    if roles.acted and (words or columns.discrete):
        spelled = [
            np.array(words[index])[codes.astype(int)] if index in words else codes
            for index, codes in enumerate(fields["actions"].T)
        ]
        fields |= labelled(table.source, list(roles.acted), spelled)
    if columns.with_actions and roles.unused:
        table.notices.append(f"Not used: {listing([table.names[n] for n in roles.unused])}.")
    log = Demonstrations(
        observation_names=names,
        action_names=tuple(roles.acted),
        categories=categories,
        file_order=tuple(_one_hot_names(roles.file_order or [], categories)) or None,
        source=table.source,
        notices=tuple(table.notices),
        **fields,
    )
    return with_guessed_action_kind(log) if columns.discrete is None else log


def _one_hot_names(names: list[str], categories: dict[str, tuple[str, ...]]) -> list[str]:
    groups = ([level_name(n, one) for one in categories.get(n, ())] or [n] for n in names)
    return [name for group in groups for name in group]


def _observations(
    table: Table, roles: Roles, columns: Columns, numbers: NumberReader
) -> tuple[np.ndarray, tuple[str, ...], dict[str, tuple[str, ...]]]:
    """(N, D) values with NaN for a blank, their names, and each categorical column's levels."""
    for wanted in columns.categorical if columns.with_actions else ():
        if not any(Columns(categorical=(wanted,)).is_categorical(n) for n in roles.observed):
            raise ConfoundryError(
                f"--categorical names '{wanted}', which is not among the observations of "
                f"{table.source}: {listing(list(roles.observed))}. Name it with --obs too."
            )
    categories, codes = {}, {}
    for name, position in roles.observed.items():
        asked = columns.is_categorical(name)
        if asked or (columns.with_actions and holds_words(table, position)):
            override = None if asked else f"--categorical '{name}'"
            categories[name], codes[name] = read_levels(table, position, override)
            if not asked and len(categories[name]) > MAX_LEVELS:
                raise table.fault(
                    position,
                    0,
                    f"is text with {len(categories[name]):,} different values. Leave it out of "
                    f"--obs, or pass {override} to give each an input of its own.",
                )
    names = tuple(_one_hot_names(list(roles.observed), categories))
    check_size(table.source, len(table), len(names))
    values, index = np.empty((len(table), len(names))), 0
    for name, position in roles.observed.items():
        if levels := categories.get(name):
            one_hot = codes[name][:, None] == np.arange(len(levels))
            values[:, index : index + len(levels)] = one_hot
            values[np.isnan(codes[name]), index] = np.nan
            if columns.with_actions:
                table.notices.append(
                    f"Column '{name}' is categorical, with an input for each of {listing(levels)}."
                )
        else:
            values[:, index] = numbers.read(position, blanks=True)
        index += len(levels or [name])
    return values, names, categories


def _actions(
    table: Table, roles: Roles, discrete: bool | None, numbers: NumberReader
) -> tuple[np.ndarray, dict[int, tuple[str, ...]]]:
    """(N, A) values with NaN for a blank. A column of words holds indices into its own levels."""
    values, words = np.empty((len(table), len(roles.acted))), {}
    for index, position in enumerate(roles.acted.values()):
        if discrete is not False and holds_words(table, position, even_amounts=bool(discrete)):
            override = None if discrete else "--discrete"
            words[index], values[:, index] = read_levels(table, position, override)
        else:
            values[:, index] = numbers.read(position, blanks=True)
    return values, words


def _optional_columns(table: Table, roles: Roles, numbers: NumberReader) -> dict[str, np.ndarray]:
    found = {}
    for role, position in roles.optional.items():
        try:
            found[role] = numbers.read(position, blanks=True)
        except ConfoundryError as error:
            # Cloning needs none of these, so a fault in one need not stop it.
            table.notices.append(f"Column '{table.names[position]}' is not used. {error}")
    # People leave a flag blank where it is not set.
    return {role: v if role == "rewards" else np.nan_to_num(v) for role, v in found.items()}


def _without_blanks(
    table: Table, fields: dict[str, Any], observed: tuple[str, ...], acted: tuple[str, ...]
) -> dict[str, Any]:
    """Drop each row that lacks a value, as a gap. Nothing is ever filled in."""
    unobserved, idle = np.isnan(fields["observations"]), np.isnan(fields["actions"])
    if unobserved.any() or idle.any():
        blanks, lengths = np.hstack([unobserved, idle]), fields["lengths"]
        dropped = blanks.any(axis=1)
        kept_so_far = np.cumsum(~dropped)
        is_tail = kept_so_far == np.repeat(kept_so_far[np.cumsum(lengths) - 1], lengths)
        closing = is_tail & idle.any(axis=1) & ~unobserved.any(axis=1) & (not dropped.all())
        if closing.any():
            table.notices.append(
                f"{closing.sum():,} rows at the ends of episodes have no action, and are left out."
            )
        if (gaps := dropped & ~closing).any():
            counts = dict(zip((*observed, *acted), blanks[gaps].sum(axis=0), strict=True))
            _note_blanks(table, counts, np.sort(fields["table_rows"][gaps]))
        fields = drop_rows(fields, dropped)
    if "rewards" in fields and (count := np.isnan(fields["rewards"]).sum()):
        table.notices.append(f"The rewards are not used, since {count:,} are blank.")
        del fields["rewards"]
    return fields


def _note_blanks(table: Table, counts: dict[str, int], rows: np.ndarray) -> None:
    names = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    which = listing([f"'{name.partition('=')[0]}' ({counts[name]:,})" for name in names])
    places = [table.place(row).removeprefix(f"{table.source}, ") for row in rows[:5]]
    if len(rows) > _MOST_BLANK_SHARE * len(table):
        raise ConfoundryError(
            f"{table.source}: {len(rows):,} of {len(table):,} rows are missing a value in {which}, "
            f"first at {places[0]}. Leave that column out with --obs or --action or, if a blank "
            "means no change, fill each from the row above."
        )
    table.notices.append(
        f"Rows that are missing a value in {which} are left out, and their episodes are split "
        f"there: {listing(places, len(rows))}."
    )
