"""The picture of the trajectory weights."""

import io

import numpy as np
from matplotlib.figure import Figure

from confoundry.online.weights import TrajectoryWeights


def weights_png(weights: TrajectoryWeights) -> bytes:
    """A plot of each trajectory's weight over its recorded one, largest first."""
    ratios = np.sort(weights.values / weights.recorded)[::-1]
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    axes.stairs(ratios, fill=True)
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="as recorded")
    axes.set(
        title=f"Effective sample size {weights.effective_sample_size:.0f} of {len(ratios)}",
        xlabel="demonstrations, heaviest first",
        ylabel="relative weight",
    )
    axes.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()
