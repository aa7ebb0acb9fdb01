"""The saved-policy format: a folder with policy.json and weights.safetensors."""

import json
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import Field, PositiveInt

from confoundry.data.demonstrations import Demonstrations, level_name, logged_names
from confoundry.errors import ConfoundryError
from confoundry.files import FolderKind
from confoundry.options import Options
from confoundry.policy.graph import SCALERS, Activation, PolicyGraph, Weights
from confoundry.policy.support import Support

FORMAT = "confoundry-policy"
VERSION = 2
DESCRIPTION_FILE = "policy.json"
WEIGHTS_FILE = "weights.safetensors"
MAX_LAYERS = 64
POLICY_FOLDER = FolderKind(
    "a policy",
    markers=(DESCRIPTION_FILE, WEIGHTS_FILE),
    reports=("diagnostics.json", "report.html"),
    among_others=True,
)


class PolicySpec(Options):
    """What a policy takes and gives.

    Attributes:
        observation_names: the D entries of an observation, in the order that an array needs.
        action_names: the A entries of an action.
        action_labels: the discrete actions, in the order of the logits; None if actions are
            continuous. With several action columns, each is a list of A values.
        history: how many observations, the current one included, decide an action.
        stochastic: draw a discrete action from the softmax instead of taking the likeliest.
        categories: the levels of each categorical observation, whose one-hot entries are called
            `NAME=LEVEL`.
        file_order: the observations in the log's own order, where that is another one.
        about: how it was learned: the method, its options and its diagnostics.
    """

    observation_names: list[str] = Field(min_length=1)
    action_names: list[str]
    action_labels: list[int | str | list[int | str]] | None = None
    history: PositiveInt = 1
    stochastic: bool = False
    categories: dict[str, list[str]] = Field(default_factory=dict)
    file_order: list[str] | None = None
    about: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def from_log(cls, log: Demonstrations, **others: Any) -> Self:
        """The spec of a policy for `log`. `others` sets `history`, `stochastic` or `about`."""
        labels = [list(one) if isinstance(one, tuple) else one for one in log.action_labels or ()]
        return cls(
            observation_names=list(log.observation_names),
            action_names=list(log.action_names),
            action_labels=labels or None,
            categories={name: list(levels) for name, levels in log.categories.items()},
            file_order=list(log.file_order) if log.file_order else None,
            **others,
        )

    @property
    def columns(self) -> list[str]:
        """The observations as a log names them: each categorical one once."""
        return logged_names(self.observation_names, self.categories)


class _Architecture(Options):
    sizes: list[PositiveInt] = Field(min_length=2, max_length=MAX_LAYERS)
    members: PositiveInt
    activation: Activation
    shortcut: bool

    def shapes(self) -> dict[str, tuple[int, ...]]:
        first, last = self.sizes[0], self.sizes[-1]
        shapes: dict[str, tuple[int, ...]] = {
            name: (first if name.startswith("input") else last,) for name in SCALERS
        }
        for index, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            shapes[f"networks.weight_{index}"] = (self.members, inputs, outputs)
            shapes[f"networks.bias_{index}"] = (self.members, 1, outputs)
        return shapes | (
            {"networks.shortcut": (self.members, first, last)} if self.shortcut else {}
        )


def encode(spec: PolicySpec, graph: PolicyGraph, support: Support | None) -> dict[str, bytes]:
    """The files of a saved policy, by name."""
    networks = graph.networks
    architecture = _Architecture(
        sizes=networks.sizes,
        members=networks.members,
        activation=networks.activation,
        shortcut=networks.shortcut is not None,
    )
    description = {"format": FORMAT, "version": VERSION, "network": architecture.model_dump()}
    arrays = {name: getattr(graph, name) for name in SCALERS}
    arrays |= {f"networks.{name}": array for name, array in networks.arrays.items()}
    if support is not None:
        arrays |= {f"support.{name}": array for name, array in vars(support).items()}
    return {
        DESCRIPTION_FILE: json.dumps(description | spec.model_dump(), indent=2).encode(),
        WEIGHTS_FILE: safetensors.numpy.save(arrays),
    }


def decode(folder: Path) -> tuple[PolicySpec, PolicyGraph, Support | None]:
    """The parts of the policy in `folder`, which any release may have saved."""
    if not (folder / DESCRIPTION_FILE).is_file():
        raise ConfoundryError(
            f"{folder} is not a policy: it has no {DESCRIPTION_FILE}. "
            "Name the folder that `confoundry fit --out` wrote."
        )
    try:
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        arrays = safetensors.numpy.load((folder / WEIGHTS_FILE).read_bytes())
        return _parts(description, arrays)
    except (OSError, ValueError, KeyError, RecursionError, safetensors.SafetensorError) as error:
        raise ConfoundryError(f"Cannot read the policy in {folder}: {error}") from error


def _parts(
    description: Any, arrays: dict[str, np.ndarray]
) -> tuple[PolicySpec, PolicyGraph, Support | None]:
    if not isinstance(description, dict) or description.pop("format", None) != FORMAT:
        raise ConfoundryError(f"{DESCRIPTION_FILE} is another program's file.")
    if description.pop("version", None) not in range(1, VERSION + 1):
        raise ConfoundryError(f"it is newer than version {VERSION}. Upgrade Confoundry.")
    network = description.pop("network", None)
    architecture = _Architecture.parse(network if isinstance(network, dict) else {}, "the network")
    spec = PolicySpec.parse(description, DESCRIPTION_FILE)
    width, shapes = len(spec.observation_names), architecture.shapes()
    if support := _under("support.", arrays):
        shapes |= {f"support.{field.name}": (width,) for field in fields(Support)}
        shapes["support.whitening"] = (width, width * bool(np.size(support.get("whitening"))))
    if shapes != {name: array.shape for name, array in arrays.items()}:
        raise ConfoundryError(f"{WEIGHTS_FILE} does not match {DESCRIPTION_FILE}.")
    levels = {level_name(name, level) for name, own in spec.categories.items() for level in own}
    ends = [spec.history * width, len(spec.action_labels or spec.action_names)]
    if (
        ends != [architecture.sizes[0], architecture.sizes[-1]]
        or not levels <= set(spec.observation_names)
        or sorted(spec.file_order or spec.observation_names) != sorted(spec.observation_names)
    ):
        raise ConfoundryError("its names do not match its network.")
    networks = Weights(_under("networks.", arrays), architecture.activation)
    graph = PolicyGraph(networks, **{name: arrays[name] for name in SCALERS})
    return spec, graph, Support(**support) if support else None


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
