"""Reading demonstrations from any supported format."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from confoundry.data.columns import Columns, Names, split_names
from confoundry.data.damage import check_has_data, decoding
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.narrowing import joined, narrowed
from confoundry.data.shift import shift_actions
from confoundry.data.sources import log_files, reader_for
from confoundry.data.suspects import describe_suspects
from confoundry.errors import ConfoundryError

if TYPE_CHECKING:
    import pandas as pd

_READING_THREADS = 4


def load_demonstrations(
    path: str | Path | pd.DataFrame | Mapping[str, Any],
    *,
    episode: str | None = None,
    step: str | None = None,
    obs: Names = None,
    action: Names = None,
    discrete: bool | None = None,
    categorical: Names = None,
    action_shift: int | None = None,
    reader: str | None = None,
) -> Demonstrations:
    """Read a log. What was assumed or left out is in the result's `notices`.

    Args:
        path: a file, a folder or a glob of files, a dataset's folder, a DataFrame with a row for
            each step, or a dict of arrays.
        episode: the column, array or group that marks the episodes; "" if none does.
        step: the column of step numbers or timestamps; "" to keep the file's order.
        obs: the observation columns or arrays, as a list or comma-separated; `*` is a wildcard.
        action: the action columns or arrays, likewise.
        discrete: whether actions are choices or quantities; by default the data decides.
        categorical: observations whose numbers are codes, to be one-hot like those of words.
        action_shift: 1 if each row holds the action of the step before, -1 if of the step after.
        reader: a format's usual suffix, or your own reader as `module:function`.
    """
    columns = Columns(
        episode, step, split_names(obs), split_names(action), discrete, split_names(categorical)
    )
    log = shift_actions(read(path, columns, reader), action_shift or 0)
    warnings = describe_suspects(log)
    return replace(log, notices=(*log.notices, *warnings)) if warnings else log


def read(data: Any, columns: Columns, reader: str | None = None) -> Demonstrations:
    """`load_demonstrations`, with the choices of columns in one object."""
    if not isinstance(data, str | os.PathLike):
        source = "the DataFrame" if hasattr(data, "columns") else "the arrays"
        return _from_parts(source, {"": data}, columns)
    path = Path(data).expanduser()
    try:
        return _read_path(path, columns, reader)
    except MemoryError as error:
        raise ConfoundryError(f"{path} does not fit in memory. Use fewer episodes.") from error


def _read_path(path: Path, columns: Columns, reader: str | None) -> Demonstrations:
    # Readers are imported on use: Arrow, pandas and Minari each take a while to load.
    if reader is None:
        for data in (path / "data", path, *[path.parent] * (path.name == "main_data.hdf5")):
            if _is_minari(data):
                from confoundry.data.formats.minari_folder import read_minari

                return read_minari(str(path), data, columns)
        if (path / "state.json").is_file() and any(path.glob("*.arrow")):
            from confoundry.data.formats.imitation import read_imitation_folder

            return _from_parts(str(path), {"": read_imitation_folder(path)}, columns)
    is_lerobot = (path / "meta" / "info.json").is_file()
    files, notices = log_files(path / "data" if is_lerobot else path, reader)
    try:
        parts = _read_files(files, reader_for(files[0], reader), columns)
        if is_lerobot:
            from confoundry.data.formats.lerobot import check_is_whole

            check_is_whole(path, sum(map(len, parts.values())))
        log = _from_parts(str(path), parts, columns)
    except ConfoundryError as error:
        if not notices:
            raise
        raise ConfoundryError("\n".join([str(error), *notices])) from error
    return replace(log, notices=(*notices, *log.notices)) if notices else log


def _read_files(files: list[Path], reader: Callable[..., Any], columns: Columns) -> dict[str, Any]:
    """What `reader` gives for each file, by the file's path below the folder that holds all."""
    options = {"columns": columns} if "columns" in inspect.signature(reader).parameters else {}

    def read_one(file: Path) -> Any:
        check_has_data(file)
        return reader(file, **options)

    # Arrow parses without the interpreter's lock. A user's reader may not be safe in threads.
    with ThreadPoolExecutor(min(_READING_THREADS, os.process_cpu_count() or 1)) as pool:
        is_ours = reader.__module__.startswith(f"{__package__}.")
        parts = list((pool.map if is_ours and files[1:] else map)(read_one, files))
    depth = len(Path(os.path.commonpath(files)).parts) - (len(files) == 1)
    names = ["/".join(file.parts[depth:]) for file in files]
    stems = [re.sub(r"\.\w+$", "", name.removesuffix(".gz")) for name in names]
    return dict(zip(stems if len(set(stems)) == len(stems) else names, parts, strict=True))


def _is_minari(folder: Path) -> bool:
    metadata = folder / "metadata.json"
    with decoding(metadata):
        return metadata.is_file() and (
            (folder / "main_data.hdf5").exists() or b'"data_format"' in metadata.read_bytes()
        )


def _from_parts(source: str, parts: dict[str, Any], columns: Columns) -> Demonstrations:
    """One log from what a reader gave for each file: demonstrations, arrays or a table."""
    if all(isinstance(part, Demonstrations) for part in parts.values()):
        return narrowed(joined(source, parts), columns)
    if all(isinstance(part, Mapping | list) for part in parts.values()):
        from confoundry.data.arrays.log import from_trees
        from confoundry.data.arrays.tree import tree_of

        trees = {name: tree_of(source, part) for name, part in parts.items()}
        return from_trees(source, trees, columns)
    if all(hasattr(part, "columns") for part in parts.values()):
        from confoundry.data.formats.records import from_records

        return from_records(source, parts, columns)
    kinds = " and ".join(sorted({type(part).__name__ for part in parts.values()}))
    raise ConfoundryError(
        f"Reading {source} gave {kinds}. A log is a DataFrame, a dict of arrays or Demonstrations, "
        "and the same for each of its files."
    )
