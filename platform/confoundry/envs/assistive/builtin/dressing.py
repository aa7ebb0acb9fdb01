"""Dressing: a cloth sleeve, held by its hem, and the patient's left arm."""

import mujoco
import numpy as np

from confoundry.envs.assistive.builtin.env import Camera, Outcome
from confoundry.envs.assistive.builtin.human import RESTING_ARM, Posture, seated_chest
from confoundry.envs.assistive.builtin.limb import LimbEnv
from confoundry.envs.assistive.builtin.robot import Mount, tool_at_zero
from confoundry.envs.assistive.builtin.room import SEAT_HEIGHT, add_wheelchair
from confoundry.envs.assistive.builtin.scene import TOUCHES, Part, Scene, tube_triangles
from confoundry.envs.assistive.builtin.sleeve import progress
from confoundry.envs.assistive.experts import ArmView
from confoundry.envs.assistive.geometry import ring

RINGS, SIDES = 3, 9
SLEEVE_RADIUS, SLEEVE_LENGTH, SLEEVE_MASS = 0.085, 0.18, 0.06
HELD = (0, SIDES)
"""The vertices between the fingers: the top of the first two rings."""
CLOTH_FORCE_WEIGHT = 0.01
SUCCESS_PROGRESS = 0.4
BENDING_ONLY = 1
GOWN = (0.45, 0.72, 0.4, 1)


def _sleeve_points() -> np.ndarray:
    """The opening hangs below the tool's origin, and the sleeve trails along -x."""
    depths = np.linspace(0, -SLEEVE_LENGTH, RINGS)
    rings = np.vstack([ring(SIDES, SLEEVE_RADIUS, depth) for depth in depths])
    return rings[:, ::-1] - (0, 0, SLEEVE_RADIUS)


class DressingEnv(LimbEnv):
    """Pays, at every step, the metres that the sleeve has come up the left arm."""

    mount = Mount(
        base=(0.8, -0.1, 0.8),
        start=(0.42, -0.6, 1.0),
        heading=np.pi / 2,
        posture=(-2.2, 0.6, 0, 1.4, 0, 1.1, 2.5),
        from_above=True,
        grip=(-0.02, 0, 0.003),
        opening=0.003,
    )
    camera = Camera(target=(0.35, -0.25, 0.98), distance=1.35, azimuth=128, elevation=-12)
    substeps = 7
    """With fewer, or with a finer mesh, the cloth shivers and sinks into the arm."""
    settling_steps = 5

    def posture(self) -> Posture:
        angles = {"left": {"abduction": -45.0, "elbow": -90.0}, "right": RESTING_ARM}
        return Posture(seated_chest(self.patient, SEAT_HEIGHT), False, "left", angles)

    def furnish(self, scene: Scene, tool: mujoco.MjsBody) -> None:
        add_wheelchair(scene)
        scene.spec.option.solver = mujoco.mjtSolver.mjSOL_CG
        scene.spec.option.tolerance = 1e-5
        points = _sleeve_points()
        # The cloth's relaxed shape is the one that it is compiled in, with every joint at zero.
        origin, rotation = tool_at_zero(tool)
        self._compiled = origin + points @ rotation.T
        owners = []
        for index, point in enumerate(self._compiled):
            if index in HELD:
                owners.append(tool.name)
                continue
            mass = SLEEVE_MASS / len(points)
            vertex = scene.world.add_body(name=f"vertex{index}", pos=point, mass=mass)
            vertex.inertia, vertex.ipos, vertex.explicitinertial = (1e-8,) * 3, (0, 0, 0), True
            for axis in np.eye(3):
                vertex.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
            owners.append(vertex.name)
        held = np.isin(range(len(points)), HELD)
        scene.spec.add_flex(
            name="sleeve",
            dim=2,
            vertbody=owners,
            vert=(points * held[:, None]).ravel(),
            elem=np.ravel(tube_triangles(RINGS, SIDES)),
            radius=0.004,
            # Stiff enough in bending to hang open; much more would need a shorter step.
            elastic2d=BENDING_ONLY,
            young=8e3,
            thickness=0.018,
            poisson=0.2,
            damping=0.002,
            contype=Part.CLOTH,
            conaffinity=TOUCHES[Part.CLOTH],
            selfcollide=mujoco.mjtFlexSelf.mjFLEXSELF_NONE,
            friction=(0.39, 0, 0),
            rgba=GOWN,
        )
        # Constraints on the edges resist stretching at a third of the cost of an elastic membrane.
        scene.spec.add_equality(
            type=mujoco.mjtEq.mjEQ_FLEX, objtype=mujoco.mjtObj.mjOBJ_FLEX, name1="sleeve"
        )

    def prepare(self) -> None:
        super().prepare()
        placed = self.robot.position + _sleeve_points() @ self.robot.rotation.T
        shifts = np.delete(placed - self._compiled, HELD, axis=0)
        self.data.qpos[-shifts.size :] = shifts.ravel()
        self.opening = self.data.flexvert_xpos[:SIDES]
        self.best_progress = 0.0

    def judge(self) -> Outcome:
        hand_radius = self.human.anatomy.hand.radius
        reached = progress(self.opening, self.shoulder, self.elbow, self.wrist, hand_radius)
        self.best_progress = max(self.best_progress, reached)
        return Outcome(
            reward=max(reached, 0) - CLOTH_FORCE_WEIGHT * self.sensed_force(),
            distance=max(-reached, 0),
            success=self.best_progress >= SUCCESS_PROGRESS,
        )

    def sensed_force(self) -> float:
        return self.force_on_patient(Part.CLOTH)

    def view(self) -> ArmView:
        return ArmView(self.robot.tool(), self.shoulder, self.elbow, self.wrist)
