"""A 7-joint arm with a spherical shoulder and wrist, and its joint servos."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from confoundry.envs.assistive.builtin.room import RUBBER, add_stand
from confoundry.envs.assistive.builtin.scene import (
    BOX,
    CYLINDER,
    Colour,
    Part,
    Scene,
    Vector,
    quaternion,
)
from confoundry.envs.assistive.episode import STEPS_PER_SECOND
from confoundry.envs.assistive.geometry import UP, capped, cross, norm
from confoundry.envs.assistive.servo import CLOSED_PER_STEP, TARGET_OFFSET, Tool, joint_motion
from confoundry.envs.assistive.specs import JOINTS

SHELL: Colour = (0.93, 0.93, 0.95, 1)
HOLDING_TORQUE = 1.0
START_SPREAD = 0.05


class Link(NamedTuple):
    """Links alternate between rolling about their length and bending, within `bend` radians."""

    length: float
    radius: float
    damping: float
    bend: float | None = None


LINKS = (
    Link(0.2, 0.048, 40),
    Link(0.21, 0.043, 40, bend=2.3),
    Link(0.21, 0.04, 30),
    Link(0.2, 0.037, 30, bend=2.6),
    Link(0.2, 0.034, 12),
    Link(0.07, 0.032, 12, bend=2.25),
    Link(0.05, 0.032, 12),
)
LIMITS = np.array([link.bend or np.inf for link in LINKS])
FINGER_LENGTH = 0.06


@dataclass(frozen=True)
class Mount:
    """Where the robot stands and how it holds its tool.

    Attributes:
        start: the centre of the tool's starting positions.
        heading: the angle from +x to the tool's x axis at the start.
        posture: joint angles near the start, which choose among the arm's solutions.
        from_above: whether the gripper points down, rather than along the tool's x axis.
        grip: the point between the fingertips, in the tool's frame.
        opening: half the gap between the fingers.
    """

    base: Vector
    start: Vector
    heading: float
    posture: Vector
    from_above: bool
    grip: Vector
    opening: float


def add_robot(scene: Scene, mount: Mount, task: str) -> mujoco.MjsBody:
    """Add the arm before any other joint. Gives the tool's body, for the task to fill."""
    add_stand(scene, mount.base)
    # A servo of this stiffness per unit of damping closes the task's share of its error in a step.
    rate = -math.log(1 - CLOSED_PER_STEP[task]) * STEPS_PER_SECOND
    body, offset = scene.world, mount.base
    for index, link in enumerate(LINKS):
        body = body.add_body(pos=offset, gravcomp=1)
        offset = link.length * UP
        joint = body.add_joint(
            name=f"joint{index}",
            axis=(0, 1, 0) if link.bend else UP,
            range=(-link.bend, link.bend) if link.bend else (0, 0),
            damping=link.damping,
            armature=0.025 * link.damping,
        )
        servo = scene.spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=rate * link.damping)
        ends = ((0, 0, 0), offset)
        scene.rod(body, Part.ROBOT, SHELL, ends, link.radius, mass=3 * link.length)
        if link.bend:
            hub = ((0, -1.15 * link.radius, 0), (0, 1.15 * link.radius, 0))
            scene.rod(body, Part.DECOR, RUBBER, hub, 1.2 * link.radius, type=CYLINDER)
    return _add_gripper(scene, body, mount)


def _add_gripper(scene: Scene, wrist: mujoco.MjsBody, mount: Mount) -> mujoco.MjsBody:
    palm = LINKS[-1].length + LINKS[-1].radius
    width = max(mount.opening + 0.01, 0.03)
    scene.add(
        wrist, Part.DECOR, RUBBER, type=BOX, pos=(0, 0, palm - 0.01), size=(0.02, width, 0.012)
    )
    for y in (-mount.opening - 0.005, mount.opening + 0.005):
        finger = ((0, y, palm), (0, y, palm + FINGER_LENGTH))
        scene.rod(wrist, Part.DECOR, RUBBER, finger, 0.007)
    turned = quaternion((0, -np.pi if mount.from_above else -np.pi / 2, 0))
    grip = np.empty(3)
    mujoco.mju_rotVecQuat(grip, np.array(mount.grip, float), turned)
    tool = wrist.add_body(pos=(palm + FINGER_LENGTH) * UP - grip, quat=turned, name="tool")
    tool.add_site(name="tool", group=5)
    wrist.add_site(name="gripper", pos=(palm + FINGER_LENGTH) * UP, group=5)
    return tool


def tool_at_zero(tool: mujoco.MjsBody) -> tuple[np.ndarray, np.ndarray]:
    """The tool's position and rotation while the arm points straight up."""
    position, rotation, body = np.zeros(3), np.empty((3, 3)), tool
    mujoco.mju_quat2Mat(rotation.ravel(), tool.quat)
    while body.name != "world":
        position, body = position + body.pos, body.parent
    return position, rotation


class Robot:
    """The arm in a compiled model."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model, self._data = model, data
        self._tool, self._gripper = model.site("tool").id, model.site("gripper").id
        self._jacobian = np.zeros((6, model.nv))
        # These are views, which follow the simulation.
        self.angles = data.qpos[:JOINTS]
        self.position = data.site_xpos[self._tool]
        self.rotation = data.site_xmat[self._tool].reshape(3, 3)

    def locate(self) -> None:
        """Bring positions up to date: a physics step leaves them one step behind."""
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_flex(self._model, self._data)

    def tool(self) -> Tool:
        room = np.array([LIMITS + self.angles, LIMITS - self.angles])
        return Tool(self.position, self.rotation, self._jacobian_at(self._tool), room)

    def gripper_speed(self) -> float:
        return norm(self._jacobian_at(self._gripper)[:3] @ self._data.qvel[:JOINTS])

    def tool_velocity(self) -> np.ndarray:
        """(6,) linear, then angular."""
        return self._jacobian_at(self._tool) @ self._data.qvel[:JOINTS]

    def _jacobian_at(self, site: int) -> np.ndarray:
        mujoco.mj_jacSite(self._model, self._data, self._jacobian[:3], self._jacobian[3:], site)
        return self._jacobian[:, :JOINTS].copy()

    def place(self, mount: Mount, position: np.ndarray) -> None:
        """Put the tool at `position`, upright and on the mount's heading."""
        heading = np.array([math.cos(mount.heading), math.sin(mount.heading), 0])
        self.angles[:] = mount.posture
        for _ in range(100):
            self.locate()
            move = position - self.position
            turn = cross(self.rotation[:, 2], UP) + cross(self.rotation[:, 0], heading)
            if norm(move) + norm(turn) < 1e-3:
                break
            self.angles += capped(joint_motion(self.tool(), move, turn / 1.5), 0.4)
        self.command(np.zeros(JOINTS))

    def command(self, action: np.ndarray) -> None:
        target = self.angles + TARGET_OFFSET * action.clip(-1, 1)
        self._data.ctrl[:] = target.clip(-LIMITS, LIMITS)
        # A target that follows the measured angle would let any load drag the arm away.
        load = self._data.qfrc_constraint[:JOINTS] + self._data.qfrc_spring[:JOINTS]
        self._data.qfrc_applied[:JOINTS] = -load.clip(-HOLDING_TORQUE, HOLDING_TORQUE)
