"""The options of the training loop."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from confoundry.options import Options

PAPER_PRESET = {
    "width": 256,
    "activation": "relu",
    "epochs": 150,
    "batch_size": 64,
    "learning_rate": 1e-4,
    "weight_decay": 1e-4,
}


class Training(Options):
    """A two-layer network with a linear shortcut, trained by AdamW with cosine decay."""

    preset: Literal["paper"] | None = None
    """`paper` takes the paper's sizes and rates, and a history of k+3, where none is given."""
    width: int | None = Field(None, ge=1, le=4096)
    """Units in each hidden layer. By default 64, or 128 from ten observation entries up."""
    activation: Literal["silu", "relu", "tanh"] = "silu"
    epochs: int | None = Field(None, ge=1, le=100_000)
    """By default about 40 on 20,000 steps: more on a small log, fewer on a large one."""
    batch_size: int = Field(512, ge=2, le=50_000)
    learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.1
    device: Literal["auto", "cpu", "cuda"] = "cpu"
    """`auto` takes a GPU if there is one. Fitting on a GPU has not been tested."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        return PAPER_PRESET | values if values.get("preset") == "paper" else values

    @property
    def has_shortcut(self) -> bool:
        """Whether networks add a linear map of their input. The paper's do not."""
        return self.preset is None
