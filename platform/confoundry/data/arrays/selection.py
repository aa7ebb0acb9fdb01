"""Which arrays, or columns of arrays, `--obs` and `--action` stand for."""

import re
import shlex
from collections import Counter
from dataclasses import replace

from confoundry.data.arrays.recordings import Recording, split
from confoundry.data.arrays.tree import USUAL_NAMES, Tree, outline
from confoundry.data.columns import LIKE_EPISODES, Columns, Header, name_key, natural_key
from confoundry.data.limits import MAX_COLUMNS
from confoundry.data.tables.roles import bookkeeping
from confoundry.errors import ConfoundryError

type Chosen = dict[str, tuple[str, int]]
"""For each column's name, its array's path and its position in a row."""

_LIKE_ACTIONS = re.compile(
    r"(?i)\bact|ctrl|control|cmd|command|torque|input|setpoint|\bu\b|steer|throttle|pwm|output"
)
_LIKE_MARKS = re.compile(r"(?i)\b(ep|episode|traj|run|trial)s? |\blen|done|reset|start|step type")
_LIKE_BOOKKEEPING = re.compile(r"(?i)time|\bt\b|step|stamp|next|rew|term|trunc|\bid\b|index|info")


class NoSuchArray(ConfoundryError):
    """An option names no array. The caller adds the file's outline and a proposal."""


class Catalog:
    """A recording's arrays, as the columns that they would give."""

    def __init__(self, source: str, recording: Recording) -> None:
        self.source, self.recording = source, recording
        self.roots = {role: root for role in USUAL_NAMES if (root := recording.usual(role))}
        self.images: list[str] = []
        self.texts: list[str] = []
        self._names = {path: self._column_names(path) for path in recording.arrays}
        self._columns = {
            name: (path, index)
            for path, names in self._names.items()
            for index, name in enumerate(names)
        }
        self._by_key = {name_key(name): column for name, column in self._columns.items()}

    def role_of(self, path: str) -> str | None:
        """The usual role of the array or group that `path` lies in."""
        return next(
            (r for r, root in self.roots.items() if f"{path}/".startswith(f"{root}/")), None
        )

    def _column_names(self, path: str) -> list[str]:
        leaf, role = self.recording.arrays[path], self.role_of(path)
        if not leaf.shape or leaf.is_image(path) or leaf.width > MAX_COLUMNS:
            return []
        usual = role in ("obs", "action")
        stem = (f"{role}{path[len(self.roots[role]) :]}" if role and usual else path).replace(
            "/", "_"
        )
        if len(leaf.shape) == 1 and not (usual and leaf.is_numeric):
            return [stem]
        return [f"{stem}_{index}" for index in range(leaf.width)]

    def choose(self, role: str, wanted: tuple[str, ...], columns: Columns, taken: Chosen) -> Chosen:
        """The columns for `obs` or `action`, of the arrays that are not `taken` by the other."""
        chosen: Chosen = {}
        used = {path for path, _ in taken.values()}
        for name in wanted or (self.roots.get(role, f"{role}*"),):
            if wanted and name_key(name) in self._by_key and not self._is_wide_array(name):
                chosen[name] = self._by_key[name_key(name)]
                continue
            paths = sorted(self.recording.find(name), key=natural_key)
            if not wanted and role in self.roots:
                paths = [path for path in paths if self.role_of(path) == role]
            elif "*" in name or len(paths) > 1:
                paths = self._plausible(paths, role, used)
            if "*" in name or (role == "obs" and not wanted):
                extras = bookkeeping(paths, role, name)
                paths = [path for path in paths if path not in extras] or paths
            if paths:
                chosen |= self._of_arrays(paths, role, columns)
            else:
                chosen |= self._of_columns(name, role, bool(wanted))
        if clash := set(chosen.values()) & set(taken.values()):
            raise ConfoundryError(
                f"{self.source}: '{min(clash)[0]}' is named by both --obs and --action. Give it "
                "one role, or name its columns, as in NAME_0,NAME_1."
            )
        return chosen

    def _is_wide_array(self, name: str) -> bool:
        return name in self._names and len(self._names[name]) > 1

    def _plausible(self, paths: list[str], role: str, used: set[str]) -> list[str]:
        """Of a wildcard's arrays, those that have no other role and run in step with the rest."""
        arrays = self.recording.arrays
        free = [p for p in paths if p not in used and self.role_of(p) in (role, None)] or paths
        rows = max((arrays[path].rows for path in used or free), default=0)
        return [path for path in free if arrays[path].rows >= rows - 1] or free

    def _of_arrays(self, paths: list[str], role: str, columns: Columns) -> Chosen:
        chosen: Chosen = {}
        for path in paths:
            leaf, names = self.recording.arrays[path], self._names[path]
            is_asked = len(paths) == 1 or any(map(columns.is_categorical, (path, *names)))
            if leaf.is_image(path):
                self.images.append(f"{path} {leaf.shape[1:]}")
            elif names and (leaf.is_numeric or (leaf.dtype.kind in "US" and is_asked)):
                chosen |= {name: (path, index) for index, name in enumerate(names)}
            elif leaf.shape and leaf.width <= MAX_COLUMNS:
                self.texts.append(path)
            elif len(paths) == 1:
                raise ConfoundryError(
                    f"{self.source}: '{path}' has the shape {leaf.shape}. It needs a row for each "
                    f"step, and the limit is {MAX_COLUMNS:,} values in each."
                )
        if not chosen:
            problem = "holds only images, which are never read. Log a few features of each"
            if not self.images:
                problem = (
                    "is empty, or holds pickled objects, which could run code and are never "
                    "opened. Save plain arrays with a row for each step"
                )
            raise NoSuchArray(f"{self.source}: '{paths[0]}' {problem}, or pass another --{role}.")
        return chosen

    def _of_columns(self, name: str, role: str, is_given: bool) -> Chosen:
        arrays = self.recording.arrays
        names = [name for name, (path, _) in self._columns.items() if arrays[path].is_numeric]
        try:
            found = Header(self.source, names).take([name], f"--{role}")
        except ConfoundryError:
            name = name if is_given else USUAL_NAMES[role][0]
            raise NoSuchArray(f"{self.source} has no array '{name}'.") from None
        return {name: self._columns[names[position]] for name, position in found.items()}


