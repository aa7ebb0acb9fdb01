"""Writing demonstrations, in the format that the name asks for."""

from collections.abc import Callable
from pathlib import Path

from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.native import write_native
from confoundry.errors import ConfoundryError
from confoundry.files import FolderKind, writing, writing_folder

MINARI_FOLDER = FolderKind("a Minari dataset", ("data/metadata.json", "data/main_data.hdf5"))


def save_demonstrations(demos: Demonstrations, path: str | Path, overwrite: bool = False) -> None:
    """Write a log in the format that its name asks for.

    Args:
        demos: the log.
        path: a .npz (lossless), .csv, .tsv or .parquet file; with no suffix, a Minari dataset.
        overwrite: whether to replace what is there.
    """
    path = Path(path).expanduser()
    write = _writer(path)
    with (
        writing(path, overwrite) if path.suffix else writing_folder(path, MINARI_FOLDER, overwrite)
    ) as draft:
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
