"""Columns of words: categorical observations and discrete actions."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.columns import natural_key
from confoundry.data.demonstrations import level_text
from confoundry.data.limits import MAX_LEVELS
from confoundry.data.tables.nested import all_match, is_text
from confoundry.data.tables.numbers import looks_numeric
from confoundry.data.tables.table import Table, categories, lookalikes, unescaped

# An amount with a unit or a currency, such as 12 kg or $5, or a spelling of infinity.
_AMOUNT = r"(?i)^[^\pL\d]*(\pN|inf(inity)?$)"
_ERROR_OR_TRUTH = r"(?i)^(true|false|#[a-z/0]+[!?])$"


def holds_words(table: Table, position: int, even_amounts: bool = False) -> bool:
    """Whether a column has words and no numbers. A stray word among numbers is a fault instead."""
    column = table.columns[position]
    if not (is_text(column) or pa.types.is_dictionary(column.type)):
        return False
    with suppress(pa.ArrowException):
        if not even_amounts and column[:20].cast(pa.float64()).null_count < len(column[:20]):
            return False
    text = table.cells(position, blanks=True).drop_null()
    if not is_text(text) or not len(text) or all_match(text, _ERROR_OR_TRUTH):
        return False
    if even_amounts:
        return not pc.all(looks_numeric(text)).as_py()
    # Among words, a few that start with a digit are labels too, such as 5W-30 or 3rd shift.
    levels = text.unique()
    amounts = levels.filter(pc.match_substring_regex(levels, _AMOUNT))
    return 2 * len(amounts) < len(levels) and not pc.any(looks_numeric(amounts)).as_py()


def is_free_text(table: Table, position: int) -> bool:
    """Whether a column has too many different words to be a category."""
    return holds_words(table, position) and len(table.cells(position, True).unique()) > MAX_LEVELS


def read_levels(
    table: Table, position: int, override: str | None
) -> tuple[tuple[str, ...], np.ndarray]:
    """A column's levels in order, and each row's (N,) index into them, which is NaN if it is blank.

    Levels that differ only in case are refused with the advice to pass `override`, if there is one.
    """
    column = table.cells(position, blanks=True)
    filled = column.is_valid().to_numpy(zero_copy_only=False)
    column = column.drop_null()
    if is_text(column):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.float64())  # So that 2 and 2.0 are one level.
    values, indices = categories(unescaped(column) if is_text(column) else column)
    text = level_text(values.to_pylist()).tolist()
    levels = sorted(text, key=natural_key)
    ranks = {level: rank for rank, level in enumerate(levels)}
    codes = np.full(len(filled), np.nan)
    codes[filled] = np.array([ranks[level] for level in text])[indices]
    if override and (pair := lookalikes(levels)):
        rarer, usual = sorted(pair, key=lambda level: np.sum(codes == ranks[level]))
        raise table.fault(
            position,
            int(np.argmax(codes == ranks[rarer])),
            f"has '{rarer}', and '{usual}' elsewhere. Spell them alike, or pass {override} if "
            "they differ.",
        )
    return tuple(levels), codes
