"""Which columns a reader is asked for, and how their names are matched."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from confoundry.errors import ConfoundryError, suggest

Names = str | Sequence[str] | None

_NUMBERS = [gap + word for word in ("id", "index", "idx", "number", "no", "#") for gap in ("_", "")]
EPISODE_NAMES = tuple(
    stem + end
    for stem in ("episode", "eps", "ep", "trajectory", "traj")
    for end in ("", *_NUMBERS)
    if stem + end != "eps"
)
# In order of preference: a table with both `step` and `timestamp` is ordered by `step`.
STEP_NAMES = (
    *("step", *(f"step{end}" for end in _NUMBERS), "frame_index", "timestep", "time_step", "t"),
    *("timestamp", "datetime", "date_time", "time", "time_s", "time_(s)", "time_[s]", "date"),
)
START_NAMES = ("episode_starts", "is_first")
# These may as well be something else, so a notice only proposes them.
LIKE_EPISODES = re.compile(
    r"(^|_)(ep(isode)?|traj(ectory)?|run|trial|batch|lot|segment|session|trip|flight|demo|rollout|"
    r"vehicle|machine|patient|subject|user)s?_?(ids?|idx|index|name|no|num|number|#)?$"
)
LIKE_STEPS = re.compile(r"^(time|date|elapsed)|^(frame|tick|sample)_?(idx|index|no|number)?$")
OPTIONAL = {
    "rewards": ("reward", "rewards", "next.reward"),
    "terminated": ("terminated", "terminal", "terminals", "terminations", "terminateds"),
    "truncated": ("truncated", "timeout", "timeouts", "truncations", "truncateds"),
    "done": ("done", "dones", "is_last", "next.done", "episode_terminals"),
}
SHOWN_NAMES = 20


@dataclass(frozen=True)
class Columns:
    """The user's choices. None and () stand for the defaults, and "" for no such column."""

    episode: str | None = None
    step: str | None = None
    obs: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    discrete: bool | None = None
    categorical: tuple[str, ...] = ()
    with_actions: bool = True
    """False when only the observations matter. `action` then helps to count an array's steps."""
    usual_episode: str | None = None
    """Tried before the default names, like `usual_step`, and no fault if it is absent."""
    usual_step: str | None = None

    def is_categorical(self, name: str) -> bool:
        """Whether `categorical` names this column, or the list or array that it comes from."""
        key = name_key(name.replace("/", "_"))
        return any(
            _stands_for(name_key(given.replace("/", "_")), key) for given in self.categorical
        )

    def is_key(self, name: str) -> bool:
        """Whether a column of this name may be the episode or the step."""
        given = filter(None, (self.episode, self.step, self.usual_episode, self.usual_step))
        return name_key(name) in (*EPISODE_NAMES, *STEP_NAMES, *map(name_key, given))

    def has_observations(self, names: Sequence[str]) -> bool:
        """Whether any of `names` is an observation that is asked for."""
        wanted = [name_key(name) for name in self.obs or ["obs*"]]
        return any(_stands_for(given, name_key(name)) for name in names for given in wanted)

    def count_wanted(self, cells: Sequence[str]) -> int:
        """How many of `cells` name a column that is asked for; a header has the most."""
        keys = (self.episode, self.step, self.usual_episode, self.usual_step)
        names = (*keys, *(self.obs or ["obs*"]), *(self.action or ["action*"]))
        wanted = [*EPISODE_NAMES, *STEP_NAMES, *(name_key(name) for name in names if name)]
        exact, patterns = set(wanted), [name for name in wanted if "*" in name]
        return sum(
            key in exact or any(_fits(key, pattern) for pattern in patterns)
            for key in set(map(name_key, cells))
        )


def split_names(names: Names) -> tuple[str, ...]:
    """The names in a list, or in a comma-separated string."""
    parts = names.split(",") if isinstance(names, str) else () if names is None else names
    return tuple(name for part in parts if (name := str(part).strip()))


