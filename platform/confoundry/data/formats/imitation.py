"""The `imitation` library's trajectories: its .npz files and its Hugging Face folders."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from confoundry.data.arrays import features, from_episodes, from_steps, vector
from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError

# `terminal` is also true at a time limit, so it cannot fill `terminated` or `truncated`.
# `infos` holds pickles and is never opened.


def read_imitation_npz(source: str, arrays: Mapping[str, np.ndarray]) -> Demonstrations:
    actions = features(source, "action", arrays["acts"])
    count = len(actions[1])
    lengths = np.diff(arrays["indices"].astype(np.int64), prepend=0, append=count)
    if lengths.min() < 1:
        raise ConfoundryError(
            f"{source}: 'indices' leaves episode {np.argmax(lengths < 1)} with no steps. "
            "Remove or repair it."
        )
    rewards = None
    if "rews" in arrays:
        rewards = vector(source, "rews", arrays["rews"], count).astype(float)
    observations = features(source, "obs", arrays["obs"])
    return from_steps(source, observations, actions, lengths, rewards=rewards)


def read_imitation_folder(folder: Path) -> Demonstrations:
    """Reads the Arrow streams that `datasets` saved, without needing that library."""
    return from_episodes(str(folder), _episodes(folder))


def _episodes(folder: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa

    from confoundry.data.nested import to_arrays

    fields = {"obs": "observations", "acts": "actions", "rews": "rewards"}
    index = 0
    for shard in json.loads((folder / "state.json").read_bytes())["_data_files"]:
        with pa.ipc.open_stream(folder / Path(shard["filename"]).name) as stream:
            table = stream.read_all()
        if not {"obs", "acts"} <= set(table.column_names):
            raise ConfoundryError(
                f"{folder} is a Hugging Face dataset without imitation's 'obs' and 'acts'. "
                "If it has a row for each step, save it with to_parquet() and read that."
            )
        for row in range(len(table)):
            place = f"{folder}, episode {index}"
            yield {
                field: to_arrays(place, name, table[name][row].values)
                for name, field in fields.items()
                if name in table.column_names
            }
            index += 1
