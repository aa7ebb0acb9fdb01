"""Numbers in a table's cells, with decimal points or decimal commas."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.tables.nested import first_row, is_text, plain
from confoundry.data.tables.table import Table, shown

_SAMPLE_ROWS = 2000
_OTHER_MARK = {".": ",", ",": "."}
_TRUTHS = ("false", "true", "0", "1", "no", "yes")
_MINUS = "\N{MINUS SIGN}"
_GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"


def _spelling(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_GROUPING}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    return rf"^\s*[-+{_MINUS}]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+{_MINUS}]?\d+)?\s*$"


def _spelt_with(text: Any, mark: str) -> Any:
    return pc.match_substring_regex(text, _spelling(mark))


def looks_numeric(text: Any) -> Any:
    """Which cells of an Arrow column spell a number, with either decimal mark."""
    return pc.or_(_spelt_with(text, "."), _spelt_with(text, ","))


def _evidence(text: Any) -> str | None:
    """The decimal mark of most cells that can be read in one way only."""
    for sample in (text[:_SAMPLE_ROWS], text):
        point, comma = (pc.sum(_spelt_with(sample, mark)).as_py() or 0 for mark in ".,")
        if point != comma:
            return "." if point > comma else ","
    return None


class NumberReader:
    """Reads columns as float64. One that could be read either way follows its neighbours."""

    def __init__(self, table: Table, neighbours: Iterable[int]) -> None:
        self._table = table
        self._texts = {n: table.columns[n] for n in neighbours if is_text(table.columns[n])}
        samples = (text[:_SAMPLE_ROWS].cast(pa.string()) for text in self._texts.values())
        self._may_have_commas = table.separator == ";" or any(
            pc.any(pc.match_substring(sample, ",")).as_py() for sample in samples
        )

    @cached_property
    def _marks(self) -> dict[int, str | None]:
        return {position: _evidence(plain(text)) for position, text in self._texts.items()}

    def read(self, position: int, blanks: bool = False) -> np.ndarray:
        """(N,) finite numbers. A missing one is NaN with `blanks`, or else a fault."""
        column = self._table.columns[position]
        castable = is_text(column) or pa.types.is_floating(column.type)
        if castable and not self._may_have_commas and not column.null_count:
            with suppress(pa.ArrowInvalid):  # The usual column needs no cleaning.
                values = np.asarray(column.cast(pa.float64()))
                if np.isfinite(values).all():
                    return values
        column = self._table.cells(position, blanks)
        if is_text(column):
            column = self._parse(position, column)
        elif pa.types.is_temporal(column.type):
            raise self._table.fault(position, 0, "holds times, not numbers. Use it as --step.")
        elif pa.types.is_decimal(column.type):
            column = column.cast(pa.string())  # Arrow's direct cast can be off in the last digit.
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if (faulty := np.isinf(values) if blanks else ~np.isfinite(values)).any():
            row = int(np.argmax(faulty))
            raise self._table.fault(
                position, row, f"is {values[row]}. Correct or remove that step."
            )
        return values

    def _parse(self, position: int, text: Any) -> Any:
        if text.drop_null()[0].as_py().isalpha():
            places = pc.index_in(pc.ascii_lower(text), pa.array(_TRUTHS))
            if places.null_count == text.null_count:
                return pc.bit_wise_and(places, 1)
        mark = self._mark(position, text)
        if mark == ".":
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.float64())
        if (row := first_row(pc.invert(_spelt_with(text, mark)))) is not None:
            advice = "Write it as a plain number, such as -1234.5, or remove that step."
            if _spelt_with(text[row : row + 1], _OTHER_MARK[mark])[0].as_py():
                advice = f"Its other rows use '{mark}' as the decimal mark; use one throughout."
            elif pc.mean(looks_numeric(text)).as_py() < 0.5:
                advice = (
                    "Most of the column is like it: write plain numbers, leave it out, or pass "
                    "--categorical (for an action, --discrete) if they are labels."
                )
            problem = f"has {shown(text[row])} where a number should be. {advice}"
            raise self._table.fault(position, row, problem)
        text = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{_GROUPING}]", "")
        text = pc.replace_substring(pc.replace_substring(text, mark, "."), _MINUS, "-")
        return text.cast(pa.float64())

    def _mark(self, position: int, text: Any) -> str:
        if own := self._marks.get(position) or _evidence(text):
            return own
        row = first_row(pc.and_(pc.match_substring_regex(text, "[.,]"), looks_numeric(text)))
        if row is None:
            return "."
        # Each such cell is like 1.234 or 1,234: a fraction in one country, thousands in another.
        others = set(self._marks.values()) - {None}
        if not others and self._table.separator != ";" and "." in text[row].as_py():
            return "."
        if len(others) != 1:
            raise self._table.fault(
                position,
                row,
                f"has {shown(text[row])}, which could be a fraction or thousands. Save it with no "
                "thousands separator, and with more or fewer than three decimals.",
            )
        mark = str(others.pop())
        if mark not in text[row].as_py():
            self._table.notices.append(
                f"In column '{self._table.names[position]}', {shown(text[row])} is read as "
                f"thousands, since the other columns use '{mark}' as the decimal mark."
            )
        return mark
