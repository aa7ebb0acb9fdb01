"""Telling a damaged file from a mistake of our own."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from confoundry.errors import ConfoundryError

_DAMAGE = (OSError, EOFError, ValueError, BadZipFile, zlib.error)
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s.*\bsize (\d+)\s*", re.DOTALL)
_LFS_POINTER_BYTES = 1024


@contextmanager
def decoding(path: Path | str, *others: type[Exception]) -> Iterator[None]:
    """Blame the file for what a format's library raises, which may include `others`.

    Put only the library's call inside, so that a fault in our own code keeps its traceback.
    """
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except ConfoundryError:
        raise
    except PermissionError as error:
        raise ConfoundryError(f"Cannot read {path}: permission denied. Allow reading.") from error
    except damage as error:
        raise ConfoundryError(
            f"Cannot read {path}: it is cut short, damaged or in another format "
            f"({str(error)[:200] or type(error).__name__}). Copy or export it again."
        ) from error


@contextmanager
def opened(path: Path, open_file: Callable[[Path], Any], *others: type[Exception]) -> Iterator[Any]:
    """The file as a library opens it, within `decoding`."""
    with decoding(path, *others), open_file(path) as file:
        yield file


def check_has_data(path: Path) -> None:
    """Refuse an empty file, and the pointer that Git LFS leaves in place of one."""
    with decoding(path):
        size = path.stat().st_size
        content = path.read_bytes() if size < _LFS_POINTER_BYTES else b""
    if not size:
        raise ConfoundryError(f"{path} is empty. Copy or export it again.")
    if pointer := _LFS_POINTER.fullmatch(content):
        raise ConfoundryError(
            f"{path} is a Git LFS pointer to {int(pointer[1]):,} bytes, not the data itself. "
            "Run `git lfs pull` in its repository."
        )
