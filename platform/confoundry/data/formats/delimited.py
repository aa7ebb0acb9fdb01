"""CSV and its kin, as people and spreadsheets save them."""

import csv
import re
from array import array
from collections.abc import Iterable
from contextlib import closing
from itertools import accumulate, chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.columns import Columns
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.text_lines import TextLines
from confoundry.data.limits import (
    MAX_COLUMNS,
    MAX_TABLE_LINE,
    MAX_TITLE_CHARACTERS,
    MAX_TITLE_LINES,
    check_size,
)
from confoundry.data.table import FORMULA_START, Table, shown
from confoundry.data.tabular_log import from_table
from confoundry.errors import ConfoundryError

_SEPARATORS = ",;\t|"
_CELLS_A_CHUNK = 20_000


def read_delimited(path: Path, columns: Columns) -> Demonstrations:
    with closing(TextLines(path, MAX_TABLE_LINE)) as lines:
        head = list(islice(lines, MAX_TITLE_LINES + 1))
        title_lines, separator = _find_header(head, columns)
        table = _read_rows(str(path), chain(head[title_lines:], lines), title_lines, separator)
    rows = len(table)
    _drop_totals(table)
    if rows == len(table) > 0 and not lines.last.endswith("\n"):
        _check_last_cell(table)
    return from_table(table, columns)


def _find_header(head: list[str], columns: Columns) -> tuple[int, str]:
    """The line and separator that give the most wanted names, and then the most cells."""

    def merit(choice: tuple[int, str]) -> tuple[int, int]:
        line, separator = head[choice[0]].strip(), choice[1]
        cells = [cell.strip('" \t') for cell in line.split(separator, MAX_COLUMNS)]
        if len(cells) == 1 and len(line.split()) > 1:
            return 0, 1  # A sentence, or a header with another separator.
        words = [cell for cell in cells if cell and not cell.lstrip("+-")[:1].isdigit()]
        return columns.count_wanted(words), sum(map(bool, cells))

    starts = accumulate(map(len, head[:-1]), initial=0)
    numbers = range(sum(start <= MAX_TITLE_CHARACTERS for start in starts) if head else 0)
    best = max(((n, mark) for n in numbers for mark in _SEPARATORS), key=merit, default=(0, ","))
    if head and merit(best)[1] < 2:
        # Spaces come last, since they would turn any title into a header.
        best = max([best, *((number, " ") for number in numbers)], key=merit)
    return best


def _read_rows(source: str, lines: Iterable[str], offset: int, separator: str) -> Table:
    if separator == " ":
        lines = (line.strip(" ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line_numbers = array("q")
    names: list[str] = []
    chunks: list[list[pa.Array]] = []
    pending: list[list[str]] = []
    consumed = 0

    def flush() -> None:
        chunks.append([pa.array(cells, pa.large_string()) for cells in zip(*pending, strict=True)])
        pending.clear()
        check_size(source, len(line_numbers), len(names))

    try:
        names = _names(next(reader, []))
        if not names:
            raise ConfoundryError(f"{source} has no header. Its first row should name the columns.")
        width, consumed = len(names), reader.line_num
        check_size(source, 0, width)
        for row in reader:
            line, consumed = offset + consumed + 1, reader.line_num
            ordinary = len(row) == width and (row[0].isdigit() or row[0][:1] in ("-", "."))
            if not ordinary and not _is_step(row, names, f"{source}, line {line}"):
                continue
            pending.append(row[:width])
            line_numbers.append(line)
            if len(pending) * width >= _CELLS_A_CHUNK:
                flush()
    except csv.Error as error:
        raise ConfoundryError(
            f"{source}, line {offset + consumed + 1}: a quotation mark is not closed, or a cell is "
            f"too long ({error}). Repair that line, or export the file again if it is cut short."
        ) from error
    if pending:
        flush()
    cells = [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)]
    return Table(source, names, cells, lambda row: f"{source}, line {line_numbers[row]}", separator)


def _names(row: list[str]) -> list[str]:
    names = [re.sub(f"^'(?={FORMULA_START})", "", cell.strip("\ufeff").strip()) for cell in row]
    while names and not names[-1]:
        names.pop()
    if names:
        names[0] = names[0].removeprefix("# ")  # As NumPy's savetxt writes it.
    return names


def _is_step(row: list[str], names: list[str], place: str) -> bool:
    """False for an empty row, a comment or a repeated header; a fault if cells are out of place."""
    width = len(names)
    if not "".join(row).strip(" \t\x1a\xa0"):
        return False
    if row[0].startswith(("#", "```")) and (len(row) != width or not any(row[1:])):
        return False
    if row[0].strip("\ufeff ") == names[0] and _names(row) == names:
        return False
    if len(row) < width:
        raise ConfoundryError(
            f"{place}: the row ends before column '{names[len(row)]}', with {len(row)} of {width} "
            "cells. Complete or remove it, or export the file again if it is cut short."
        )
    if "".join(row[width:]).strip():
        raise ConfoundryError(
            f"{place}: the row goes on past the last column, '{names[-1]}', with {len(row)} cells "
            f"for {width} names. Put quotation marks around cells that contain the separator."
        )
    return True


def _drop_totals(table: Table) -> None:
    if len(table) < 2:
        return
    before, last = (cell.strip() for cell in table.columns[0][-2:].to_pylist())
    if last != before and re.fullmatch(r"(?i)((grand )?totals?|sum|average|mean):?", last):
        table.notices.append(f"{table.place(len(table) - 1)} ('{last}') is not read as a step.")
        table.columns = [column[:-1] for column in table.columns]


def _check_last_cell(table: Table) -> None:
    """With no final line break, the file may stop in the middle of a number."""
    position, row = len(table.names) - 1, len(table) - 1
    recent = pc.utf8_trim_whitespace(table.columns[position][-200:])
    decimals = pc.utf8_length(pc.replace_substring_regex(recent, r"^[-+]?\d*[.,]?", "")).to_numpy()
    others, last = decimals[:-1], decimals[-1]
    # Numbers that were written to a fixed or to full precision do not stop early by chance.
    slack = 0 if len(set(others)) == 1 else 3
    numeric = pc.all(pc.match_substring_regex(recent, r"^[-+\d.,eE]+$")).as_py()
    if numeric and len(others) >= 10 and last < others.min() - slack:
        raise table.fault(
            position,
            row,
            f"stops at {shown(recent[-1])}, so the file looks cut short. Export it again, or end "
            "it with a line break if it is whole.",
        )
    table.notices.append(
        f"{table.place(row)} has no line break. If the file was cut short, "
        f"{shown(recent[-1])} in column '{table.names[position]}' may be incomplete."
    )
