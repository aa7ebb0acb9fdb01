"""Environments by name."""

from typing import Any

from confoundry.envs.environment import Environment
from confoundry.envs.external import External, is_gymnasium_id
from confoundry.registry import Registry

ENVIRONMENTS = Registry(
    "environment",
    {
        "ticket": "confoundry.envs.ticket:Ticket",
        "synthetic": "confoundry.envs.synthetic:Synthetic",
        "hopper": "confoundry.envs.locomotion.specs:Hopper",
        "half-cheetah": "confoundry.envs.locomotion.specs:HalfCheetah",
        "ant": "confoundry.envs.locomotion.specs:Ant",
        "lane": "confoundry.envs.lane:Lane",
        "rooms": "confoundry.envs.rooms:Rooms",
        "recsim": "confoundry.envs.recsim:RecSim",
        "three-state": "confoundry.envs.three_state:ThreeState",
        "feeding": "confoundry.envs.assistive.specs:Feeding",
        "drinking": "confoundry.envs.assistive.specs:Drinking",
        "bathing": "confoundry.envs.assistive.specs:Bathing",
        "dressing": "confoundry.envs.assistive.specs:Dressing",
        "feeding-side": "confoundry.envs.assistive.specs:FeedingSide",
        "bathing-site": "confoundry.envs.assistive.specs:BathingSite",
    },
)


def get_environment(name: str, /, **options: Any) -> Environment:
    """A built-in or installed name, a Gymnasium id, or `module:name` of a class or a factory."""
    owner = f"the environment '{name}'"
    if name in ENVIRONMENTS.built_in or not is_gymnasium_id(name):
        found = ENVIRONMENTS.load(name)
        if isinstance(found, type) and issubclass(found, Environment):
            return found.parse(options, owner)
    return External.parse({**options, "source": name}, owner)
