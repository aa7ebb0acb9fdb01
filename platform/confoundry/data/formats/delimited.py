"""CSV and its kin, as people and spreadsheets save them.

`csv.Sniffer` finds the separator and Arrow parses the rows. We say only which line is the header
and which are no steps: DuckDB's sniffer gets that wrong for four spellings in our tests.
"""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from confoundry.data import limits
from confoundry.data.columns import Columns
from confoundry.data.damage import decoding
from confoundry.data.formats.text import read_text
from confoundry.data.tables.nested import all_match
from confoundry.data.tables.table import FORMULA_START, MISSING, Table, shown
from confoundry.errors import ConfoundryError

_SEPARATORS = "\t;|,"
_BLOCK_BYTES = 8 * limits.MAX_TABLE_LINE
_SNIFFED_LINES = 10
_TAIL = 1000  # Characters in which to look for empty lines at the end.
_MOST_UNIT_ROWS = 3
_UNIT = re.compile(r"1/\D|(?![-+\u2212(]?[.,]?\d)")
_FRACTION = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d")


def read_delimited(path: Path, columns: Columns) -> Table:
    """A text table, whose header is the line that names most of `columns`."""
    text = read_text(path, limits.MAX_TABLE_LINE)
    lines = islice(re.finditer(r"(?m)^.*", text), limits.MAX_TITLE_LINES + _SNIFFED_LINES)
    head = [line[0] for line in lines]
    top = _find_header(head[: limits.MAX_TITLE_LINES + 1], columns)
    separator = _sniff(head[top : top + _SNIFFED_LINES])
    text, first_line = text[sum(map(len, head[:top])) + top :], top + 1
    if header := _missing_header(str(path), head[top : top + 2], separator, columns, first_line):
        text, first_line = f"{header}\n{text}", top
    table = _parse(str(path), text, first_line, separator, columns)
    last_row = len(table) - 1
    _drop_totals(table)
    if 0 <= last_row < len(table) and not text.endswith("\n"):
        _check_last_cell(table)
    _drop_units(table)
    return table


def _find_header(head: list[str], columns: Columns) -> int:
    """The line with the most wanted names, and then the most cells."""
    best, merit = 0, (0, 0)
    for marks in (f"[{_SEPARATORS}]", " +"):  # Spaces last: they make a header of any title.
        for number, line in enumerate(head):
            cells = re.split(marks, line, maxsplit=limits.MAX_COLUMNS)
            cells = [cell.strip('" ') for cell in cells]
            words = [cell for cell in cells if cell and not _NUMBER.match(cell)]
            sentence = len(cells) == 1 and " " in cells[0]
            own = (0 if sentence else columns.count_wanted(words), sum(map(bool, cells)))
            if own > merit and (marks != " +" or own[0] > max(merit[0], 1) or merit[1] < 2):
                best, merit = number, own
            if merit[0] > 2 and 2 * len(words) < len(cells):
                break
        if min(merit) > 1:
            break
    return best


def _sniff(lines: list[str]) -> str:
    """The separator of a header and the rows below it."""
    sample = [re.sub(r""""[^"]*"|'""", "x", line) for line in lines if line.strip()] or [""]
    counts = {mark: sample[0].count(mark) for mark in _SEPARATORS}
    sniffer = csv.Sniffer()
    sniffer.preferred = marks = [mark for mark in counts if 3 * counts[mark] > max(counts.values())]
    with suppress(csv.Error):
        if len(marks) > 1:
            return sniffer.sniff("\n".join(sample), "".join(marks)).delimiter
    return max(marks, key=sample[0].count, default=" " if " " in sample[-1].strip() else ",")


def _missing_header(
    source: str, lines: list[str], separator: str, columns: Columns, line: int
) -> str | None:
    """The names `column_1` and so on, if the first of `lines` is a step like the second."""
    first, second = ([*filter(None, text.split(separator))] for text in (lines[0], lines[-1]))
    numeric = [bool(_NUMBER.match(cell.strip('"'))) for cell in first]
    named = any(cell.strip('" ') in (*columns.obs, *columns.action) for cell in first)
    if named or 2 * sum(numeric) < len(first) or not first or columns.count_wanted(first):
        return None
    if numeric != [bool(_NUMBER.match(cell.strip('"'))) for cell in second] and not all(numeric):
        return None
    if first == list(map(str, range(len(first)))):
        return None  # As pandas names columns.
    with decoding(source, csv.Error):
        (cells,) = csv.reader([lines[0].strip()], delimiter=separator, skipinitialspace=True)
    width = len(cells)
    names = [f"column_{number}" for number in range(1, width + 1)]
    if not columns.has_observations(names):
        raise ConfoundryError(
            f"{source}, line {line} holds numbers, so the file has no header. Add a first line "
            f"that names its {width} columns, or pick them by position: --obs, --action, --episode "
            f"and --step take column_1 to column_{width}, separated by commas."
        )
    return separator.join(names)


