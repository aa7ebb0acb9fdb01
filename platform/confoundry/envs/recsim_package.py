"""Running the `recsim` package, unmodified, without TensorFlow and the old `gym`."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from confoundry.errors import ConfoundryError


def check_installed() -> None:
    """Refuse, with the command to install it, where RecSim is missing."""
    if not all(map(importlib.util.find_spec, ("recsim", "absl", "gin", "six"))):
        raise ConfoundryError(
            "The environment 'recsim' needs Google's RecSim. Run "
            "`pip install absl-py gin-config six && pip install --no-deps recsim==0.2.4`."
        )


@cache
def interest_evolution() -> ModuleType:
    """The package imports its TensorFlow agents' tools, which this environment never calls."""
    check_installed()
    unused = ("gin.tf", "recsim.simulator.runner_lib")
    stand_ins = {"gym": gymnasium, **{name: ModuleType(name) for name in unused}}
    added = [name for name in stand_ins if name not in sys.modules]
    sys.modules.update({name: stand_ins[name] for name in added})
    try:
        return importlib.import_module("recsim.environments.interest_evolution")
    finally:
        for name in added:
            del sys.modules[name]


def make_simulator(topics: int, candidates: int, seed: int) -> Any:
    """The package's `create_environment`, with a slate of one and a chosen number of topics."""
    package = interest_evolution()
    user_state, video = (
        type(base.__name__, (base,), {"NUM_FEATURES": topics})
        for base in (package.IEvUserState, package.IEvVideo)
    )
    users = package.IEvUserModel(
        slate_size=1,
        choice_model_ctor=package.choice_model.MultinomialProportionalChoiceModel,
        user_state_ctor=user_state,
        seed=seed,
    )
    videos = package.UtilityModelVideoSampler(doc_ctor=video, seed=seed)
    return package.environment.Environment(users, videos, candidates, slate_size=1)


@contextmanager
def drawing_from(rng: np.random.Generator) -> Iterator[None]:
    """Users click by NumPy's global generator. Lend it `rng`, so that a seed decides a run."""
    original = get_bit_generator()
    set_bit_generator(rng.bit_generator)
    try:
        yield
    finally:
        set_bit_generator(original)
