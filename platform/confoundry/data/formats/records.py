"""From the tables of one or more files to a log, in whichever layout they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from confoundry.data.arrays.log import from_trees
from confoundry.data.arrays.tree import tree_of
from confoundry.data.columns import Columns, listing
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats import imitation, lerobot, rllib
from confoundry.data.images import SKIPPED, is_image, skipped_images
from confoundry.data.limits import check_size
from confoundry.data.tables.joining import join_tables
from confoundry.data.tables.log import from_table
from confoundry.data.tables.nested import printed_lists, spread
from confoundry.data.tables.table import Table
from confoundry.errors import ConfoundryError


def from_records(source: str, parts: Mapping[str, Any], columns: Columns) -> Demonstrations:
    """The log in `parts`: each file's `Table` or DataFrame, by the file's name."""
    tables = {
        name: part if isinstance(part, Table) else _frame_table(source, name, part, len(parts))
        for name, part in parts.items()
    }
    filled = {name: table for name, table in tables.items() if len(table)}
    if not filled:
        raise ConfoundryError(f"{source} has no rows. Export it again.")
    first = next(iter(filled.values()))
    if first.separator is None and rllib.recognises(first.names):
        return rllib.read_rllib(source, filled, columns)
    if imitation.has_episode_rows(first, columns):
        whole = join_tables(source, list(filled.values()))
        log = from_trees(source, {"": tree_of(source, imitation.episodes_of(whole))}, columns)
        return replace(log, notices=(*whole.notices, *log.notices), episode_ids=None)
    asked = columns
    for name, table in filled.items():
        names, columns = lerobot.with_state_as_obs(table.names, asked)
        filled[name] = _flat(replace(table, names=names))
    steps = {name: t for name, t in filled.items() if columns.has_observations(t.names)} or filled
    whole = join_tables(source, list(steps.values()))
    images = [notice for notice in whole.notices if notice.startswith(SKIPPED)]
    if images and not columns.has_observations(whole.names):
        raise ConfoundryError(
            f"{source} has no observations that can be read. {images[0]} Log a few features of "
            f"each, or name other columns with --obs: {listing(whole.names)}."
        )
    if len(steps) > 1:
        files = np.repeat(np.arange(len(steps)), list(map(len, steps.values())))
        whole.parts = files, np.array(list(steps))
    if others := [name for name in tables if name not in steps]:
        whole.notices.append(f"These files hold no steps, and are not read: {listing(others)}.")
        acted = Columns(obs=columns.action or ("action*",)).has_observations
        apart = [name for name in others if acted(tables[name].names)]
        if columns.with_actions and apart and not acted(whole.names):
            raise ConfoundryError(
                f"{source} keeps its actions in files of their own, such as {apart[0]}. Join each "
                "to its observations, so that a row holds both."
            )
    return from_table(whole, columns)


def _flat(table: Table) -> Table:
    """Spread each column of lists or structs over plain columns."""
    pairs = []
    images: list[str] = []
    for name, column in zip(table.names, table.columns, strict=True):
        pairs += spread(table.source, name, printed_lists(column), images)
    check_size(table.source, len(table), len(pairs))
    names, cells = [name for name, _ in pairs], [column for _, column in pairs]
    return replace(
        table, names=names, columns=cells, notices=table.notices + skipped_images(images)
    )


def _frame_table(source: str, file: str, frame: Any, files: int) -> Table:
    source, labels = f"{source}, {file}" if files > 1 else source, frame.index
    levels = [name for name in labels.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    elif labels.dtype.kind == "M" and "timestamp" not in frame.columns:
        frame = frame.reset_index(names="timestamp")
    check_size(source, *frame.shape)
    names, cells, images = [], [], []
    for name, series in frame.items():
        first = series.iloc[0] if len(series) else None
        if isinstance(first, np.ndarray) and first.ndim > 1:
            if is_image(str(name), first.shape, first.dtype == np.uint8):
                images.append(str(name))
                continue
            series = series.map(np.ravel)
        names.append(str(name))
        try:
            cells.append(pa.array(series, from_pandas=True))
        except pa.ArrowException, OverflowError:
            # Mixed types: as text, the odd cell can be named.
            cells.append(pa.array(list(map(str, series))))
    table = Table(source, names, cells, lambda row: f"{source}, index {labels[row]}")
    return replace(table, notices=skipped_images(images))
