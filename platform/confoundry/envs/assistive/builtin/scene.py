"""A MuJoCo model under construction: what its parts are, and which of them touch."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import mujoco
import numpy as np

Colour = tuple[float, float, float, float]
type Vector = Sequence[float] | np.ndarray
BOX, CAPSULE, CYLINDER, ELLIPSOID, SPHERE = (
    getattr(mujoco.mjtGeom, f"mjGEOM_{name}")
    for name in ("BOX", "CAPSULE", "CYLINDER", "ELLIPSOID", "SPHERE")
)
HIDDEN: Colour = (0, 0, 0, 0)
HIDDEN_GROUP = 3


class Part(IntEnum):
    """A geom's `contype`, which therefore also tells whose geom a contact involves."""

    DECOR = 0
    ROBOT = 1
    TOOL = 2
    PAD = 4
    VESSEL = 8
    """The thick, unseen walls that hold particles."""
    PATIENT = 16
    FURNITURE = 32
    PARTICLE = 64
    CLOTH = 128


TOUCHES = {
    Part.ROBOT: Part.PATIENT | Part.FURNITURE,
    Part.TOOL: Part.PATIENT | Part.FURNITURE,
    Part.PAD: Part.PATIENT | Part.FURNITURE,
    Part.PARTICLE: Part.PATIENT | Part.FURNITURE | Part.VESSEL | Part.PARTICLE,
    Part.CLOTH: Part.PATIENT,
}


class Scene:
    """Without `visible`, decor is left out. It has no mass, so the physics is the same."""

    def __init__(self, timestep: float, visible: bool) -> None:
        self.visible = visible
        self.spec = mujoco.MjSpec()
        self.spec.compiler.degree = False
        self.spec.compiler.fusestatic = True
        self.spec.option.timestep = timestep
        self.spec.option.tolerance = 1e-6
        # The default arena is sized for any contact count, and clearing it slows every reset.
        self.spec.memory = 4 << 20
        geom = self.spec.default.geom
        geom.solref, geom.solimp[:3] = (2 * timestep, 1), (0.95, 0.99, 0.001)
        geom.friction[0], geom.mass = 0.3, 0
        self.world = self.spec.worldbody

    def add(self, body: mujoco.MjsBody, part: Part, colour: Colour, **geom: Any) -> Any:
        if part == Part.DECOR and not self.visible:
            return None
        geom["size"] = [*geom.get("size", ()), 0, 0, 0][:3]
        geom.setdefault("conaffinity", TOUCHES.get(part, 0))
        group = HIDDEN_GROUP if colour == HIDDEN else 0
        return body.add_geom(contype=int(part), rgba=colour, group=group, **geom)

    def rod(
        self,
        body: mujoco.MjsBody,
        part: Part,
        colour: Colour,
        ends: tuple[Vector, Vector],
        radius: float,
        **geom: Any,
    ) -> Any:
        """A capsule, unless `type` names a cylinder."""
        geom.setdefault("type", CAPSULE)
        return self.add(body, part, colour, fromto=[*ends[0], *ends[1]], size=[radius], **geom)

    def lathe(
        self, body: mujoco.MjsBody, colour: Colour, profile: Sequence[Vector], **geom: Any
    ) -> None:
        """Decor: a closed outline of (radius, height) points, revolved about z."""
        if not self.visible:
            return
        sides = 32
        angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
        points = [(r * np.cos(a), r * np.sin(a), z) for r, z in profile for a in angles]
        mesh = self.spec.add_mesh(
            name=f"lathe{len(self.spec.meshes)}",
            uservert=np.ravel(points),
            userface=np.ravel(tube_triangles(len(profile), sides)),
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
        )
        mesh_type = mujoco.mjtGeom.mjGEOM_MESH
        self.add(body, Part.DECOR, colour, type=mesh_type, meshname=mesh.name, **geom)


def tube_triangles(rings: int, sides: int) -> list[tuple[int, int, int]]:
    """The faces of a tube whose vertices are numbered ring by ring."""
    triangles = []
    for first in range(0, (rings - 1) * sides, sides):
        for side in range(sides):
            here, beside = first + side, first + (side + 1) % sides
            triangles += [(here, beside, beside + sides), (here, beside + sides, here + sides)]
    return triangles


def quaternion(angles: Vector, order: str = "xyz") -> np.ndarray:
    """Rotations about the moving axes, in MuJoCo's wxyz layout."""
    result = np.empty(4)
    mujoco.mju_euler2Quat(result, np.asarray(angles, float), order)
    return result
