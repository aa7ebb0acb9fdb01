"""Reading a text file line by line."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from confoundry.errors import ConfoundryError


class TextLines:
    """The lines of a UTF-8 file, which may be gzipped. None is read past `limit` characters."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path, self._limit = path, limit
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        self._file = opener(path, "rt", encoding="utf-8-sig")
        self.number, self.last = 0, ""

    def __iter__(self) -> Iterator[str]:
        try:
            while line := self._file.readline(self._limit + 1):
                self.number += 1
                self.last = line
                if len(line) > self._limit:
                    raise ConfoundryError(
                        f"{self._path}, line {self.number} is longer than the limit of "
                        f"{self._limit:,} characters. Write one step on each line."
                    )
                yield line
        except UnicodeDecodeError as error:
            raise ConfoundryError(
                f"{self._path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8')."
            ) from error

    def close(self) -> None:
        self._file.close()