@lru_cache(maxsize=2**15)
def name_key(name: str) -> str:
    """The same for ` Obs 1`, `OBS-1` and `obs_1`."""
    return re.sub(r"[\s_-]+", "_", name.replace("\ufeff", "").strip().casefold())


def natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    """Sorts `obs_2` before `obs_10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    digits = [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]
    return digits, name


def listing(names: Sequence[str], total: int | None = None) -> str:
    """The first few of `names` for a message, which are themselves the first of `total`."""
    rest = (total or len(names)) - min(len(names), SHOWN_NAMES)
    shown = ", ".join(name[:60] for name in names[:SHOWN_NAMES])
    return shown + (f" and {rest} more" if rest > 0 else "")


def _stands_for(given: str, key: str) -> bool:
    # A column of lists, `state`, has become `state_0`, `state_1` and so on.
    stem, _, index = key.rpartition("_")
    return (
        key == given or (stem == given and index.isdigit()) or ("*" in given and _fits(key, given))
    )


@lru_cache(maxsize=2**15)
def _fits(key: str, pattern: str) -> bool:
    # Only * is a wildcard: brackets are common in names such as `speed [m/s]`.
    return fnmatchcase(key, re.sub(r"([\[?])", r"[\1]", pattern))


class Header:
    """Hands out a file's columns by name, each at most once."""

    def __init__(self, source: str, names: Sequence[str]) -> None:
        self.source, self.names = source, list(names)
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(name_key(name), []).append(position)
        self._taken: set[str] = set()
        self._keys: set[str] = set()

    def take_key(self, given: str | None, usual: Sequence[str | None], option: str) -> int | None:
        """The episode or step column. It may still be named as an observation."""
        names = usual if given is None else [given]
        position = self.take_first([name_key(name) for name in names if name])
        if position is not None:
            self._keys.add(name_key(self.names[position]))
        elif given:
            raise self._absent(given, option)
        return position

    def take_first(self, candidates: Sequence[str]) -> int | None:
        """The position of the first of `candidates` that is there and still free."""
        free = (key for key in candidates if key in self._positions and key not in self._taken)
        return next((self._take(key) for key in free), None)

    def take(self, wanted: Sequence[str], option: str) -> dict[str, int]:
        """Positions by name. A pattern's matches are sorted, so the file's order has no effect."""
        found = {}
        for name in wanted:
            key = name_key(name)
            if key in self._positions:
                found[name] = self._take(key)
                continue
            keys = [
                k for k in self._positions if k and k not in self._taken and _stands_for(key, k)
            ]
            if not keys:
                raise self._absent(name, option)
            positions = [self._take(other) for other in sorted(keys, key=natural_key)]
            found |= {self.names[position]: position for position in positions}
        return found

    def unused(self) -> list[str]:
        """The names that nothing has taken."""
        return [name for name in self.names if name and name_key(name) not in self._taken]

    def _take(self, key: str) -> int:
        first, *others = self._positions[key]
        if others:
            raise ConfoundryError(
                f"{self.source}: columns {first + 1} and {others[0] + 1} are both called "
                f"'{self.names[first]}'. Rename or remove one."
            )
        if key in self._keys:
            self._keys.remove(key)
        elif key in self._taken:
            raise ConfoundryError(
                f"{self.source}: column '{self.names[first]}' is named twice among --episode, "
                "--step, --obs and --action. Give it one role."
            )
        self._taken.add(key)
        return first

    def _absent(self, name: str, option: str) -> ConfoundryError:
        hint = suggest(name, self.unused())
        hint = f" {hint}" if hint.startswith("Did") and "*" not in name else ""
        return ConfoundryError(
            f"{self.source} has no column '{name}'.{hint} Its columns are: "
            f"{listing([name for name in self.names if name])}. Name the right one with {option}."
        )
