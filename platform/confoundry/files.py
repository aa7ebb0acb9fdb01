"""Writing so that only our own files are replaced, and wholly or not at all.

Every check is made on the resolved path: `proj/typo/..` does not exist, and yet it names `proj`.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confoundry.errors import ConfoundryError

DRAFT_PREFIX = ".draft-"
_FORCE = "Choose another name, or pass --force (in Python, overwrite=True)."


@dataclass(frozen=True)
class FolderKind:
    """How to know a folder that we wrote.

    Attributes:
        name: for messages, as in "a policy".
        markers: the files that every such folder holds. Readers look for the first.
        reports: files that may describe the others, and go when those are replaced. They are
            ours only if the first of them is there.
        among_others: whether `overwrite` lets it be written beside unrelated files.
    """

    name: str
    markers: tuple[str, ...]
    reports: tuple[str, ...] = ()
    among_others: bool = False

    def is_at(self, folder: Path) -> bool:
        """Whether `folder` is of this kind."""
        return all((folder / name).is_file() for name in self.markers)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path; the file written there replaces `path` only on success."""
    path = path.resolve()
    with _scratch(path.parent) as scratch:
        yield scratch / path.name
        if path.is_file():
            shutil.copymode(path, scratch / path.name)
        (scratch / path.name).replace(path)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `content` to a file inside a folder that is ours."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def check_file(path: Path, overwrite: bool) -> None:
    """Refuse a file name that is taken, unless `overwrite` is set and it is an ordinary file."""
    found = path.resolve()
    if found.is_dir():
        raise ConfoundryError(f"{path} is a folder. Name a file.")
    if found.exists() and not found.is_file():
        raise ConfoundryError(f"{path} is a device or a pipe. Name an ordinary file.")
    if found.exists() and not overwrite:
        raise ConfoundryError(f"{path} already exists. {_FORCE}")


@contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[Path]:
    """`replacing`, for a file that the user named; `check_file` comes first."""
    with _explaining(path):
        check_file(path, overwrite)
        with replacing(path) as draft:
            yield draft


def check_folder(folder: Path, kind: FolderKind, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless `overwrite` is set and `kind` allows it."""
    found = folder.resolve()
    if not found.exists():
        return
    if not found.is_dir():
        raise ConfoundryError(f"{folder} is a file, and {kind.name} is a folder. Name another.")
    if all(entry.name.startswith(DRAFT_PREFIX) for entry in found.iterdir()):
        return
    if not (kind.is_at(found) or kind.among_others):
        raise ConfoundryError(f"{folder} holds something else. Choose another name.")
    if not overwrite:
        held = kind.name if kind.is_at(found) else "other files"
        raise ConfoundryError(f"{folder} already holds {held}. {_FORCE}")


@contextmanager
def writing_folder(folder: Path, kind: FolderKind, overwrite: bool) -> Iterator[Path]:
    """Yield an empty draft folder of the same name. On success its files move into `folder`.

    They replace only those of an earlier folder of this `kind`. Every other file stays.
    """
    with _explaining(folder):
        check_folder(folder, kind, overwrite)
        target = folder.resolve()
        with _scratch(target if target.exists() else target.parent) as scratch:
            draft = scratch / "new" / target.name
            draft.mkdir(parents=True)
            yield draft
            if target.exists():
                _move_in(draft, target, kind, scratch / "old")
            else:
                draft.rename(target)


def _move_in(draft: Path, folder: Path, kind: FolderKind, aside: Path) -> None:
    new = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
    ours = set(new) - set(kind.reports) if kind.is_at(folder) else set()
    if ours and kind.reports and (folder / kind.reports[0]).is_file():
        ours |= set(kind.reports)
    for name in new:
        if (folder / name).is_dir() or (name not in ours and (folder / name).exists()):
            raise ConfoundryError(
                f"{folder / name} is not part of {kind.name} that Confoundry wrote, and would be "
                "replaced. Move it, or choose another folder."
            )
    # The first marker leaves first and arrives last, so that not even a kill leaves a mixture.
    leaving = sorted(ours, key=lambda name: name != kind.markers[0])
    arriving = sorted(new, key=lambda name: name == kind.markers[0])
    moves = [(folder / name, aside / name) for name in leaving if (folder / name).exists()]
    with ExitStack() as undo:
        for source, target in moves + [(draft / name, folder / name) for name in arriving]:
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_relative_to(folder) and (aside / target.relative_to(folder)).exists():
                shutil.copymode(aside / target.relative_to(folder), source)
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def check_not_input(out: Path, *inputs: Path) -> None:
    """Refuse an output that is an input, holds one, or would replace a part of one."""
    target = out.resolve()
    for source in inputs:
        if source.resolve().is_relative_to(target) or (
            target.exists() and source.exists() and target.samefile(source)
        ):
            raise ConfoundryError(f"Writing {out} would replace {source}. Choose another name.")
        if target.exists() and target.is_relative_to(source.resolve()):
            raise ConfoundryError(f"{out} is part of {source}. Choose another name.")


@contextmanager
def _scratch(inside: Path) -> Iterator[Path]:
    inside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory("", DRAFT_PREFIX, inside, ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfoundryError(
            f"Cannot write {path}: {error.strerror or error}. What it held is unchanged."
        ) from error
