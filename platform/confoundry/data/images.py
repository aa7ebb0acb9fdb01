"""Knowing an image by its shape and name, before it is loaded."""

import math
import re
from collections.abc import Sequence

from confoundry.data.columns import listing

IMAGE_NAME = re.compile(
    r"(?i)image|img|rgb|depth|pixel|video|screen|point_?cloud|(?<![a-z])cam(era)?(?![a-z])"
)
SKIPPED = "Images are skipped"
LEAST_PIXELS, LEAST_NAMED_PIXELS = 28 * 28, 64


def is_image(name: str, shape: Sequence[int], is_bytes: bool = False) -> bool:
    """Whether one step's values, of this shape, are a picture. `is_bytes` is for uint8."""
    size, named = math.prod(shape), bool(IMAGE_NAME.search(name))
    if len(shape) < 2:
        return size >= LEAST_PIXELS and is_bytes  # Flattened, or encoded.
    if named and size >= LEAST_PIXELS:
        return True
    hinted = named or is_bytes or (len(shape) > 2 and min(shape[-3], shape[-1]) <= 4)
    return min(sorted(shape)[-2:]) >= 7 and size >= (LEAST_NAMED_PIXELS if hinted else LEAST_PIXELS)


def skipped_images(names: Sequence[str]) -> list[str]:
    """The notice for images that are left out, if there are any."""
    return [f"{SKIPPED}: {listing(names)}."] * bool(names)