def _parse(source: str, text: str, first_line: int, separator: str, columns: Columns) -> Table:
    """Each step's cells, under the names in the first row."""
    if separator == " " or ('"' in text and ' "' in text):
        # Arrow would keep the spaces that start a cell, and then miss its quotation marks.
        text = re.sub(rf'(?m)(?:^|(?<=[{separator}]))(?: *("[^"]*")| +)', r"\1", text)
    header = re.match(rf'(?:(?<![^{separator}"])"[^"]*"|.)*+', text)[0]  # type: ignore[index]
    limits.check_size(source, 0, header.count(separator) + 1)
    names = _names(source, header, separator)
    first_line += header.count("\n")
    body, cells = text[len(header) :], None
    with suppress(pa.ArrowInvalid):
        cells = _cells(body, names, separator, _plain_numbers(body, names, separator, columns))
    if cells is None or _may_hold_other_rows(cells[0], names[0]):
        body = _only_steps(f"{body}\n", header, len(names), separator)
        try:
            cells = _cells(body, names, separator)
        except pa.ArrowInvalid as error:
            _row_lines(source, body, first_line, separator, names)
            raise ConfoundryError(f"{source} is not a table ({error}). Export it again.") from error
    limits.check_size(source, *cells.shape)
    lines: Sequence[int] = range(first_line + 1, first_line + 1 + len(cells))
    if len(cells) != body.count("\n", 0, -_TAIL) + body[-_TAIL:].rstrip("\n").count("\n"):
        lines = _row_lines(source, body, first_line, separator, names)
    return Table(source, names, cells.columns, lambda n: f"{source}, line {lines[n]}", separator)


def _may_hold_other_rows(first_cells: pa.ChunkedArray, name: str) -> bool:
    """A row of the right width may still be empty, a comment or the header again."""
    if pc.all(pc.ascii_is_decimal(first_cells)).as_py():
        return False
    start = rf"^[\s\x{{a0}}\x{{feff}}\x1a]*($|#|```|{re.escape(name)}\s*$)"
    return bool(pc.any(pc.match_substring_regex(first_cells, start)).as_py())


def _plain_numbers(body: str, names: list[str], separator: str, columns: Columns) -> list[str]:
    """The observations and actions that Arrow can convert as it parses, which saves a third."""
    if separator != "," or '"' in body or not body.endswith("\n"):
        return []  # A comma may be a decimal mark, or the last number cut short.
    first = body[1 : body.find("\n", 1)].split(",")
    values = Columns(obs=(*(columns.obs or ["obs*"]), *(columns.action or ["action*"])))
    return [
        name
        for name, cell in zip(names[1:], first[1:], strict=False)
        if _FRACTION.fullmatch(cell) and values.has_observations([name])
        if not columns.is_key(name) and not columns.is_categorical(name)
    ]


def _cells(body: str, names: list[str], separator: str, floats: Sequence[str] = ()) -> pa.Table:
    """As text, but for the columns named in `floats`."""
    types = dict.fromkeys(floats, pa.float64())
    return pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in body),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=types, null_values=[""], default_column_type=pa.string()
        ),
    )


def _names(source: str, header: str, separator: str) -> list[str]:
    with decoding(source, csv.Error):  # NumPy starts its header with "# ".
        cells = next(csv.reader([header.removeprefix("# ")], delimiter=separator), [])
    names = [re.sub(f"^'(?={FORMULA_START})", "", cell.strip("\ufeff").strip()) for cell in cells]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise ConfoundryError(f"{source} has no header. Its first row should name the columns.")
    return names


def _only_steps(body: str, header: str, width: int, separator: str) -> str:
    """Blank out empty rows, comments and repeated headers, and drop trailing separators."""
    cell = rf'(?:"[^"]*")*+[^{separator}\n]*+'
    row = rf"(?:{cell}[{separator}]){{{width - 1}}}{cell}"
    empty = rf'(?:[{separator} \t\x1a\xa0]|"")*+'
    comment = rf"(?:#|```)(?:{cell}{empty}|(?!{row}{empty}\n).*)"
    body = re.sub(rf"\n(?:{empty}|{comment}|\ufeff?{re.escape(header)})(?=\n)", "\n", body)
    body = re.sub(rf"(\n{row})[{separator}]{empty}(?=\n)", r"\1", body)
    return body.rstrip("\n") + "\n"


def _row_lines(source: str, body: str, first: int, separator: str, names: list[str]) -> list[int]:
    """The line on which each row starts. Names the first row whose cells are out of place."""
    reader = csv.reader(io.StringIO(body), delimiter=separator, strict=True)
    lines, line, width = [], first, len(names)
    try:
        for row in reader:
            if 0 < len(row) < width:
                raise ConfoundryError(
                    f"{source}, line {line}: the row ends before column '{names[len(row)]}', with "
                    f"{len(row)} of {width} cells. Complete or remove it, or export the file again "
                    "if it is cut short."
                )
            if len(row) > width:
                raise ConfoundryError(
                    f"{source}, line {line}: the row goes on past the last column, '{names[-1]}', "
                    f"with {len(row)} cells for {width} names. Put quotation marks around cells "
                    "that contain the separator."
                )
            lines += [line] * bool(row)
            line = first + reader.line_num
    except csv.Error as error:
        raise ConfoundryError(
            f"{source}, line {line}: a quotation mark is not closed, or a cell is too long "
            f"({error}). Repair that line, or export the file again if it is cut short."
        ) from error
    return lines


def _drop_units(table: Table) -> None:
    """Skip the rows under the header that have words where the first steps have numbers."""
    tops = (column[: _MOST_UNIT_ROWS + 1].to_pylist() for column in table.columns)
    rows = [list(map(str, row)) for row in zip(*tops, strict=True)]
    numeric = [n for n, cell in enumerate(rows[-1] if rows else ()) if _NUMBER.match(cell)]
    count = 0
    for row in rows[:-1]:
        cells = [row[n].strip() for n in numeric]
        words = [cell for cell in cells if _UNIT.match(cell) and cell.lower() not in MISSING]
        if not words or any(cell not in (*words, "", "1") for cell in cells):
            break
        table.notices.append(f"{table.place(count)} is skipped as units.")
        count += 1
    if count:
        place = table.place
        table.columns = [column[count:] for column in table.columns]
        table.place = lambda row: place(row + count)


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
    numeric = all_match(recent, r"^[-+\d.,eE]*$")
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
