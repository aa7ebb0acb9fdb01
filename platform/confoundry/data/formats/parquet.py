"""Parquet files. Columns of images are known by the file's metadata, and never loaded."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from confoundry.data.damage import decoding
from confoundry.data.formats import rllib
from confoundry.data.images import IMAGE_NAME, LEAST_NAMED_PIXELS, LEAST_PIXELS, skipped_images
from confoundry.data.limits import check_size
from confoundry.data.tables.table import Table

_MOST_ACTION_ENTRIES = 32


def read_parquet(path: Path) -> Table:
    """The columns, but for images."""
    source = str(path)
    with decoding(path, pa.ArrowException):
        metadata = pq.read_metadata(path)
        names = metadata.schema.to_arrow_schema().names
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    counts = {
        leaf.path: sum(group.column(index).num_values for group in groups)
        for index, leaf in enumerate(leaves)
    }
    widths = {name: count / max(metadata.num_rows, 1) for name, count in counts.items()}
    by_episode = any(
        leaf.path.startswith(("act", "rew"))
        and (leaf.max_repetition_level > 1 or widths[leaf.path] > _MOST_ACTION_ENTRIES)
        for leaf in leaves
    )
    packed = rllib.recognises(names)
    images = {
        _owner(leaf) for leaf in leaves if _is_image(leaf, widths[leaf.path], by_episode, packed)
    }
    kept = [path for path in counts if not any(f"{path}.".startswith(f"{i}.") for i in images)]
    check_size(source, metadata.num_rows, len(kept))
    check_size(source, sum(map(counts.__getitem__, kept)), 1)
    with decoding(path, pa.ArrowException), pq.ParquetFile(path) as file:
        table = file.read(kept if images else None)
    return Table(
        source,
        table.column_names,
        table.columns,
        lambda row: f"{source}, row {row + 1}",
        notices=skipped_images(sorted(images)),
    )


def _is_image(leaf: Any, width: float, by_episode: bool, packed: bool) -> bool:
    if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE":
        return not packed  # Encoded pictures, or other bytes.
    axes, named = leaf.max_repetition_level - by_episode, bool(IMAGE_NAME.search(leaf.path))
    if axes > 2 or (axes == 2 and named):
        return width >= LEAST_NAMED_PIXELS
    return not by_episode and (axes == 2 or named) and width >= LEAST_PIXELS


def _owner(leaf: Any) -> str:
    """A leaf's column or field. Hugging Face keeps a `path` beside the `bytes`."""
    return leaf.path.split(".list.")[0].removesuffix(".bytes")
