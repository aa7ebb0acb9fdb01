"""Dates and times in their common spellings, as microseconds."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from confoundry.data.tables.table import Table, shown

MICROSECONDS_A_DAY = 86_400_000_000
# Weekday (dropped), then day and month in either order, year, and the time of day.
_NUMERIC_DATE = r"^(?:[A-Za-z]+,? )?(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d{2})($|[ ,T].*)"
_SHORT_DATE = r"^\d\d[-/.]\d\d[-/.]\d\d($|[ ,T])"
_DURATION = r"^(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?$"


def readings(table: Table, position: int, text: Any) -> dict[str, np.ndarray]:
    """Each way to read the whole column: several where day, month and year could be swapped."""
    # A comma before fractions of a second, as in logs; and the narrow space before AM or PM.
    cleaned = pc.replace_substring_regex(text, r"(:\d\d),(\d)", r"\1.\2")
    cleaned = pc.replace_substring_regex(cleaned, r"[\s\p{Zs}]+", " ")
    spellings = {"as written": cleaned}
    if pc.any(pc.match_substring_regex(cleaned, _NUMERIC_DATE)).as_py():
        spellings = {"day first": _year_first(cleaned, r"\3-\2-\1\4")}
        if not pc.all(pc.match_substring_regex(cleaned, r"^\d+\.")).as_py():
            spellings["month first"] = _year_first(cleaned, r"\3-\1-\2\4")
        if pc.all(pc.match_substring_regex(cleaned, _SHORT_DATE)).as_py():
            spellings["year first"] = _year_first(cleaned, r"\1-\2-\3\4")
    parsed = {name: _parse(spelling) for name, spelling in spellings.items()}
    valid = {name: own.view(np.int64) for name, own in parsed.items() if not np.isnat(own).any()}
    if not valid:
        row = int(np.argmax(min(map(np.isnat, parsed.values()), key=np.sum)))
        raise table.fault(
            position,
            row,
            f"has {shown(text[row])}, which is not a step number or a time like the others. "
            "Write a number, or a time such as 2024-01-31 13:00:00.",
        )
    return valid


def _year_first(text: Any, order: str) -> Any:
    text = pc.replace_substring_regex(text, _NUMERIC_DATE, order)
    text = pc.replace_substring_regex(text, r"^([0-6]\d)-", r"20\1-")
    text = pc.replace_substring_regex(text, r"^([7-9]\d)-", r"19\1-")
    # Parsers swap day and month when the month is impossible, which would hide the evidence.
    impossible = pc.match_substring_regex(text, r"^\d{4}-(1[3-9]|[2-9]\d)-")
    return pc.if_else(impossible, "", text)


def _parse(text: Any) -> np.ndarray:
    """datetime64[us], with NaT for what is not a time."""
    encoded = text.dictionary_encode()
    cells = encoded.dictionary.to_pandas()
    if (durations := cells.str.match(_DURATION)).mean() > 0.5:
        padded = cells.where(durations).str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        times = pd.to_timedelta(padded, errors="coerce").to_numpy("timedelta64[us]")
        return np.datetime64(0, "us") + times[encoded.indices.to_numpy()]
    # pandas would read 'now' or a bare '7' as a time too.
    plausible = cells.str.contains(r"\d\D+\d|[A-Za-z].*\d{4}|\d{8}|\d ?[AaPp][Mm]").to_numpy()
    times = np.full(len(cells), np.datetime64("NaT", "us"))
    # From the fastest way to the most lenient; each takes the cells that are left.
    with warnings.catch_warnings(action="ignore"):
        for way in ("ISO8601", _guess_spelling(cells[0]), "mixed"):
            if way and (left := np.isnat(times) & plausible).any():
                found = pd.to_datetime(cells[left], format=way, errors="coerce", utc=True)
                times[left] = found.dt.tz_localize(None).to_numpy("datetime64[us]")
    return times[encoded.indices.to_numpy()]


def _guess_spelling(cell: str) -> str | None:
    """pandas cannot guess a twelve-hour clock, and is ten times slower without a guess."""
    clock, *half_day = re.split(r"(?i)( ?)[AP]M$", cell)
    spelling = guess_datetime_format(clock)
    return f"{spelling.replace('%H', '%I')}{half_day[0]}%p" if spelling and half_day else spelling


def without_weekends(times: np.ndarray) -> np.ndarray:
    """Count working days if the log has a row a day and never one at a weekend."""
    days, time_of_day = np.divmod(times, MICROSECONDS_A_DAY)
    if np.ptp(time_of_day) or not np.is_busday(days.astype("datetime64[D]")).all():
        return times
    working = np.busday_count(np.datetime64(0, "D"), days.astype("datetime64[D]"))
    return working * MICROSECONDS_A_DAY


def from_arrow(column: Any) -> np.ndarray:
    """A typed column of dates, times or durations, in its own unit unless it has dates."""
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        times = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy()
        return without_weekends(times)
    return column.view(pa.int64() if column.type.bit_width == 64 else pa.int32()).to_numpy()
