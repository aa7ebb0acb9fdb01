"""Finding the episodes of a file that keeps them in groups, or in numbered arrays."""

import posixpath
import re
from dataclasses import dataclass

from confoundry.data.arrays.tree import USUAL_NAMES, Tree, find
from confoundry.data.columns import Columns, natural_key

# `actions_3` or `actions_3_0`, as d3rlpy writes them, and `actions/episode_3`.
_NUMBERED = re.compile(r"(.*?)(?:[_-](\d+)(?:_(\d+))?|/(\D*\d+)(?:/(.*))?)")


@dataclass(frozen=True)
class Recording:
    """Arrays that run in step: one episode, or several end to end.

    Attributes:
        name: its file and group.
        arrays: by their paths within the group.
        group: the path of that group.
        is_episode: true if it is known to be one episode, whatever its flags say.
    """

    name: str
    arrays: Tree
    group: str = ""
    is_episode: bool = False

    def find(self, name: str) -> dict[str, tuple[str, str]]:
        """`tree.find`, for a name that may also start with the group's path."""
        if found := find(self.arrays, name) or find(self.arrays, re.sub(r"[_/-]\*$", "", name)):
            return found
        whole = {f"{self.group}/{path}": path for path in self.arrays}
        return {whole[path]: ("", whole[path]) for path in find(whole, name) if self.group}

    def usual(self, role: str) -> str | None:
        """The path of the array or group that has one of the role's usual names."""
        found = (node for name in USUAL_NAMES[role] for _, node in find(self.arrays, name).values())
        outside = ("info", "next", *(USUAL_NAMES["obs"] if role != "obs" else ()))
        nodes = (node for node in found if "/" not in node or not node.startswith(outside))
        return next(
            (n for n in nodes if n in self.arrays or role in ("obs", "action", "next")), None
        )


def anchors(columns: Columns, observations: bool = False) -> list[str]:
    """Names by which to find the array that has a row for each step: the actions, if it can be."""
    names = [] if observations else [*columns.action[:1]]
    if not observations and not (names and columns.with_actions):
        names += [*USUAL_NAMES["action"], "action*"]
    if observations or not columns.with_actions:
        names += [*columns.obs[:1], *USUAL_NAMES["obs"]]
    # A column's name, such as `obs_pos_0`, stands for its array.
    names += [re.sub(r"_(\d+|\*)$", "", name) for name in names]
    for role in ("obs", "action"):
        stems = [name.removeprefix(role) for name in names if re.match(f"{role}(_|$)", name)]
        names += [usual + stem for stem in stems for usual in USUAL_NAMES[role]]
    return list(dict.fromkeys(names))


def split(tree: Tree, columns: Columns) -> tuple[list[Recording], Tree]:
    """A file's recordings, and the arrays that belong to none."""
    tree = _with_numbers_first(tree, columns)
    groups = _named_groups(tree, columns.episode) or _groups_with_steps(tree, columns)
    if len(groups) == 1:
        arrays = {path.removeprefix(f"{groups[0]}/"): leaf for path, leaf in tree.items()}
        is_episode = groups[0][-1:].isdigit()
        return [
            Recording("", arrays if len(arrays) == len(tree) else tree, groups[0], is_episode)
        ], {}
    members: dict[str, Tree] = {group: {} for group in sorted(groups, key=natural_key)}
    depth, others = groups[0].count("/") + 1 if groups else 0, {}
    for path, leaf in tree.items():
        parts = path.split("/")
        if parts[depth:] and (group := "/".join(parts[:depth])) in members:
            members[group]["/".join(parts[depth:])] = leaf
        else:
            others[path] = leaf
    shared = len(posixpath.commonpath(groups or [""]))
    recordings = [
        Recording(group[shared:].lstrip("/"), arrays, group, group[-1].isdigit())
        for group, arrays in members.items()
    ]
    return recordings, others


def _named_groups(tree: Tree, name: str | None) -> list[str]:
    """The groups that `--episode` names, or the groups inside the one that it names."""
    found = find(tree, name) if name else {}
    groups = {node for path, (_, node) in found.items() if node != path}
    if len(groups) == 1 and name and "*" not in name:
        (node,) = groups
        inside = (path[len(node) + 1 :].partition("/") for path in found)
        groups = {f"{node}/{child}" for child, _, rest in inside if rest} or groups
    return list(groups)


def _groups_with_steps(tree: Tree, columns: Columns) -> list[str]:
    found = next(filter(None, (find(tree, name) for name in anchors(columns))), {})
    nodes = [node.split("/") for node in {node for _, node in found.values()}]
    if len({tuple(node[:-1]) for node in nodes}) < 2 and not any("*" in n for n in columns.action):
        return list({"/".join(node[:-1]) for node in nodes})
    # An episode's group ends at the last name in which the paths differ.
    depths = range(min(map(len, nodes), default=1) - 1)
    differing = [depth + 1 for depth in depths if len({node[depth] for node in nodes}) > 1]
    return list({"/".join(node[: max(differing, default=len(depths))]) for node in nodes})


def _with_numbers_first(tree: Tree, columns: Columns) -> Tree:
    """Make `actions_3` into `3/actions`, if the number is an episode's and not a column's."""
    numbered = {path: match for path in tree if (match := _NUMBERED.fullmatch(path))}
    stems = {match[1] for match in numbered.values()}
    acting = next(filter(None, (find(stems, name) for name in anchors(columns))), {})
    acting = {stem: match for stem, match in acting.items() if match[1] == stem}
    numbers: dict[str, set[str]] = {stem: set() for stem in stems}
    for match in numbered.values():
        numbers[match[1]].add(match[2] or match[4])
    if len(acting) != 1 or columns.episode == "":
        return tree
    own = numbers[next(iter(acting))]
    moved = {path: match for path, match in numbered.items() if numbers[match[1]] == own}
    leaves = [tree[path] for path in moved]
    like_columns = len({leaf.rows for leaf in leaves}) == 1 and all(
        len(leaf.shape) == 1 for leaf in leaves
    )
    if sum(found == own for found in numbers.values()) < 2 or like_columns:
        return tree
    renamed = {
        path: "/".join(filter(None, (match[2] or match[4], match[1], match[3] or match[5])))
        for path, match in moved.items()
    }
    return {renamed.get(path, path): leaf for path, leaf in tree.items()}
