"""The base of everything that a user configures."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from confoundry.errors import ConfoundryError, suggest

KeyPath = tuple[str | int, ...]


class OptionError(ConfoundryError):
    """A bad option, with the path of its key so that a file can name the line."""

    def __init__(self, path: KeyPath, message: str) -> None:
        super().__init__(message)
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return OptionError, (self.path, str(self))


class Options(BaseModel):
    """Typed, immutable settings. Unknown keys and wrong types are refused, never coerced."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        validate_by_name=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str) -> Self:
        """Validate `values`; the first fault becomes an `OptionError` that names `owner`."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            # A misspelt key also shows as a missing one; the misspelling is the cause.
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            path, given = _locate(values, faults[0]["loc"])
            key = ".".join(map(str, path))
            if faults[0]["type"] == "extra_forbidden":
                hint = suggest(str(path[-1]), cls._keys_at(path[:-1]))
                message = f"{owner} has no option '{key}'. {hint}"
            elif faults[0]["type"] == "missing":
                message = f"{owner} needs '{'.'.join(map(str, faults[0]['loc']))}'. Add it."
            elif not path:
                message = f"{owner}: {faults[0]['msg'].removeprefix('Value error, ')}"
            else:
                # A union reports one fault for each of its members.
                wanted = dict.fromkeys(
                    fault["msg"].removeprefix("Value error, ").removeprefix("Input should ")
                    for fault in faults
                    if _locate(values, fault["loc"])[0] == path
                )
                should = "It should " if faults[0]["msg"].startswith("Input should ") else ""
                message = f"'{key}' of {owner} cannot be {given!r}. {should}{' or '.join(wanted)}"
                message = message.rstrip(".") + "."
            raise OptionError(path, message) from None

    @classmethod
    def _keys_at(cls, path: KeyPath) -> list[str]:
        if not path:
            return [field.alias or name for name, field in cls.model_fields.items()]
        annotation = getattr(cls.model_fields.get(str(path[0])), "annotation", None)
        for member in (annotation, *getattr(annotation, "__args__", ())):
            if isinstance(member, type) and issubclass(member, Options):
                return member._keys_at(path[1:])
        return []


def _locate(values: Any, location: KeyPath) -> tuple[KeyPath, Any]:
    """The part of a pydantic location that is in the input (not union labels), and its value."""
    path = []
    for key in location:
        in_mapping = isinstance(values, Mapping) and key in values
        if in_mapping or (isinstance(values, list) and isinstance(key, int)):
            path.append(key)
            values = values[key]
    return tuple(path), values
