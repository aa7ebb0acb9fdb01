"""The recordings of one log, and their arrays laid end to end."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from confoundry.data.arrays.recordings import Recording, anchors, split
from confoundry.data.arrays.selection import Catalog, Chosen, NoSuchArray
from confoundry.data.arrays.stacked import along_axis
from confoundry.data.arrays.tree import Leaf, Tree, collapsed, find, load, load_one
from confoundry.data.columns import Columns, listing
from confoundry.data.images import skipped_images
from confoundry.data.limits import check_size
from confoundry.errors import ConfoundryError


class Steps:
    """Finds a log's recordings and chosen columns, and loads arrays across all the recordings.

    Attributes:
        recordings: the R recordings, in order.
        counts: (R,) the steps in each, N in all.
        observed: the chosen observations; `acted` has the actions.
        episode: what `--episode` names, unless that has been dealt with.
        stacked: whether the recordings were stacked along an axis.
        used: the paths of the arrays that have been asked for.
        outside: the arrays that belong to no recording.
    """

    def __init__(self, source: str, trees: Mapping[str, Tree], columns: Columns) -> None:
        self.source, self.columns = source, columns
        self.notices: list[str] = []
        self.used: set[str] = set()
        self.outside: Tree = {}
        self._vectors: dict[str, list[np.ndarray]] = {}
        self.episode, self.stacked = columns.episode, False
        self.recordings = self._recordings(trees)
        self._choose_subset()
        self._unstack()
        self.catalog = Catalog(source, self.recordings[0])
        self.acted: Chosen = {}
        if columns.with_actions:
            self.acted = self.catalog.choose("action", columns.action, columns, {})
        self.observed = self.catalog.choose("obs", columns.obs, columns, self.acted)
        anchor = (
            next(iter(self.acted.values()))[0] if self.acted else self._anchor(self.recordings[0])
        )
        self.counts = np.array([leaf.rows for leaf in self._leaves(anchor)])
        if not self.counts.all():
            place = self.place(int(np.argmin(self.counts)))
            raise ConfoundryError(f"{place} holds no steps. Remove or repair it.")
        check_size(source, int(self.counts.sum()), len(self.observed) + len(self.acted))

    def _recordings(self, trees: Mapping[str, Tree]) -> list[Recording]:
        found, idle = [], []
        for file, tree in trees.items():
            recordings, others = split(tree, self.columns)
            if recordings:
                self.outside |= others
            else:
                idle.append(file)
            prefix = file if len(trees) > 1 else ""
            found += [replace(one, name=f"{prefix}/{one.name}".strip("/")) for one in recordings]
        if not found:
            raise NoSuchArray(f"{self.source} has no array '{anchors(self.columns)[0]}'.")
        if idle:
            self.notices.append(f"These files hold no steps, and are not read: {listing(idle)}.")
        return found

    def _choose_subset(self) -> None:
        """robomimic lists episodes' names in arrays such as `mask/train`."""
        names, masks = {recording.name for recording in self.recordings}, {}
        for path, leaf in list(self.outside.items()):
            if leaf.dtype.kind in "US" and len(leaf.shape) == 1 and leaf.rows:
                listed = set(_decoded(load_one(leaf)).tolist())
                if listed <= names:
                    masks[path] = [one for one in self.recordings if one.name in listed]
                    del self.outside[path]
        if self.episode and len(chosen := find(masks, self.episode)) == 1:
            self.recordings, self.episode = masks[next(iter(chosen))], None
        elif masks:
            sizes = [
                f"{path} ({len(some):,} episodes, "
                f"{sum(one.arrays[self._anchor(one)].rows for one in some):,} steps)"
                for path, some in masks.items()
            ]
            self.notices.append(
                f"All episodes are read. --episode can name a subset: {listing(sizes)}."
            )

    def _anchor(self, recording: Recording) -> str:
        """The path of an array that has a row for each step."""
        found = (path for name in anchors(self.columns) for path in recording.find(name))
        if (path := next(found, None)) is None:
            raise NoSuchArray(f"{self.source} has no array '{anchors(self.columns)[0]}'.")
        return path

    def _unstack(self) -> None:
        unstacked: list[Recording] = []
        notice = None
        if self.episode is None and self.columns.usual_episode in self.recordings[0].arrays:
            self.episode = self.columns.usual_episode
        for recording in self.recordings:
            actions = recording.arrays[self._anchor(recording)]
            names = anchors(self.columns, observations=True)
            states = (
                recording.arrays[path]
                for name in names
                for path in recording.find(name)
                if recording.arrays[path].is_numeric and len(recording.arrays[path].shape) < 4
            )
            state = next(states, None) if actions.is_numeric and not recording.is_episode else None
            found = state and along_axis(self.source, recording, actions, state, self.episode)
            if not found and not unstacked:
                return
            unstacked += found[0] if found else [recording]
            notice = notice or (found and found[1])
        if not unstacked:
            raise ConfoundryError(f"{self.source} holds only zeros. Record some steps first.")
        self.notices.append(str(notice))
        self.used |= {self.episode or ""} | set(
            filter(None, map(unstacked[0].usual, ("valid", "lengths")))
        )
        self.recordings, self.stacked = unstacked, True

    def place(self, index: int) -> str:
        """A recording's file and name, for a message."""
        name = self.recordings[index].name
        return f"{self.source}, episode {name.removeprefix('episode_')}" if name else self.source

    def _leaves(self, path: str) -> list[Leaf]:
        """An array's part in each recording, after checking that all have it alike."""
        self.used.add(path)
        first = self.recordings[0].arrays[path]
        for index, recording in enumerate(self.recordings):
            leaf = recording.arrays.get(path)
            if leaf is None or (leaf.rows and leaf.width != first.width):
                has = "lacks it" if leaf is None else f"has it as {leaf.shape}"
                raise ConfoundryError(
                    f"{self.place(0)} has '{path}' as {first.shape}, and {self.place(index)} "
                    f"{has}. Remove or repair that episode."
                )
        return [recording.arrays[path] for recording in self.recordings]

    def shared(self, role: str) -> str | None:
        """The path of a usual array that every recording has, with one value in a row."""
        path = self.catalog.roots.get(role)
        leaves = [recording.arrays.get(path or "") for recording in self.recordings]
        fit = all(
            leaf and leaf.width == 1 and (leaf.is_numeric or role == "ids") for leaf in leaves
        )
        return path if fit and leaves[0] and leaves[0].dtype.kind != "O" else None

    def vectors(self, path: str) -> list[np.ndarray]:
        """An array of one column, from each recording."""
        if path not in self._vectors:
            self._vectors[path] = [_decoded(part).reshape(-1) for part in load(self._leaves(path))]
        return list(self._vectors[path])

    def per_step(self, path: str) -> np.ndarray:
        """(N,) values. A single flag for a whole episode stands on its last step."""
        parts = self.vectors(path)
        is_single = len(parts) > 1 or not self.recordings[0].arrays[path].shape
        for index, (values, count) in enumerate(zip(parts, self.counts, strict=True)):
            if len(values) == count + 1:
                parts[index] = values[:-1]
            elif len(values) == 1 and values.dtype.kind in "biuf" and is_single:
                parts[index] = np.append(np.zeros(count - 1), values)
            elif len(values) != count:
                raise ConfoundryError(
                    f"{self.place(index)}: '{path}' should hold one value for each of {count} "
                    f"steps, but it has {len(values)}. Export the data again."
                )
        return np.concat(parts)

    def named_array(self, name: str, option: str) -> str:
        """The path of the array of one column that `option` names."""
        paths = list(self.recordings[0].find(name))
        leaf = self.recordings[0].arrays[paths[0]] if len(paths) == 1 else None
        if leaf is None or leaf.width != 1 or leaf.dtype.kind not in "biufUSM":
            raise NoSuchArray(f"{self.source} has no array '{name}' of one column, for {option}.")
        return paths[0]

    def columns_of(
        self, chosen: Chosen, ends: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Each column's (N,) values, and the (E, columns) final observations, if logged."""
        loaded = {}
        finals: dict[str, np.ndarray] = {}
        episodes = np.add.reduceat(ends, np.cumsum(self.counts) - self.counts, dtype=int)
        for path in dict.fromkeys(path for path, _ in chosen.values()):
            leaves = self._leaves(path)
            extra = np.array([leaf.rows for leaf in leaves]) - self.counts
            if not ((extra == 0) | (extra == episodes)).all():
                index = int(np.argmin((extra == 0) | (extra == episodes)))
                raise ConfoundryError(
                    f"{self.place(index)} has {leaves[index].rows} observations for "
                    f"{self.counts[index]} actions in '{path}', over {episodes[index]} episodes. "
                    "Each needs one for each action, or one more. Remove or repair it."
                )
            parts = [_decoded(part).reshape(len(part), -1) for part in load(leaves)]
            values = parts[0] if len(parts) == 1 else np.concat(parts)
            if extra.any():
                last = np.flatnonzero(ends & np.repeat(extra > 0, self.counts))
                after = last + 1 + np.arange(len(last))
                finals |= {path: values[after]} if extra.all() else {}
                values = np.delete(values, after, axis=0)
            loaded[path] = values
        whole = finals.keys() == loaded.keys() and all(v.dtype.kind != "U" for v in finals.values())
        columns = [loaded[path][:, index] for path, index in chosen.values()]
        if not (whole and chosen):
            return columns, None
        return columns, np.column_stack([finals[path][:, index] for path, index in chosen.values()])

    def following(self, ends: np.ndarray) -> np.ndarray | None:
        """(N, D) the observation after each step, if the file has it for every chosen column."""
        roots, first = self.catalog.roots, self.recordings[0].arrays
        chosen = {}
        for name, (path, index) in self.observed.items():
            twin = roots.get("next", "") + path.removeprefix(roots.get("obs", ""))
            if "next" not in roots or twin not in first or first[twin].shape != first[path].shape:
                return None
            if not first[twin].is_numeric or first[twin].rows != self.counts[0]:
                return None
            chosen[name] = (twin, index)
        return np.column_stack(self.columns_of(chosen, ends)[0])

    def left_out(self) -> list[str]:
        """Notices that name every array that has not been used."""
        if not self.columns.with_actions:
            return []
        catalog = self.catalog
        named = {*self.used, *catalog.texts, *(name.rpartition(" (")[0] for name in catalog.images)}
        paths = {path for recording in self.recordings for path in recording.arrays} - named
        unused = list(collapsed([*paths, *self.outside]))
        notices = skipped_images(catalog.images)
        if catalog.texts:
            notices.append(
                f"Arrays of text or objects are skipped: {listing(catalog.texts)}. Name one of "
                "text with --categorical to take it."
            )
        return notices + [f"Not used: {listing(unused)}."] * bool(unused)


def _decoded(values: np.ndarray) -> np.ndarray:
    return np.strings.decode(values, errors="replace") if values.dtype.kind == "S" else values
