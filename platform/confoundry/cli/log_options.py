"""The options that say how to read a log, declared once for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

type Reading = dict[str, Any]
"""Keyword arguments for `load_demonstrations`."""


def _option(kind: Any, flag: str, text: str, default: str | bool = False) -> Any:
    return Annotated[
        kind | None,
        typer.Option(
            flag, description=text, show_default=default, rich_help_panel="Reading the log"
        ),
    ]


_OPTIONS = {
    "episode": _option(str, "--episode", "The column, array or group of episodes.", "episode"),
    "step": _option(str, "--step", "The column of step numbers or timestamps.", "step"),
    "obs": _option(str, "--obs", "The observation columns or arrays, comma-separated.", "obs*"),
    "action": _option(str, "--action", "The action columns or arrays, likewise.", "action*"),
    "discrete": _option(
        bool,
        "--discrete/--continuous",
        "Whether actions are choices or quantities.",
        "decided from the data",
    ),
    "categorical": _option(
        str, "--categorical", "Observations whose numbers are codes, not amounts."
    ),
    "reader": _option(str, "--reader", "A format such as csv, or module:function.", "by suffix"),
    "action_shift": _option(
        int, "--action-shift", "1 if each row holds the action of the step before, -1 if after."
    ),
}


def reads_log(*left_out: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options, but for `left_out`. It gets them as its argument `reading`."""
    names = [name for name in _OPTIONS if name not in left_out]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_options(*arguments: Any, **options: Any) -> None:
            given = {name: options.pop(name, None) for name in names}
            reading = {name: value for name, value in given.items() if value is not None}
            command(*arguments, reading=reading, **options)

        own = dict(inspect.signature(command).parameters)
        kind = own.pop("reading").KEYWORD_ONLY
        added = [inspect.Parameter(n, kind, default=None, annotation=_OPTIONS[n]) for n in names]
        with_options.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in (*own.values(), *added)}
        return with_options

    return decorate
