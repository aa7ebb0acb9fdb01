"""Everything that it takes to run Assistive Gym 1.0 on stock pybullet and today's NumPy.

The user's files are imported as they are, into modules that nothing else can see. There, `pybullet`
is a `ForkedBullet`, and `gym`, `screeninfo` and `keras` are stand-ins.
"""

import ctypes
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
import pybullet

from confoundry.envs.assistive.context import Patient
from confoundry.envs.assistive.locate_upstream import MODULES
from confoundry.errors import ConfoundryError

PRIVATE_NAME = "_confoundry_assistive_gym"
TASK_CLASSES = {"feeding": "FeedingEnv", "drinking": "DrinkingEnv", "bathing": "BedBathingEnv"}
ROBOT_CLASSES = {"jaco": "Jaco", "pr2": "PR2"}
PREFERENCE_ATTRIBUTES = ("C_v", "C_f", "C_hf", "C_fd", "C_fdv", "C_p")


class ForkedBullet:
    """pybullet, with the additions of the fork that Assistive Gym was written for."""

    def __init__(self) -> None:
        # Each of these is by client, since every environment has a physics server of its own.
        self._limits: dict[int, dict[tuple[int, int], tuple[float, float]]] = {}
        self._gravity: dict[int, np.ndarray] = {}
        self._lifts: dict[int, dict[int, list[tuple[int, list[float]]]]] = {}

    def __getattr__(self, name: str) -> Any:
        value = getattr(pybullet, name)
        setattr(self, name, value)
        return value

    def connect(self, *arguments: Any, **options: Any) -> int:
        client = pybullet.connect(*arguments, **options)
        self._limits[client], self._lifts[client] = {}, {}
        return client

    def createMultiBody(self, *, physicsClientId: int, **options: Any) -> int:
        """The fork takes joint limits here, and gives only the last id of a batch."""
        lower, upper = options.pop("linkLowerLimits", ()), options.pop("linkUpperLimits", ())
        body = pybullet.createMultiBody(physicsClientId=physicsClientId, **options)
        if isinstance(body, tuple):
            pybullet.syncBodyInfo(physicsClientId=physicsClientId)
            return body[-1]
        given_order = depth_first(options["linkParentIndices"]) if len(lower) else []
        for joint, given in enumerate(given_order):
            self._limits[physicsClientId][body, joint] = (lower[given], upper[given])
            if options["linkJointTypes"][given] != pybullet.JOINT_FIXED:
                pybullet.changeDynamics(
                    body,
                    joint,
                    jointLowerLimit=lower[given],
                    jointUpperLimit=upper[given],
                    physicsClientId=physicsClientId,
                )
        return body

    def getJointInfo(self, body: int, joint: int, physicsClientId: int) -> tuple:
        info = pybullet.getJointInfo(body, joint, physicsClientId=physicsClientId)
        limits = self._limits[physicsClientId].get((body, joint))
        return info if limits is None else (*info[:8], *limits, *info[10:])

    def setGravity(self, *gravity: float, physicsClientId: int, body: int | None = None) -> None:
        """The fork gives a body its own gravity. Here, a force on each link makes up the gap."""
        client = physicsClientId
        if body is None:
            pybullet.setGravity(*gravity, physicsClientId=client)
            self._gravity[client], self._lifts[client] = np.array(gravity), {}
            return
        gap = gravity - self._gravity[client]
        links = range(-1, pybullet.getNumJoints(body, physicsClientId=client))
        masses = [pybullet.getDynamicsInfo(body, i, physicsClientId=client)[0] for i in links]
        self._lifts[client][body] = [
            (link, (mass * gap).tolist()) for link, mass in zip(links, masses, strict=True) if mass
        ]

    def stepSimulation(self, physicsClientId: int) -> None:
        client = physicsClientId
        for body, lifts in self._lifts[client].items():
            for link, force in lifts:
                if link == -1:
                    centre = pybullet.getBasePositionAndOrientation(body, client)[0]
                else:
                    centre = pybullet.getLinkState(body, link, 0, 1, client)[0]
                pybullet.applyExternalForce(body, link, force, centre, pybullet.WORLD_FRAME, client)
        pybullet.stepSimulation(physicsClientId=client)


