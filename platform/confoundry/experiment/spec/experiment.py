"""The shape of an experiment file."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from confoundry.options import Options

MAX_TRIALS = 10_000
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def check_name(name: str) -> str:
    """A name that can stand in a path."""
    name = unicodedata.normalize("NFC", name)  # macOS writes an accent as a second character.
    if not re.fullmatch(r"\w[\w .,+=()-]{0,99}", name):
        raise ValueError("Start with a letter or digit; then spaces and . , + = ( ) - _ may follow")
    return name


class Demos(Options):
    """Where the demonstrations come from: the environment's expert, or a file."""

    episodes: int = Field(40, ge=1, le=1_000_000)
    """How many episodes of the expert to record, for each seed."""
    path: str | None = None
    """A log, relative to the experiment file."""
    episode: str | None = None
    """A table's episode column."""
    step: str | None = None
    """A table's step or timestamp column."""
    obs: str | list[str] | None = None
    """A table's observation columns."""
    action: str | list[str] | None = None
    """A table's action columns."""
    discrete: bool | None = None
    """Whether the actions are classes; by default the reader decides."""
    categorical: str | list[str] | None = None
    """Observations whose numbers are codes, not amounts."""
    reader: str | None = None
    """A format such as csv, or your own reader as module:function. By default, by the suffix."""
    action_shift: int | None = None
    """1 if each row of the log holds the action of the step before, -1 if of the step after."""
    policy: str | None = None
    """A saved policy to record instead of the expert, relative to the experiment file."""


class Evaluation(Options):
    """How each policy is scored."""

    episodes: int = Field(50, ge=1, le=100_000)
    held_out: float = Field(0.25, gt=0, lt=1)
    """With no environment, the share of the log that is kept back for the diagnostics."""


class ExperimentSpec(Options):
    """A grid of methods, settings and seeds."""

    name: Annotated[str, AfterValidator(check_name)]
    """Names the results folder and the MLflow experiment. By default, the file's name."""
    env: dict[str, Any] | None = None
    """`name` (built in, a Gymnasium id, or module:factory) and that environment's options."""
    demos: Demos = Demos()
    methods: list[dict[str, Any]] = Field(min_length=1)
    """Each a name, or `name`, an optional `label` and `tune`, and that method's options."""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Dotted keys, each with the values to try. Every combination runs."""
    seeds: PositiveInt | Annotated[list[Seed], Field(min_length=1)] = 1
    """A count, or a list."""
    evaluation: Evaluation = Evaluation()
    trial_timeout: Annotated[PositiveFloat, Field(le=10**8)] | None = 3600
    """Seconds without progress after which a trial fails; null for no limit."""
    mix_code: bool = False
    """Go on in a folder whose results came from other code, and mark each row with its code."""
