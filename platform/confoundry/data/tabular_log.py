"""From a table with a row for each step to demonstrations."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from confoundry.data.actions import check_label_count, with_action_kind, with_guessed_action_kind
from confoundry.data.arrays import lengths_from_ends
from confoundry.data.columns import Columns, Header, listing
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.nested import is_text, plain
from confoundry.data.numbers import NumberReader, looks_numeric
from confoundry.data.ordering import Order, order_rows, own_values, rank_episodes
from confoundry.data.table import Table, shown, unescaped
from confoundry.errors import ConfoundryError

_OPTIONAL = {
    "rewards": ("reward", "rewards", "next.reward"),
    "terminated": ("terminated", "terminal", "terminals", "terminations"),
    "truncated": ("truncated", "timeout", "timeouts", "truncations"),
    "done": ("done", "dones"),
}
# An amount with a unit or a currency, such as 12 kg or $5, or a spelling of infinity.
_AMOUNT = r"(?i)^[^\pL\d]*(\d|inf(inity)?$)"


def from_table(table: Table, columns: Columns) -> Demonstrations:
    if not len(table):
        raise ConfoundryError(f"{table.source} has a header but no rows. Export it again.")
    header = Header(table.source, table.names)
    episode, step, observed, acted = _assign_roles(header, columns)
    numbers = NumberReader(table, [*observed.values(), *acted.values()])
    optional = _optional_columns(table, header, numbers)
    episodes, ids = _episodes(table, episode, optional)
    order = order_rows(table, step, episodes, numbers)
    _check_order(table, episode, step, order)

    rows = order.rows
    lengths = lengths_from_ends(np.append((np.diff(episodes[rows]) != 0) | order.gaps, True))
    last = rows[np.cumsum(lengths) - 1]
    fields: dict[str, Any] = {"observations": _matrix(numbers, observed, rows)}
    if labelled := _text_actions(table, acted, columns.discrete):
        fields |= {"action_labels": labelled[0], "actions": labelled[1][rows]}
    else:
        fields["actions"] = _matrix(numbers, acted, rows)
    fields |= {name: optional[name][last] != 0 for name in optional.keys() - {"rewards", "done"}}
    if "rewards" in optional:
        fields["rewards"] = optional["rewards"][rows]
    if episode is not None:
        fields["episode_column"] = table.names[episode]
    if step is not None:
        fields |= {"steps": own_values(table.cells(step))[rows], "step_column": table.names[step]}
    if columns.with_actions and header.unused():
        table.notices.append(f"Not used: {listing(header.unused())}.")
    demos = Demonstrations(
        lengths=lengths,
        observation_names=tuple(observed),
        action_names=tuple(acted),
        episode_ids=ids[episodes[last]],
        table_rows=rows,
        source=table.source,
        notices=tuple(table.notices),
        **fields,
    )
    if columns.discrete is None:
        return with_guessed_action_kind(demos)
    return with_action_kind(demos, columns.discrete)


def _assign_roles(
    header: Header, columns: Columns
) -> tuple[int | None, int | None, dict[str, int], dict[str, int]]:
    """What the user named is taken first, so that no default claims it."""
    episode = step = None
    if columns.episode:
        episode, *_ = header.take([columns.episode], "--episode").values()
    if columns.step:
        step, *_ = header.take([columns.step], "--step").values()
    acted = header.take([name for name in columns.action if "*" not in name], "--action")
    observed = header.take([name for name in columns.obs if "*" not in name], "--obs")
    if episode is None:
        episode = header.take_first(columns.episode_names)
    if step is None:
        step = header.take_first(columns.step_names)
    patterns = [name for name in columns.obs or ["obs*"] if "*" in name]
    action_patterns = [name for name in columns.action or ["action*"] if "*" in name]
    # `--obs '*'` means all the rest, so the actions go before it.
    if "*" in patterns and columns.with_actions:
        acted |= header.take(action_patterns, "--action")
        action_patterns = []
    observed |= header.take(patterns, "--obs")
    if columns.with_actions:
        acted |= header.take(action_patterns, "--action")
    return episode, step, observed, acted


def _optional_columns(table: Table, header: Header, numbers: NumberReader) -> dict[str, np.ndarray]:
    found = {}
    for role, names in _OPTIONAL.items():
        if (position := header.take_first(names)) is not None:
            try:
                found[role] = numbers.read(position)
            except ConfoundryError as error:
                # Cloning needs none of these, so a fault in one need not stop it.
                table.notices.append(f"Column '{table.names[position]}' is not used. {error}")
    return found


def _episodes(
    table: Table, position: int | None, optional: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    if position is not None:
        return rank_episodes(table, position)
    flags = [values != 0 for role, values in optional.items() if role != "rewards"]
    ends = np.any(flags, axis=0) if flags else np.zeros(len(table), bool)
    lengths = lengths_from_ends(ends)
    reading = "an episode ends at each flagged row" if flags else "the log is one long episode"
    table.notices.append(f"No episode column, so {reading}. If there is one, pass --episode.")
    return np.repeat(np.arange(len(lengths)), lengths), np.arange(len(lengths))


def _check_order(table: Table, episode: int | None, step: int | None, order: Order) -> None:
    """Refuse repeated steps, and give notice of what was assumed."""
    if step is None:
        table.notices.append(
            "No step column, so rows keep the file's order. If there is one, pass --step."
        )
        return
    steps = table.cells(step)
    if order.repeats.any():
        first, second = map(int, order.rows[np.argmax(order.repeats) :][:2])
        within, advice = "", "If the log has several episodes, name their column with --episode."
        if episode is not None:
            within = f" of episode {shown(table.cells(episode)[second])}"
            advice = "Remove one of the two, or renumber it."
        earlier = table.place(first).removeprefix(f"{table.source}, ")
        problem = f"has a duplicate: step {shown(steps[second])}{within} is also on {earlier}."
        raise table.fault(step, second, f"{problem} {advice}")
    if order.uneven:
        table.notices.append(
            f"Steps in '{table.names[step]}' are unevenly spaced. Each row counts as one step."
        )
    if count := int(order.gaps.sum()):
        before, after = map(int, order.rows[np.argmax(order.gaps) :][:2])
        table.notices.append(
            f"Episodes are split at {count:,} gap{'s' * (count > 1)} in '{table.names[step]}', "
            f"the first between {shown(steps[before])} and {shown(steps[after])} "
            f"({table.place(after)})."
        )


def _matrix(numbers: NumberReader, positions: dict[str, int], rows: np.ndarray) -> np.ndarray:
    matrix = np.empty((len(rows), len(positions)))
    for index, position in enumerate(positions.values()):
        matrix[:, index] = numbers.read(position)[rows]
    return matrix


def _text_actions(
    table: Table, acted: dict[str, int], discrete: bool | None
) -> tuple[tuple[str, ...], np.ndarray] | None:
    """The labels and each row's index into them, if the one action column holds words."""
    if len(acted) != 1 or discrete is False:
        return None
    ((name, position),) = acted.items()
    if not is_text(plain(table.columns[position])):
        return None
    text = table.cells(position)
    if discrete:
        if pc.all(looks_numeric(text)).as_py():
            return None
    elif pc.any(pc.match_substring_regex(text, _AMOUNT)).as_py():
        return None  # A stray word among numbers is a fault, not one more kind of action.
    if pc.all(pc.match_substring_regex(text, "(?i)^(true|false)$")).as_py():
        return None
    encoded = unescaped(text).dictionary_encode()
    check_label_count(table.source, name, len(encoded.dictionary))
    labels, ranks = np.unique(encoded.dictionary.to_pylist(), return_inverse=True)
    if len({label.casefold() for label in labels}) < len(labels):
        table.notices.append(
            f"Some actions in '{name}' differ only in upper and lower case, and are kept apart: "
            f"{listing(labels.tolist())}. Spell them alike if they are the same."
        )
    return tuple(labels.tolist()), ranks[encoded.indices.to_numpy()]
