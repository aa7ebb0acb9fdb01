"""Reading a text file."""

import gzip
from pathlib import Path

from confoundry.data.damage import decoding
from confoundry.data.limits import MAX_TEXT_CHARACTERS
from confoundry.errors import ConfoundryError


def read_text(path: Path, longest_line: int) -> str:
    """A UTF-8 file, which may be gzipped, with every line end as \\n."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    chunks: list[str] = []
    with decoding(path), opener(path, "rt", encoding="utf-8-sig") as file:
        try:
            while chunk := file.read(longest_line):
                if len(chunk) == longest_line and "\n" not in chunk:
                    raise ConfoundryError(
                        f"{path}, line {sum(part.count('\n') for part in chunks) + 1} is longer "
                        f"than the limit of {longest_line:,} characters. Write a step on each line."
                    )
                if len(chunks) * longest_line >= MAX_TEXT_CHARACTERS:
                    raise ConfoundryError(
                        f"{path} is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters. "
                        "Save it as Parquet."
                    )
                chunks.append(chunk)
        except UnicodeDecodeError as error:
            raise ConfoundryError(
                f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8')."
            ) from error
    return "".join(chunks)
