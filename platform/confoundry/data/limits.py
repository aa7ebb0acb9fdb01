"""Sizes past which a file is refused before it can exhaust the machine."""

from confoundry.errors import ConfoundryError

MAX_VALUES = 1_000_000_000
MAX_COLUMNS = 10_000
MAX_NESTING = 16
MAX_LABELS = 10_000
MAX_LEVELS = 100
MAX_ARRAYS = 2_000_000
MAX_TEXT_CHARACTERS = 4_000_000_000
MAX_TABLE_LINE = 1_000_000
MAX_JSON_LINE = 256_000_000
MAX_TITLE_LINES = 100


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table or an array of this size, if it is past the limits."""
    if columns > MAX_COLUMNS:
        raise ConfoundryError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Reduce images and the like to a few features first."
        )
    if rows * columns > MAX_VALUES:
        raise ConfoundryError(
            f"{source} holds more than {MAX_VALUES:,} values, which is the limit. "
            "Use fewer episodes."
        )


def check_nesting(source: str, depth: int) -> None:
    """Refuse groups, lists or records at this depth, if it is past the limit."""
    if depth > MAX_NESTING:
        raise ConfoundryError(f"{source} nests more than {MAX_NESTING} levels deep. Flatten it.")
