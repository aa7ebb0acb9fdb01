"""Arrow columns whose cells are lists or structs."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.images import is_image
from confoundry.data.limits import MAX_COLUMNS, check_nesting
from confoundry.errors import ConfoundryError

_PRINTED_LIST = re.compile(
    r"(?s)\s*(array\(|tensor\()?(\[|\((?=.*,))[\[\s]*(np\.\w+\()?[-+.\d].*[\])]\s*"
)
_LIST_MARKS = r"array\(|tensor\(|np\.\w+\(|dtype=[\w.]+|[\[\](),]"


def plain(column: Any) -> Any:
    """One Arrow array of stored values. An extension type's own decoder might unpickle them."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def is_text(column: Any) -> bool:
    """Whether an Arrow column holds strings."""
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def is_list(column: Any) -> bool:
    """Whether an Arrow column holds lists."""
    kinds = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(is_kind(column.type) for is_kind in kinds)


def all_match(text: Any, pattern: str) -> bool:
    """Whether every cell of an Arrow column matches. The first alone usually says no."""
    return all(pc.all(pc.match_substring_regex(part, pattern)).as_py() for part in (text[:1], text))


def first_row(mask: Any) -> int | None:
    """The first row at which an Arrow mask is true."""
    row = pc.index(mask, True).as_py()
    return row if row >= 0 else None


def to_arrays(
    source: str, name: str, column: Any, place: Callable[[int], str] | None = None, depth: int = 0
) -> Any:
    """An (N, ...) array, or a dict of them for a struct. `place` names a row in messages."""
    check_nesting(source, depth)
    column = plain(column)
    where = place or (lambda row: f"{source}, step {row}")
    if column.null_count and not (
        pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    ):
        raise ConfoundryError(
            f"{where(first_row(column.is_null()) or 0)}: column '{name}' is missing a value. "
            "Fill in or remove that step."
        )
    if pa.types.is_struct(column.type):
        return {
            field.name: to_arrays(source, name, values, where, depth + 1)
            for field, values in zip(column.type, column.flatten(), strict=True)
        }
    if not is_list(column):
        if is_text(column):
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.float64())  # Numbers in quotation marks.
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


def printed_lists(column: Any) -> Any:
    """Text such as `[0.1, 0.2]` or `array([0.1 0.2])` as lists. Other columns stay as they are."""
    if not is_text(column) or not _PRINTED_LIST.fullmatch(column[0].as_py() or ""):
        return column
    text = pc.replace_substring_regex(plain(column), _LIST_MARKS, " ")
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, pc.utf8_split_whitespace(text))


def spread(
    source: str, name: str, column: Any, images: list[str], depth: int = 0
) -> list[tuple[str, Any]]:
    """A column of lists or structs as plain columns: `obs` gives `obs_0` or `obs_KEY_0` and so on.

    Images are left out, and named in `images`. Lists of uneven length stay as they are, and are a
    fault only if they are asked for.
    """
    check_nesting(source, depth)
    if not (pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType)):
        is_word = is_text(column) and str(column[0].as_py())[:1].isalpha()
        return [(f"{name}_0" if depth and not is_word else name, column)]
    column = plain(column)
    if pa.types.is_struct(column.type):
        parts = zip((field.name for field in column.type), column.flatten(), strict=True)
        return [
            pair
            for key, part in sorted(parts, key=lambda part: part[0])
            for pair in spread(source, f"{name}_{key}", part, images, depth + 1)
        ]
    shape: list[int] = []
    values = column
    while is_list(values):
        check_nesting(source, depth + len(shape))
        widths = pc.unique(pc.list_value_length(values).drop_null())
        if len(widths) != 1:
            return [(name, column)]
        shape.append(widths[0].as_py())
        values = plain(values.flatten())
    if is_image(name, shape, values.type == pa.uint8()):
        images.append(name)
        return []
    if pa.types.is_nested(values.type) or not 0 < math.prod(shape) <= MAX_COLUMNS or not shape:
        return [(name, column)]
    entries = [column]
    for width in shape:
        entries = [pc.list_element(plain(entry), n) for entry in entries for n in range(width)]
    return [(f"{name}_{index}", entry) for index, entry in enumerate(entries)]
