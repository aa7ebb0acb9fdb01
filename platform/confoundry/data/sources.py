"""Which files a path stands for, and which reader opens each."""

import glob
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confoundry.data.columns import listing, natural_key
from confoundry.errors import ConfoundryError
from confoundry.registry import Registry

_FORMATS = "confoundry.data.formats"
READERS = Registry(
    "reader",
    {
        **dict.fromkeys(
            ("csv", "tsv", "tab", "psv", "txt", "dat", "log"),
            f"{_FORMATS}.delimited:read_delimited",
        ),
        **dict.fromkeys(("parquet", "pq"), f"{_FORMATS}.parquet:read_parquet"),
        **dict.fromkeys(("jsonl", "ndjson", "json"), f"{_FORMATS}.json_lines:read_json_lines"),
        **dict.fromkeys(("hdf5", "h5"), f"{_FORMATS}.hdf5:read_hdf5"),
        "npz": f"{_FORMATS}.npz:read_npz",
        "npy": f"{_FORMATS}.npz:read_npy",
    },
)
"""A reader's name is the suffix of its files."""
_SAME_AS = {"h5": "hdf5", "pq": "parquet", "ndjson": "jsonl"}
_PICKLES = ("pkl", "pickle", "pt", "pth")


def suffix_of(path: Path) -> str:
    """`csv` for `log.CSV.gz`."""
    suffix = path.name.lower().removesuffix(".gz").partition(".")[2].rpartition(".")[2]
    return _SAME_AS.get(suffix, suffix)


def reader_for(path: Path, name: str | None) -> Callable[..., Any]:
    """The reader called `name`, or else the one for the file's suffix."""
    suffix = suffix_of(path)
    if name or suffix in READERS.built_in or suffix in READERS.targets():
        return READERS.load(name or suffix)
    if suffix in _PICKLES:
        raise ConfoundryError(
            f"{path} is a pickle, which could run code and is never opened. "
            "Export it as .csv, .parquet or .npz."
        )
    raise ConfoundryError(
        f"Cannot tell the format of {path} from its name. Save it as .csv, .tsv, .parquet, "
        ".jsonl, .npz or .hdf5, or pass --reader with one of those or with module:function."
    )


def is_pattern(path: Path) -> bool:
    """Whether it is a glob, and not a file that has such a name."""
    return any(mark in str(path) for mark in "*?[") and not path.exists()


def pattern_root(pattern: Path) -> Path:
    """The folder in which a glob starts."""
    return next(folder for folder in pattern.parents if folder.exists())


def files_under(path: Path) -> list[Path]:
    """The file itself, a folder's files at any depth, or a glob's, in natural order."""
    if is_pattern(path):
        root = pattern_root(path)
        names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        found = {file for name in names for file in files_under(root / name)}
    elif path.is_dir():
        found = {
            file
            for file in path.rglob("*")
            if not any(part.startswith((".", "_")) for part in file.parts[len(path.parts) :])
            and file.is_file()
        }
    else:
        return [path] * path.exists()
    return sorted(found, key=lambda file: natural_key(str(file)))


def log_files(path: Path, reader: str | None) -> tuple[list[Path], list[str]]:
    """The files of the kind that holds most of the data, and a notice of the others."""
    files = files_under(path)
    if not files and not path.exists():
        raise ConfoundryError(
            f"{path} {'matches no file' if is_pattern(path) else 'does not exist'}. Check the path."
        )
    if files == [path]:
        return files, []
    sizes: dict[str, int] = {}
    for file in files:
        sizes[suffix_of(file)] = sizes.get(suffix_of(file), 0) + file.stat().st_size
    known = sizes.keys() if reader else sizes.keys() & READERS.targets().keys()
    if not known:
        raise ConfoundryError(
            f"{path} is not a Minari, imitation, LeRobot or RLlib dataset, and holds no CSV, "
            "Parquet, JSON Lines, npz or HDF5 files. Name the dataset's own folder, or a file."
        )
    kind = max(sorted(known), key=sizes.__getitem__)
    chosen = [file for file in files if suffix_of(file) == kind and file.stat().st_size] or files
    others = [file.name for file in sorted(set(files) - set(chosen))]
    notice = f"Empty or of another kind, so not read: {listing(others)}."
    if rivals := sorted(known - {kind}, key=sizes.__getitem__):
        pattern = (path if path.is_dir() else pattern_root(path)) / "**" / f"*.{rivals[-1]}*"
        notice += f" To read another kind than .{kind}, name it, as in '{pattern}'."
    return chosen, [notice] * bool(others)
