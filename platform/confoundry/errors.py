"""The one exception for a user's mistake."""

import difflib
from collections.abc import Iterable


class ConfoundryError(ValueError):
    """Names a cause and its fix. The command line prints it alone and exits with status 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "Remove it."
