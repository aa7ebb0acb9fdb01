"""Feeding: a spoon with 8 pieces of food."""

import mujoco
import numpy as np

from confoundry.envs.assistive.builtin.env import Camera
from confoundry.envs.assistive.builtin.robot import Mount
from confoundry.envs.assistive.builtin.room import STEEL, add_table, add_wheelchair
from confoundry.envs.assistive.builtin.scene import HIDDEN, Part, Scene
from confoundry.envs.assistive.builtin.serving import ServingEnv, Vessel
from confoundry.envs.assistive.geometry import ring

SPOON_LENGTH = 0.15
"""From the centre of the bowl to the end of the handle."""


class FeedingEnv(ServingEnv):
    """Pays for each piece eaten, and charges for each one spilled."""

    mount = Mount(
        base=(-0.62, -0.72, 0.72),
        start=(-0.15, -0.6, 1.12),
        heading=0.7,
        posture=(0, -0.6, 0, 2.1, 1.5, 0.7, -1.5),
        from_above=False,
        grip=(-0.11, 0, 0.014),
        opening=0.004,
    )
    camera = Camera(target=(-0.2, -0.36, 1.0), distance=1.4, azimuth=145, elevation=-18)
    substeps = 10
    vessel = Vessel(floor_radius=0.015, rim_radius=0.023, height=0.012, sides=6, wall=0.008)
    layout = np.vstack([ring(7, 0.012, 0.0055), [(0, 0, 0.0055)]])
    colours = ((0.35, 0.65, 0.2, 1), (0.95, 0.55, 0.1, 1), (0.97, 0.82, 0.2, 1))
    swallow_reward = 20.0
    spill_cost = 5.0

    def furnish(self, scene: Scene, tool: mujoco.MjsBody) -> None:
        add_wheelchair(scene)
        add_table(scene)
        bowl = [(0, -0.002), (0.016, -0.002), (0.022, 0.004), (0.025, 0.012)]
        scene.lathe(tool, STEEL, [*bowl, (0.024, 0.012), (0.017, 0), (0, 0)])
        handle = ((-0.026, 0, 0.011), (-SPOON_LENGTH, 0, 0.015))
        scene.rod(tool, Part.TOOL, STEEL, handle, 0.004)
        for y in (-0.011, 0, 0.011):
            half = 0.013 if y == 0 else 0.006
            scene.rod(tool, Part.TOOL, HIDDEN, ((-half, y, 0.006), (half, y, 0.006)), 0.01)
        super().furnish(scene, tool)

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """The spoon counts as its bowl, swept along its handle."""
        offsets = points.copy()
        offsets[:, 0] -= points[:, 0].clip(self.vessel.rim_radius - SPOON_LENGTH, 0)
        return np.sqrt(np.square(offsets).sum(axis=1)) - self.vessel.floor_radius

    def free(self, points: np.ndarray) -> bool:
        return True

    def aim(self) -> tuple[np.ndarray, float]:
        return self.robot.position, 0.0