def depth_first(parents: list[int], parent: int = 0) -> list[int]:
    """The given links, in the order in which pybullet numbers them. Parents count from 1."""
    children = [link for link, above in enumerate(parents) if above == parent]
    return [link for child in children for link in (child, *depth_first(parents, child + 1))]


def _module(name: str, **members: Any) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module


def _stand_ins(package: Path) -> dict[str, Any]:
    # Unlike a Generator, a RandomState accepts the reversed bounds that the IK restarts pass.
    seeding = SimpleNamespace(np_random=lambda seed: (np.random.RandomState(seed), seed))
    return {
        "pybullet": ForkedBullet(),
        "gym": _module("gym", Env=object, spaces=gymnasium.spaces),
        "gym.utils": _module("gym.utils", seeding=seeding),
        "screeninfo": _module("screeninfo", get_monitors=list),
        "keras": _module("keras"),
        # The model limits the joints of a patient who is controlled by a policy; ours never is.
        "keras.models": _module("keras.models", load_model=lambda path: None),
        # An empty package skips the real __init__, which imports Ray, torch, smplx and trimesh.
        PRIVATE_NAME: _module(PRIVATE_NAME, __path__=[str(package / "envs")]),
    }


@cache
def _import_privately(package: Path, task: str) -> dict[str, ModuleType]:
    stand_ins = _stand_ins(package)
    displaced = {name: sys.modules[name] for name in stand_ins if name in sys.modules}
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.modules.update(stand_ins)
    try:
        names = (MODULES[task], "agents.human", *(f"agents.{robot}" for robot in ROBOT_CLASSES))
        return {name: importlib.import_module(f"{PRIVATE_NAME}.{name}") for name in names}
    except (ImportError, SyntaxError) as error:
        raise ConfoundryError(
            f"Cannot import the Assistive Gym in {package}: {error}. "
            "Use an unmodified copy of version 1.0."
        ) from error
    finally:
        sys.dont_write_bytecode = wrote_none
        for name in list(sys.modules):
            if name in stand_ins or name.startswith(PRIVATE_NAME):
                del sys.modules[name]
        sys.modules.update(displaced)


def open_task(package: Path, task: str, robot: str, dense: bool) -> Any:
    """Assistive Gym's own environment, to be started with `reset_task`."""
    modules = _import_privately(package, task)
    humans = modules["agents.human"]
    arm, joints = ("right", humans.head_joints)
    if task == "bathing":
        arm, joints = ("left", humans.right_arm_joints)
    env = getattr(modules[MODULES[task]], TASK_CLASSES[task])(
        robot=getattr(modules[f"agents.{robot}"], ROBOT_CLASSES[robot])(arm),
        human=humans.Human(joints, controllable=False),
    )
    if not dense:
        env.configp[env.task]["distance_weight"] = "0"
    return env


def reset_task(env: Any, patient: Patient, seed: int) -> np.ndarray:
    """Start an episode with this patient, and give its first observation."""

    def build(*arguments: Any, **options: Any) -> None:
        # The reset has just reconnected, perhaps under another client id.
        env.human_creation.id = env.id
        env.util.capsule_points = partial(_scaled_marks, env.util.capsule_points, patient)
        options |= {"gender": patient.gender, "human_impairment": patient.impairment}
        type(env).build_assistive_env(env, *arguments, **options)

    env.build_assistive_env = build
    body = {"mass": patient.mass, "radius_scale": patient.radius, "height_scale": patient.height}
    env.configp[f"human_{patient.gender}"] = {key: str(value) for key, value in body.items()}
    vars(env).update(zip(PREFERENCE_ATTRIBUTES, patient.preferences, strict=True))
    env.set_seed(seed)
    with _stdout_silenced():
        return env.reset()


def _scaled_marks(
    place: Any, patient: Patient, p1: np.ndarray, p2: np.ndarray, radius: float, **options: Any
) -> list[np.ndarray]:
    """Bathing puts its marks on an average arm, where they would float beside any other."""
    return place(p1, p2 * patient.height, radius * patient.radius, **options)


@contextmanager
def _stdout_silenced() -> Iterator[None]:
    """Bullet's C code prints warnings about the robots' files, which would corrupt `--json`."""
    libc = ctypes.CDLL(None)
    libc.fflush(None)
    kept = os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        libc.fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
