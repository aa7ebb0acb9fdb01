"""Digests of the user's own files, so that editing one counts as changing the experiment."""

import hashlib
import importlib.util
from collections.abc import Iterable
from pathlib import Path

from confoundry.data.sources import files_under, is_pattern
from confoundry.errors import ConfoundryError


def digest_path(path: Path) -> str:
    """The digest of a file, or of all the files under a folder or that a glob matches."""
    matches = files_under(path) if is_pattern(path) else [path] * path.exists()
    if not matches:
        raise ConfoundryError(f"{path} does not exist. Paths start at the experiment file.")
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else matches:
        if file.is_file():
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


def module_files(targets: Iterable[object]) -> dict[str, Path]:
    """The source file of each `module:name` among `targets`, our own modules aside."""
    modules = {t.partition(":")[0] for t in targets if isinstance(t, str) and ":" in t}
    specs = [importlib.util.find_spec(m) for m in modules if m.split(".")[0] != "confoundry"]
    return {s.name: Path(s.origin) for s in specs if s and s.origin and s.has_location}
