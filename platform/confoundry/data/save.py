"""Writing demonstrations, in the format that the name asks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.native import write_native
from confoundry.errors import ConfoundryError
from confoundry.files import replacing


def save_demonstrations(demos: Demonstrations, path: str | Path, overwrite: bool = False) -> None:
    """Write .npz (lossless), .csv, .tsv or .parquet; a name with no suffix is a Minari dataset."""
    path = Path(path).expanduser()
    write = _writer(path)
    with writing(path, overwrite, None if path.suffix else "data/main_data.hdf5") as draft:
        write(demos, draft)


def _writer(path: Path) -> Callable[[Demonstrations, Path], None]:
    if path.suffix.lower() == ".npz":
        return write_native
    if not path.suffix:
        from confoundry.data.formats.minari_folder import write_minari

        return write_minari
    from confoundry.data.table_writer import SUFFIXES, write_demonstrations

    if path.suffix.lower() in SUFFIXES:
        return write_demonstrations
    raise ConfoundryError(
        f"Cannot tell which format to write {path} in. End its name with .npz, .csv, .tsv or "
        ".parquet, or give it no suffix for a Minari dataset."
    )


@contextmanager
def writing(path: Path, overwrite: bool, folder_marker: str | None = None) -> Iterator[Path]:
    """Yield a draft that becomes `path` on success, once it is clear that nothing is lost.

    To write a folder, give `folder_marker`: a file that every folder of its kind holds. No other
    folder is replaced, even with `overwrite`.
    """
    try:
        if folder_marker is None and path.is_dir():
            raise ConfoundryError(f"{path} is a folder. Name a file.")
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            if folder_marker is not None and not (path / folder_marker).is_file():
                raise ConfoundryError(f"{path} holds something else. Choose another name.")
            if not overwrite:
                raise ConfoundryError(
                    f"{path} already exists. Choose another name, or pass --force "
                    "(in Python, overwrite=True)."
                )
        elif path.exists() and not path.is_dir():
            raise ConfoundryError(f"{path} is a device or a pipe. Name an ordinary file.")
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise ConfoundryError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error


def check_not_input(out: Path, *inputs: Path) -> None:
    """Refuse an output that is an input, or that would take one with it when replaced."""
    for source in inputs:
        if source.resolve().is_relative_to(out.resolve()) or (
            out.exists() and source.exists() and out.samefile(source)
        ):
            raise ConfoundryError(f"Writing {out} would replace {source}. Choose another name.")
        if out.exists() and out.resolve().is_relative_to(source.resolve()):
            raise ConfoundryError(f"{out} is part of {source}. Choose another name.")
