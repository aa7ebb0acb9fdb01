"""A table as a file holds it, before its columns have roles."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.tables.nested import first_row, is_text, plain, to_arrays
from confoundry.errors import ConfoundryError

MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "nat")
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
FORMULA_START = r"'*[=+\-@\t\r]"


@dataclass
class Table:
    """Arrow columns, by position.

    Attributes:
        place: a row's file and line, as the user's editor shows them.
        separator: what divides the cells, if the file is text.
        parts: (N,) the index of each row's file, and the files' names, if there are several.
        absent: for a column that some file lacks, that file.
    """

    source: str
    names: list[str]
    columns: list[Any]
    place: Callable[[int], str]
    separator: str | None = None
    notices: list[str] = field(default_factory=list)
    parts: tuple[np.ndarray, np.ndarray] | None = None
    absent: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def cells(self, position: int, blanks: bool = False) -> Any:
        """A column with no stray spaces. A missing value is null with `blanks`, or else a fault."""
        if position in self.absent:
            raise ConfoundryError(
                f"{self.absent[position]} lacks the column '{self.names[position]}', which other "
                "files have. Add it, leave that file out, or choose other columns."
            )
        column = plain(self.columns[position])
        if _is_whole_numbers(column):
            return column
        missing = column.is_null(nan_is_null=True)
        if pa.types.is_nested(column.type):
            # Well-formed lists were spread over several columns already; this names the fault.
            to_arrays(self.source, self.names[position], column, self.place)
        if pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.large_binary()):
            raise self.fault(position, 0, "holds neither numbers nor text. Leave it out.")
        if is_text(column):
            column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
            missing = pc.or_(missing, pc.is_in(pc.ascii_lower(column), pa.array(MISSING)))
        if (row := first_row(missing)) is None:
            return column
        if blanks and not pc.all(missing).as_py():
            return pc.if_else(missing, pa.scalar(None, column.type), column)
        if pc.all(missing).as_py() and len(column) > 1:
            raise self.fault(position, row, "has no values at all. Leave it out, or fill it in.")
        raise self.fault(position, row, "is missing a value. Fill in or remove that step.")

    def fault(self, position: int, row: int, problem: str) -> ConfoundryError:
        """The error for one cell, which names its place and its column."""
        return ConfoundryError(f"{self.place(row)}: column '{self.names[position]}' {problem}")


def _is_whole_numbers(column: Any) -> bool:
    """A quick test for the usual episode or step column, which needs no cleaning."""
    is_string = column.type == pa.string() and not column.null_count
    return is_string and bool(pc.all(pc.ascii_is_decimal(column)).as_py())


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
