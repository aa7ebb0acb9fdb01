"""What feeding and drinking share: particles in a vessel, on their way to a mouth."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import mujoco
import numpy as np

from confoundry.envs.assistive.builtin.env import MujocoEnv, Outcome
from confoundry.envs.assistive.builtin.human import RESTING_ARM, Posture, seated_chest
from confoundry.envs.assistive.builtin.room import SEAT_HEIGHT
from confoundry.envs.assistive.builtin.scene import BOX, HIDDEN, Colour, Part, Scene, quaternion
from confoundry.envs.assistive.experts import FaceView

PARTICLE_RADIUS = 0.005
PARTICLE_MASS = 0.001
MOUTH_RADIUS = 0.03
SPILL_DISTANCE = 0.1
SUCCESS_SHARE = 0.75


class Vessel(NamedTuple):
    """The inside of a truncated cone that stands on the tool's origin."""

    floor_radius: float
    rim_radius: float
    height: float
    sides: int
    wall: float
    """The thickness that particles meet. It exceeds what is drawn, so that none passes through."""

    def add_to(self, scene: Scene, tool: mujoco.MjsBody) -> None:
        flare = self.rim_radius - self.floor_radius
        slope, half = np.arctan2(flare, self.height), self.wall / 2
        floor = (self.floor_radius + half, self.floor_radius + half, half)
        scene.add(tool, Part.VESSEL, HIDDEN, type=BOX, pos=(0, 0, -half), size=floor)
        out = self.floor_radius + flare / 2 + half * np.cos(slope)
        up = self.height / 2 - half * np.sin(slope)
        width = self.rim_radius * np.tan(np.pi / self.sides)
        for angle in np.arange(self.sides) * 2 * np.pi / self.sides:
            scene.add(
                tool,
                Part.VESSEL,
                HIDDEN,
                type=BOX,
                pos=(out * np.cos(angle), out * np.sin(angle), up),
                quat=quaternion((angle, slope, 0), "zyx"),
                size=(half, width, np.hypot(flare, self.height) / 2),
            )


class ServingEnv(MujocoEnv):
    """The particles slide without friction, a cheap stand-in for rolling."""

    vessel: ClassVar[Vessel]
    layout: ClassVar[np.ndarray]
    """(N, 3) the particles' starting places in the tool's frame."""
    colours: ClassVar[tuple[Colour, ...]]
    swallow_reward: ClassVar[float]
    spill_cost: ClassVar[float]

    @abstractmethod
    def gaps(self, points: np.ndarray) -> np.ndarray:
        """The distance to the tool's surface from (N, 3) points in its frame."""

    @abstractmethod
    def free(self, points: np.ndarray) -> np.ndarray | bool:
        """Which of those points may be swallowed."""

    @abstractmethod
    def aim(self) -> tuple[np.ndarray, float]:
        """The point that should reach the mouth, and the reward for the tool's attitude."""

    def posture(self) -> Posture:
        head = dict(zip(("pitch", "roll", "yaw"), self.np_random.uniform(-30, 30, 3), strict=True))
        angles = {"head": head, "left": RESTING_ARM, "right": RESTING_ARM}
        return Posture(seated_chest(self.patient, SEAT_HEIGHT), False, "head", angles)

    def furnish(self, scene: Scene, tool: mujoco.MjsBody) -> None:
        self.vessel.add_to(scene, tool)
        for index in range(len(self.layout)):
            body = scene.world.add_body()
            for axis in np.eye(3):
                body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
            colour = self.colours[index % len(self.colours)]
            scene.add(
                body,
                Part.PARTICLE,
                colour,
                size=[PARTICLE_RADIUS],
                mass=PARTICLE_MASS,
                condim=1,
                priority=1,
            )

    def prepare(self) -> None:
        count = len(self.layout)
        # The particles were added last, and their coordinates are their world positions.
        self.particles = self.data.qpos[-3 * count :].reshape(count, 3)
        self.velocities = self.data.qvel[-3 * count :].reshape(count, 3)
        self._first_geom = self.model.body_geomadr[-count]
        jitter = self.np_random.uniform(-1e-4, 1e-4, (count, 3))
        self.particles[:] = self.robot.position + (self.layout + jitter) @ self.robot.rotation.T
        self.served = np.ones(count, bool)
        self._has_hit: set[int] = set()
        self.swallowed = 0
        self.mouth, _ = self.site("mouth")
        self._head = self.site("head")

    def judge(self) -> Outcome:
        weights = self.patient.preferences
        point, reward = self.aim()
        if self.served.any():
            reward += self._account_for_particles()
        hits = {t.other for t in self.touches if t.on_patient and t.part == Part.PARTICLE}
        reward -= weights.food_hit * len(hits - self._has_hit)
        self._has_hit |= hits
        return Outcome(
            reward=reward,
            distance=float(np.linalg.norm(self.mouth - point)),
            success=self.swallowed >= SUCCESS_SHARE * len(self.layout),
            nontarget_force=self.force_on_patient(Part.ROBOT | Part.TOOL),
            tool_force=self.force_on_patient(Part.TOOL),
        )

    def _account_for_particles(self) -> float:
        local = (self.particles - self.robot.position) @ self.robot.rotation
        at_mouth = np.square(self.particles - self.mouth).sum(axis=1) < MOUTH_RADIUS**2
        eaten = self.served & at_mouth & self.free(local)
        gone = eaten | (self.served & (self.gaps(local) > SPILL_DISTANCE + PARTICLE_RADIUS))
        if not gone.any():
            return 0.0
        self.served &= ~gone
        indices = np.flatnonzero(eaten)
        spilled = int(gone.sum()) - len(indices)
        self.swallowed += len(indices)
        self.spilled += spilled
        speed = np.linalg.norm(self.velocities[eaten], axis=1).sum()
        # Swallowed particles leave the scene through the floor, each at a place of its own.
        self.particles[eaten] = np.outer(indices, (0.1, 0, 0)) + np.array([0, 0, -1])
        self.velocities[eaten] = 0
        self._has_hit |= set(self._first_geom + indices)
        return (
            self.swallow_reward * len(indices)
            - self.spill_cost * spilled
            - self.patient.preferences.food_velocity * speed
        )

    def observe(self) -> np.ndarray:
        return np.concatenate(
            [
                self.pose(self.robot.position, self.robot.rotation),
                self.robot.position - self.mouth,
                self.joint_angles(),
                self.pose(*self._head),
                [self.force_on_patient(Part.TOOL)],
            ]
        )

    def view(self) -> FaceView:
        rim = (self.vessel.rim_radius, self.vessel.height)
        facing = -self._head[1][:, 1]
        return FaceView(self.robot.tool(), self.mouth, facing, rim, not self.served.any())
