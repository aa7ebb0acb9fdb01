"""A table as a file holds it, before its columns have roles."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.nested import first_row, is_text, plain, to_arrays
from confoundry.errors import ConfoundryError

MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "nat")
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
FORMULA_START = r"'*[=+\-@\t\r]"

Part = tuple[Any, Callable[[int], str]]
"""An Arrow table, and the place of each of its rows."""


@dataclass
class Table:
    """Arrow columns, by position.

    Attributes:
        place: a row's file and line, as the user's editor shows them.
        separator: what divides the cells, if the file is text.
    """

    source: str
    names: list[str]
    columns: list[Any]
    place: Callable[[int], str]
    separator: str | None = None
    notices: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def cells(self, position: int) -> Any:
        """A column with no stray spaces, after checking that every row has a value."""
        column = plain(self.columns[position])
        missing = column.is_null(nan_is_null=True)
        if pa.types.is_nested(column.type):
            # Well-formed lists were spread over several columns already; this names the fault.
            to_arrays(self.source, self.names[position], column, self.place)
        if pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.large_binary()):
            raise self.fault(position, 0, "holds neither numbers nor text. Leave it out.")
        if is_text(column):
            column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
            missing = pc.or_(missing, pc.is_in(pc.ascii_lower(column), pa.array(MISSING)))
        if (row := first_row(missing)) is not None:
            raise self.fault(position, row, "is missing a value. Fill in or remove that step.")
        return column

    def fault(self, position: int, row: int, problem: str) -> ConfoundryError:
        return ConfoundryError(f"{self.place(row)}: column '{self.names[position]}' {problem}")


def shown(cell: Any) -> str:
    """An Arrow scalar, quoted for a message."""
    text = str(cell.as_py())
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def unescaped(text: Any) -> Any:
    """Text without the apostrophe that kept a spreadsheet from running it."""
    return pc.replace_substring_regex(text, f"^'({FORMULA_START})", r"\1")


def categories(column: Any) -> tuple[Any, np.ndarray]:
    """A column's distinct values, and each row's index into them. Text that looks alike is one."""
    encoded = column.dictionary_encode()
    values, indices = encoded.dictionary, encoded.indices.to_numpy()
    if not is_text(values):
        return values, indices
    visible = pc.replace_substring_regex(values, r"[\s\p{Zs}]+", " ")
    visible = pc.replace_substring_regex(visible, r"\x1b\[[\d;]*m|\p{Cc}|\x{200b}|\x{feff}", "")
    merged = pa.array([normalize("NFC", text) for text in visible.to_pylist()]).dictionary_encode()
    return merged.dictionary, merged.indices.to_numpy()[indices]


def lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    """Two of `names` that differ only in case, width or a final point, if there are any."""
    seen: dict[str, str] = {}
    for name in names:
        key = normalize("NFKC", name).casefold().removesuffix(".0").removesuffix(".")
        if (other := seen.setdefault(key, name)) != name:
            return other, name
    return None
