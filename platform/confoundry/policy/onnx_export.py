"""Exporting a policy to ONNX."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from confoundry.data.demonstrations import label_array
from confoundry.files import writing
from confoundry.policy.policy import Policy

OPSET = 18


class _Exported(nn.Module):
    """The policy's graph; for discrete actions, also the choice among the logits."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy.graph  # torch.export reserves the name `graph`.
        labels = policy.spec.action_labels
        self.choices: Tensor | None = None
        if labels is not None:
            whole = label_array(labels).dtype.kind == "i"
            self.choices = torch.tensor(labels) if whole else torch.arange(len(labels))

    def forward(self, observations: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        outputs = self.policy(observations)
        return outputs if self.choices is None else (self.choices[outputs.argmax(1)], outputs)


def export_onnx(policy: Policy, path: str | Path, overwrite: bool = False) -> None:
    """Write one self-contained file, scalers and clipping included.

    The input `observations` is (batch, history, D) float64, oldest first. The output `actions` is
    (batch, A) float64. For discrete actions it is (batch,) int64, beside `logits`: the action
    itself, or its index in `action_labels` if the labels are text. Several discrete columns of
    numbers give (batch, A).
    """
    spec = policy.spec
    # The exporter would take a batch of one for a constant.
    example = torch.zeros(2, spec.history, len(spec.observation_names), dtype=torch.float64)
    # The exporter's warnings are about torch's internals, such as torchvision being absent.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with writing(Path(path), overwrite) as draft, warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Exported(policy).eval(),
            (example,),
            input_names=["observations"],
            output_names=["actions"] if spec.action_labels is None else ["actions", "logits"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            # The optimiser drops a scale that is merely close to 1, or a mean close to 0.
            optimize=False,
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph:
            node.metadata_props.clear()  # Stack traces, with paths of the exporting machine.
        for name, value in spec.model_dump(exclude={"about"}).items():
            program.model.metadata_props[name] = json.dumps(value)
        program.save(draft, external_data=False)
