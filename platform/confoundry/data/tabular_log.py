"""From a table with a row for each step to demonstrations."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from confoundry.data.actions import check_label_count, with_action_kind, with_guessed_action_kind
from confoundry.data.arrays import lengths_from_ends
from confoundry.data.columns import EPISODE_NAMES, STEP_NAMES, Columns, Header, listing, name_key
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.nested import is_text, plain
from confoundry.data.numbers import NumberReader, looks_numeric
from confoundry.data.ordering import Order, keeps_file_order, order_rows, own_values, rank_episodes
from confoundry.data.table import Table, categories, lookalikes, shown, unescaped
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
    if step is not None and not columns.step and not columns.usual_step:
        _check_guessed_step(table, step, order, episodes)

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
    """Named columns go first, so that no default claims one: `t` may be a temperature."""
    episode = header.take_key(columns.episode, [columns.usual_episode, "episode"], "--episode")
    step = header.take_key(columns.step, [columns.usual_step, "step"], "--step")
    acted = header.take([name for name in columns.action if "*" not in name], "--action")
    observed = header.take([name for name in columns.obs if "*" not in name], "--obs")
    if episode is None and columns.episode is None:
        episode = header.take_first(EPISODE_NAMES)
    if step is None and columns.step is None:
        step = header.take_first(STEP_NAMES)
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
            advice = (
                "Remove or renumber one of the two, or pass --step '' to keep the file's order."
            )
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


def _check_guessed_step(table: Table, step: int, order: Order, episodes: np.ndarray) -> None:
    """A column called `t` or `time` may be a measurement, and sorting by it would ruin the log."""
    vague = name_key(table.names[step]) in ("t", "time")
    if vague and order.uneven and not keeps_file_order(order, episodes):
        raise ConfoundryError(
            f"{table.source}: column '{table.names[step]}' is neither in order nor evenly spaced, "
            f"so it may not be the step. Pass --step {table.names[step]} if it is, or --step '' "
            "to keep the file's order."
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
    values, indices = categories(unescaped(text))
    check_label_count(table.source, name, len(values))
    labels, ranks = np.unique(values.to_pylist(), return_inverse=True)
    actions = ranks[indices]
    if not discrete and (pair := lookalikes(labels.tolist())):
        rarer, usual = sorted(pair, key=lambda label: np.sum(labels[actions] == label))
        raise table.fault(
            position,
            int(np.argmax(labels[actions] == rarer)),
            f"has '{rarer}', and '{usual}' elsewhere. Spell them alike, or pass --discrete if "
            "they are different actions.",
        )
    return tuple(labels.tolist()), actions
