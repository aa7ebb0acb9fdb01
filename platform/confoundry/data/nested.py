"""Arrow columns whose cells are lists or structs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.limits import check_nesting
from confoundry.errors import ConfoundryError


def plain(column: Any) -> Any:
    """One Arrow array of stored values. An extension type's own decoder might unpickle them."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def first_row(mask: Any) -> int | None:
    row = pc.index(mask, True).as_py()
    return row if row >= 0 else None


def to_arrays(
    source: str, name: str, column: Any, place: Callable[[int], str] | None = None, depth: int = 0
) -> Any:
    """An (N, ...) array, or a dict of them for a struct. `place` names a row in messages."""
    check_nesting(source, depth)
    column = plain(column)
    where = place or (lambda row: f"{source}, step {row}")
    if column.null_count:
        raise ConfoundryError(
            f"{where(first_row(column.is_null()) or 0)}: column '{name}' is missing a value. "
            "Fill in or remove that step."
        )
    if pa.types.is_struct(column.type):
        return {
            field.name: to_arrays(source, name, values, where, depth + 1)
            for field, values in zip(column.type, column.flatten(), strict=True)
        }
    if not pa.types.is_nested(column.type):
        return column.to_numpy(zero_copy_only=False)
    widths = pc.list_value_length(column).to_numpy()
    width = int(np.bincount(widths, minlength=1).argmax())
    if (widths != width).any():
        row = int(np.argmax(widths != width))
        raise ConfoundryError(
            f"{where(row)}: column '{name}' has {widths[row]} entries, and other rows have "
            f"{width}. Repair or remove that step."
        )
    entries = to_arrays(source, name, column.flatten(), lambda at: where(at // width), depth + 1)
    if isinstance(entries, dict):
        raise ConfoundryError(f"{source}: column '{name}' holds lists of records. Flatten it.")
    return entries.reshape(len(column), width, *entries.shape[1:])
