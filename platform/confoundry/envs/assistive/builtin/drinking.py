"""Drinking: a cup with 64 drops of water."""

import math

import mujoco
import numpy as np

from confoundry.envs.assistive.builtin.env import Camera
from confoundry.envs.assistive.builtin.robot import Mount
from confoundry.envs.assistive.builtin.room import add_wheelchair
from confoundry.envs.assistive.builtin.scene import CYLINDER, HIDDEN, TOUCHES, Part, Scene
from confoundry.envs.assistive.builtin.serving import ServingEnv, Vessel
from confoundry.envs.assistive.geometry import ring
from confoundry.envs.assistive.specs import JOINTS

GLASS = (0.9, 0.95, 1.0, 0.4)
INSIDE_RADIUS, INSIDE_BOTTOM, INSIDE_TOP = 0.05, -0.01, 0.115
"""Water in this cylinder is still in the cup."""
TILT_WEIGHT = 0.1
FREEBOARD = 0.025
"""Water this far below the rim cannot reach it: the arm's fastest jolt lifts it by about 1 cm."""


def _layer(height: float, phase: float) -> np.ndarray:
    return np.vstack([ring(5, 0.0105, height, phase), ring(11, 0.0215, height, phase)])


class DrinkingEnv(ServingEnv):
    """Pays for each drop swallowed, and charges for spills and for a cup that is not pouring."""

    mount = Mount(
        base=(-0.72, -0.4, 0.66),
        start=(-0.15, -0.45, 1.02),
        heading=0.0,
        posture=(0, -0.3, 0, 2.0, 0, -0.2, 0),
        from_above=False,
        grip=(0.005, 0, 0.05),
        opening=0.036,
    )
    camera = Camera(target=(-0.15, -0.25, 1.05), distance=1.15, azimuth=150, elevation=-15)
    substeps = 10
    settling_steps = 5
    vessel = Vessel(floor_radius=0.028, rim_radius=0.042, height=0.127, sides=8, wall=0.012)
    layout = np.vstack([_layer(0.0055 + 0.0102 * level, 0.6 * level) for level in range(4)])
    colours = ((0.15, 0.45, 0.95, 1),)
    swallow_reward = 10.0
    spill_cost = 1.0

    def furnish(self, scene: Scene, tool: mujoco.MjsBody) -> None:
        add_wheelchair(scene)
        floor, rim, height = self.vessel[:3]
        outside = [(0, -0.003), (floor + 0.004, -0.003), (rim + 0.004, height)]
        scene.lathe(tool, GLASS, [*outside, (rim + 0.002, height), (floor + 0.002, 0), (0, 0)])
        scene.rod(tool, Part.TOOL, HIDDEN, ((0, 0, 0), (0, 0, height)), rim, type=CYLINDER)
        # Newton is half as fast on this pile. Capping CG's iterations would make the pile burst.
        scene.spec.option.solver = mujoco.mjtSolver.mjSOL_CG
        super().furnish(scene, tool)

    def integrate(self) -> None:
        """Water that cannot spill flows for one substep, and rides with the cup for the others."""
        robot, data = self.robot, self.data
        places = (self.particles - robot.position) @ robot.rotation
        if not (self.steps and self.served.all() and not self.touches and self._is_deep(places)):
            return super().integrate()
        flow = (self.velocities - self._cup_velocities()) @ robot.rotation
        weight, accelerations = data.qfrc_constraint[:JOINTS].copy(), data.qacc_warmstart.copy()
        drops = slice(-len(places), None)
        self.model.body_contype[drops] = self.model.body_conaffinity[drops] = 0
        data.qfrc_applied[:JOINTS] += weight
        mujoco.mj_step(self.model, data, self.substeps - 1)
        data.qfrc_applied[:JOINTS] -= weight
        self.model.body_contype[drops] = Part.PARTICLE
        self.model.body_conaffinity[drops] = TOUCHES[Part.PARTICLE]
        robot.locate()
        self.particles[:] = robot.position + places @ robot.rotation.T
        self.velocities[:] = self._cup_velocities() + flow @ robot.rotation.T
        data.qacc_warmstart[-places.size :] = accelerations[-places.size :]
        return mujoco.mj_step(self.model, data)

    def _is_deep(self, places: np.ndarray) -> bool:
        upward = self.robot.rotation[2]
        rim = self.vessel.height * upward[2] - self.vessel.rim_radius * math.hypot(*upward[:2])
        return (places @ upward).max() < rim - FREEBOARD and not self.free(places).any()

    def _cup_velocities(self) -> np.ndarray:
        """(N, 3) the velocity of each drop, were it fixed in the cup."""
        *linear, x, y, z = self.robot.tool_velocity()
        return linear + (self.particles - self.robot.position) @ [
            [0, z, -y],
            [-z, 0, x],
            [y, -x, 0],
        ]

    def gaps(self, points: np.ndarray) -> np.ndarray:
        beside = np.hypot(points[:, 0], points[:, 1]) - self.vessel.rim_radius
        beyond = points[:, 2] - points[:, 2].clip(0, self.vessel.height)
        return np.hypot(beside.clip(min=0), beyond)

    def free(self, points: np.ndarray) -> np.ndarray:
        beside = np.hypot(points[:, 0], points[:, 1]) > INSIDE_RADIUS
        return beside | (points[:, 2] < INSIDE_BOTTOM) | (points[:, 2] > INSIDE_TOP)

    def aim(self) -> tuple[np.ndarray, float]:
        axis = self.robot.rotation[:, 2]
        toward_patient = math.atan2(axis[1], axis[2])
        tilt_reward = -TILT_WEIGHT * abs(toward_patient - math.pi / 2)
        return self.robot.position + INSIDE_TOP * axis, tilt_reward
