"""The saved-policy format: a folder with policy.json and weights.safetensors."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import Field, PositiveInt

from confoundry.errors import ConfoundryError
from confoundry.files import FolderKind
from confoundry.options import Options
from confoundry.policy.graph import PolicyGraph
from confoundry.policy.network import Activation, Networks

FORMAT = "confoundry-policy"
VERSION = 1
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
    """What a policy takes and gives."""

    observation_names: list[str] = Field(min_length=1)
    action_names: list[str]
    action_labels: list[int | str] | None = None
    """The discrete actions, in the order of the logits; None if actions are continuous."""
    history: PositiveInt = 1
    """How many observations, the current one included, decide an action."""
    stochastic: bool = False
    """Draw a discrete action from the softmax instead of taking the likeliest."""
    about: dict[str, Any] = Field(default_factory=dict)
    """How it was learned: the method, its options and its diagnostics."""


class _Architecture(Options):
    sizes: list[PositiveInt] = Field(min_length=2, max_length=MAX_LAYERS)
    members: PositiveInt
    activation: Activation
    shortcut: bool


def encode(spec: PolicySpec, graph: PolicyGraph) -> dict[str, bytes]:
    """The files of a saved policy, by name."""
    networks = graph.networks
    architecture = _Architecture(
        sizes=networks.sizes,
        members=networks.members,
        activation=networks.activation,
        shortcut=networks.shortcut is not None,
    )
    description = {"format": FORMAT, "version": VERSION, "network": architecture.model_dump()}
    tensors = {name: tensor.clone().contiguous() for name, tensor in graph.state_dict().items()}
    return {
        DESCRIPTION_FILE: json.dumps(description | spec.model_dump(), indent=2).encode(),
        WEIGHTS_FILE: safetensors.torch.save(tensors),
    }


def decode(folder: Path) -> tuple[PolicySpec, PolicyGraph]:
    if not (folder / DESCRIPTION_FILE).is_file():
        raise ConfoundryError(
            f"{folder} is not a policy: it has no {DESCRIPTION_FILE}. "
            "Name the folder that `confoundry fit --out` wrote."
        )
    try:
        description = dict(json.loads((folder / DESCRIPTION_FILE).read_bytes()))
        if (description.pop("format", None), description.pop("version", None)) != (FORMAT, VERSION):
            raise ValueError(f"it is not version {VERSION} of the format; upgrade Confoundry")
        architecture = _Architecture.parse(description.pop("network", {}), "the network")
        spec = PolicySpec.parse(description, DESCRIPTION_FILE)
        with torch.device("meta"):  # Sizes from the file allocate nothing until the weights agree.
            networks = Networks(**architecture.model_dump())
        tensors = safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes())
        prefix = "networks."
        weights = {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
        networks.load_state_dict(weights, assign=True)
        graph = PolicyGraph(networks)
        graph.load_state_dict(tensors)
        outputs = len(spec.action_labels or spec.action_names)
        if (spec.history * len(spec.observation_names), outputs) != (
            networks.sizes[0],
            networks.sizes[-1],
        ):
            raise ValueError("its names do not match its network")
    except (OSError, ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise ConfoundryError(f"Cannot read the policy in {folder}: {error}") from error
    return spec, graph