def with_proposal(error: NoSuchArray, tree: Tree, columns: Columns) -> ConfoundryError:
    """The error, with the file's arrays and the options that their names suggest."""
    options = _proposal(tree, columns)
    advice = "Name the right ones with --obs, --action and --episode."
    if options:
        advice = f"By their names and shapes, try: {shlex.join(options)}"
    return ConfoundryError(
        "\n".join([f"{error} It holds:", *(f"  {a}" for a in outline(tree)), advice])
    )


def episode_candidates(recording: Recording, paths: list[str]) -> list[str]:
    """Those of `paths` whose names and shapes suggest that they mark episodes."""
    return [
        path
        for path in paths
        if LIKE_EPISODES.search(name_key(path.rpartition("/")[2]))
        or _LIKE_MARKS.search(_last_words(path))
        if recording.arrays[path].shape and recording.arrays[path].width == 1
    ]


def _last_words(path: str) -> str:
    return re.sub(r"[_\d]+", " ", path.rpartition("/")[2])


def _proposal(tree: Tree, columns: Columns) -> list[str]:
    if not columns.with_actions:
        return []
    likely = [
        path.rpartition("/")[2]
        for path, leaf in tree.items()
        if leaf.is_numeric and leaf.shape and _LIKE_ACTIONS.search(_last_words(path))
    ]
    numbered = [re.sub(r"_\d+$", "_*", name) for name in likely]
    for actions in (columns.action, (), *((n,) for n, _ in Counter(numbered).most_common(1))):
        if recordings := split(tree, replace(columns, action=actions, episode=None))[0]:
            break
    else:
        return []
    recording = recordings[0]
    catalog, arrays = Catalog("", recording), recording.arrays
    try:
        chosen = catalog.choose("action", actions, columns, {})
    except ConfoundryError:
        return []
    acted = list(dict.fromkeys(path for path, _ in chosen.values()))
    rest = [path for path in sorted(arrays, key=natural_key) if path not in acted]
    marks = [] if recording.name else episode_candidates(recording, rest)
    observed = [
        path
        for path in rest
        if arrays[path].is_numeric and arrays[path].rows >= arrays[acted[0]].rows
        if catalog.role_of(path) in ("obs", None) and not arrays[path].is_image(path)
        if path not in marks and not _LIKE_BOOKKEEPING.search(_last_words(path))
    ]
    if "obs" in catalog.roots and any(catalog.role_of(path) for path in observed):
        observed = [catalog.roots["obs"]]
    marks = [path for path in marks if catalog.role_of(path) is None]
    episode = ["--episode", marks[0]] if marks else []
    options = ["--obs", ",".join(observed), "--action", ",".join(actions or acted), *episode]
    return options if observed else []
