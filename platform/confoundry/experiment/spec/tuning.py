"""The `tune:` entry of a method: what to search, for how long, and for what."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError, suggest
from confoundry.experiment.spec.experiment import Seed
from confoundry.method import Method
from confoundry.options import KeyPath, OptionError, Options

MAX_CANDIDATES = 1000
CURVE = "return"
RUNGS = (1 / 8, 1 / 4, 1 / 2)
"""The shares of its steps at which a candidate's `CURVE` must be in the better half to go on."""
MODES = {
    **dict.fromkeys(("score", "return", "success", "accuracy"), "max"),
    **dict.fromkeys(("mse", "median_mse", "held_out_criterion", "moment_statistic"), "min"),
}
Pair = Field(min_length=2, max_length=2)


class Dimension(Options):
    """The values to try for one option. Give one key; a range is [low, high], both included."""

    choice: Annotated[list[Any], Field(min_length=1)] | None = None
    uniform: Annotated[list[float], Pair] | None = None
    loguniform: Annotated[list[float], Pair] | None = None
    randint: Annotated[list[int], Pair] | None = None
    lograndint: Annotated[list[int], Pair] | None = None

    @property
    def kind(self) -> str:
        """The key that was given."""
        return next(name for name, values in self if values is not None)

    @property
    def values(self) -> list[Any]:
        """The choices, or the two ends of the range."""
        return getattr(self, self.kind)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(values is not None for _, values in self) != 1:
            raise ValueError(f"Give exactly one of {', '.join(type(self).model_fields)}")
        if self.kind != "choice" and self.values[0] >= self.values[1]:
            raise ValueError("Write the range as [low, high], with low below high")
        if self.kind.startswith("log") and self.values[0] <= 0:
            raise ValueError("A logarithmic range must start above 0")
        return self


class Tuning(Options):
    """A search for a method's options. Each other key names an option, and its values to try."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Dimension] = Field(init=False)

    trials: int = Field(20, ge=1, le=MAX_CANDIDATES)
    """How many candidates to try."""
    metric: str = "score"
    """A column of results.csv. With no environment, the default is `held_out_criterion`."""
    mode: Literal["max", "min"] = "max"
    """Needed only for a metric of your own."""
    seed: Seed = 1_000_000
    """The seed of every candidate, and of the search. It must not be a reported one."""
    sampler: Literal["tpe", "random"] = "tpe"
    asha: bool = True
    """Stop the candidates whose `return` curve lags, for a method that logs one."""
    try_defaults: bool = False
    """Make the untuned method the first candidate. On by default with the default space."""

    @property
    def space(self) -> dict[str, Dimension]:
        """What to try, by option."""
        return self.__pydantic_extra__

    @classmethod
    def _keys_at(cls, path: KeyPath) -> list[str]:
        return list((Dimension if path else cls).model_fields)


def plan_tuning(
    entry: Any, name: str, method: Method, written: Collection[str], environment: Environment | None
) -> Tuning:
    """Validate `tune:`, and fill in the default space, less the options that are `written`."""
    if not isinstance(entry, dict):
        raise ConfoundryError(f"'tune' cannot be {entry!r}. Write tune: {{trials: 20}}.")
    options = type(method).model_fields
    named = [key for key in entry if key not in Tuning.model_fields]
    for key in named:
        if key not in options:
            hint = suggest(str(key), [*Tuning.model_fields, *options])
            raise OptionError((key,), f"'{key}' is no option of 'tune' or of '{name}'. {hint}")
        if key in written:
            raise OptionError((key,), f"'{key}' is both tuned and set or swept. Keep one.")
        if not isinstance(entry[key], dict):
            example = "{choice: [2, 4, 8]} or {loguniform: [1e-4, 1e-1]}"
            raise OptionError((key,), f"give '{key}' its values to try, as in {example}.")
    space = (
        {} if named else {k: dict(v) for k, v in method.search_space.items() if k not in written}
    )
    if not (named or space):
        raise ConfoundryError(
            f"'{name}' has no default space, or you set all of it. Name what to tune, as in "
            "tune: {learning_rate: {loguniform: [1e-4, 1e-1]}}."
        )
    metric = entry.get("metric", "held_out_criterion" if environment is None else "score")
    if isinstance(metric, str) and metric not in MODES and "mode" not in entry:
        hint = suggest(metric, MODES)
        message = f"the metric '{metric}' needs 'mode: max' or 'mode: min', if it is yours. {hint}"
        raise OptionError(("metric",), message)
    if environment is None and metric in ("score", "return", "success", "mse", "median_mse"):
        raise OptionError(("metric",), f"'{metric}' needs an environment. Remove 'metric'.")
    defaults = {"metric": metric, "mode": MODES.get(str(metric), "max"), "try_defaults": not named}
    tuning = Tuning.parse(defaults | space | entry, "'tune'")
    for key, dimension in tuning.space.items():
        for value in dimension.values:
            with_options(method, {key: value}, f"the method '{name}'")
    return tuning


def with_options(method: Method, values: dict[str, Any], owner: str = "the method") -> Method:
    """A validated copy. Options that were not given stay so, since a preset may fill them in."""
    return method.parse(method.model_dump(exclude_unset=True) | values, owner)
