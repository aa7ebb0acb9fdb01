"""LeRobot datasets: Parquet files of steps, and a description of them in meta/info.json."""

import json
from dataclasses import replace
from pathlib import Path

from confoundry.data.columns import Columns
from confoundry.data.damage import decoding
from confoundry.errors import ConfoundryError

STATE = "observation.state"


def with_state_as_obs(names: list[str], columns: Columns) -> tuple[list[str], Columns]:
    """Call the state `obs`, and take it alone by default: `obs*` would match each sensor too."""
    if STATE not in names or any(name.startswith(STATE) for name in columns.obs):
        return names, columns
    renamed = ["obs" if name == STATE else name for name in names]
    return renamed, replace(columns, obs=columns.obs or ("obs",))


def check_is_whole(folder: Path, rows: int) -> None:
    """Refuse a dataset whose files hold fewer steps than it states."""
    info = folder / "meta" / "info.json"
    with decoding(info, TypeError):
        stated = int(dict(json.loads(info.read_bytes())).get("total_frames", rows))
    if rows < stated:
        raise ConfoundryError(
            f"{info} counts {stated} frames, but the files hold {rows}. Copy the dataset again, "
            f"or name {folder / 'data'} to read what is there."
        )
