"""Methods by name."""

from typing import Any

from confoundry.errors import ConfoundryError
from confoundry.imitation.catalog import OFFLINE_METHODS
from confoundry.method import Method
from confoundry.registry import Registry

METHODS = Registry(
    "method",
    {
        **OFFLINE_METHODS.built_in,
        "expert": "confoundry.experiment.spec.references:Expert",
        "oracle": "confoundry.experiment.spec.references:Oracle",
        "random": "confoundry.experiment.spec.references:Random",
        "zero": "confoundry.experiment.spec.references:Zero",
        "ppo": "confoundry.online.methods:Ppo",
        "ppo-demos": "confoundry.online.methods:PpoDemos",
        "ppo-cts": "confoundry.online.methods:PpoCts",
        "ppo-true-weights": "confoundry.online.methods:PpoTrueWeights",
        "ppo-imitation": "confoundry.online.methods:PpoImitation",
        "follow-the-leader": "confoundry.tabular.methods:FollowTheLeader",
        "ambiguity-set": "confoundry.tabular.methods:AmbiguitySet",
    },
)


def get_method(name: str, /, **options: Any) -> Method:
    """The method of that name or `module:Class`, with its options validated."""
    found = METHODS.load(name)
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise ConfoundryError(f"'{name}' must be a subclass of confoundry.Method.")
    return found.parse(options, f"the method '{name}'")
