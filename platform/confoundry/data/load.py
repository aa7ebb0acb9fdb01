"""Reading demonstrations from any supported format."""

import zlib
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

from confoundry.data.arrays import narrowed
from confoundry.data.columns import Columns, Names, split_names
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.flat import read_hdf5
from confoundry.data.formats.imitation import read_imitation_folder
from confoundry.data.formats.npz import read_npz
from confoundry.data.shift import shift_actions
from confoundry.errors import ConfoundryError

if TYPE_CHECKING:
    import pandas as pd

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".log")
# What the format libraries raise on a damaged file.
_DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, OverflowError, RuntimeError),
    *(AssertionError, BadZipFile, zlib.error),
)


def load_demonstrations(
    path: str | Path | pd.DataFrame,
    *,
    episode: str | None = None,
    step: str | None = None,
    obs: Names = None,
    action: Names = None,
    discrete: bool | None = None,
    action_shift: int | None = None,
) -> Demonstrations:
    """Read a file, a dataset's folder or a DataFrame.

    Args:
        episode: the table column that names each row's episode.
        step: the table column of step numbers or timestamps.
        obs: the observation columns, as a list or comma-separated; `*` is a wildcard.
        action: the action columns, likewise.
        discrete: whether actions are choices or quantities; by default the data decides.
        action_shift: 1 if each row holds the action of the step before, -1 if of the step after.
    """
    columns = Columns(episode, step, split_names(obs), split_names(action), discrete)
    return shift_actions(read(path, columns), action_shift or 0)


def read(data: str | Path | pd.DataFrame, columns: Columns) -> Demonstrations:
    # Readers are imported on use: Arrow, pandas and Minari each take a while to load.
    if hasattr(data, "columns"):
        from confoundry.data.formats.records import read_dataframe

        return read_dataframe(data, columns)
    path = Path(data).expanduser()
    try:
        if not path.exists():
            raise ConfoundryError(f"{path} does not exist. Check the path.")
        return _read_folder(path, columns) if path.is_dir() else _read_file(path, columns)
    except ConfoundryError:
        raise
    except PermissionError as error:
        raise ConfoundryError(f"Cannot read {path}: permission denied. Allow reading.") from error
    except MemoryError as error:
        raise ConfoundryError(f"{path} does not fit in memory. Use fewer episodes.") from error
    except _DAMAGE as error:
        raise ConfoundryError(
            f"Cannot read {path}: it is cut short, damaged or in another format "
            f"({str(error)[:200] or type(error).__name__}). Copy or export it again."
        ) from error


def _read_file(path: Path, columns: Columns) -> Demonstrations:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.stat().st_size:
        raise ConfoundryError(f"{path} is empty. Copy or export it again.")
    if suffix == ".npz":
        return narrowed(read_npz(path), columns)
    if path.name == "main_data.hdf5":
        return _read_folder(path.parent, columns)
    if suffix in (".hdf5", ".h5"):
        return narrowed(read_hdf5(path), columns)
    if suffix in _TEXT_SUFFIXES:
        from confoundry.data.formats.delimited import read_delimited

        return read_delimited(path, columns)
    from confoundry.data.formats.records import SUFFIXES, read_records

    if suffix in SUFFIXES:
        return read_records(path, columns)
    if suffix in (".pkl", ".pickle", ".pt", ".pth"):
        raise ConfoundryError(
            f"{path} is a pickle, which could run code and is never opened. "
            "Export it as .csv, .parquet or .npz."
        )
    raise ConfoundryError(
        f"Cannot tell the format of {path} from its name. Save it as .csv, .tsv, .parquet, "
        ".jsonl, .npz or .hdf5, or name a dataset's folder."
    )


def _read_folder(folder: Path, columns: Columns) -> Demonstrations:
    for data in (folder / "data", folder):
        if (data / "metadata.json").is_file():
            from confoundry.data.formats.minari_folder import read_minari

            return narrowed(read_minari(str(folder), data), columns)
    if (folder / "state.json").is_file():
        return narrowed(read_imitation_folder(folder), columns)
    from confoundry.data.formats.records import read_records

    return read_records(folder, columns)
