"""Bed bathing: a pad, and marks all round the patient's right arm."""

import mujoco
import numpy as np

from confoundry.envs.assistive.anatomy import Segment, anatomy_of
from confoundry.envs.assistive.builtin.env import Camera, Outcome
from confoundry.envs.assistive.builtin.human import Posture
from confoundry.envs.assistive.builtin.limb import LimbEnv
from confoundry.envs.assistive.builtin.robot import Mount
from confoundry.envs.assistive.builtin.room import MATTRESS_HEIGHT, STEEL, add_bed
from confoundry.envs.assistive.builtin.scene import BOX, SPHERE, Part, Scene
from confoundry.envs.assistive.experts import ArmView
from confoundry.envs.assistive.geometry import ring

MARK_SPACING = 0.03
WIPE_RADIUS = 0.025
WIPE_REWARD = 5.0
SUCCESS_SHARE = 0.3
SPONGE = (0.98, 0.85, 0.3, 1)
MARK = (0.0, 0.75, 0.8, 1)


def marks_on(segment: Segment) -> np.ndarray:
    """(N, 3) rings of points on a capsule that hangs from the origin."""
    rings = int(segment.length / MARK_SPACING)
    count = int(2 * np.pi * segment.radius / MARK_SPACING)
    depths = np.linspace(0, -segment.length, rings + 2)[1:-1]
    return np.vstack([ring(count, segment.radius, depth) for depth in depths])


class BathingEnv(LimbEnv):
    """Pays for each mark on the right arm that the pad wipes."""

    mount = Mount(
        base=(-1.0, 0.25, 0.9),
        start=(-0.6, 0.2, 1.0),
        heading=np.pi / 2,
        posture=(0, -0.1, 0, 1.8, 0, 1.4, 1.5),
        from_above=True,
        grip=(0, 0, 0.035),
        opening=0.02,
    )
    camera = Camera(target=(-0.45, 0.2, 0.92), distance=1.4, azimuth=115, elevation=-38)
    substeps = 10

    def posture(self) -> Posture:
        body = anatomy_of(self.patient)
        depth = 0.8 * body.chest.radius
        # The arm slopes down from the shoulder until the hand almost meets the mattress.
        reach = body.upper_arm.length + body.forearm.length + body.forearm.radius + body.hand.radius
        slope = np.degrees(np.arcsin((depth - body.hand.radius) / reach))
        abduction, twist, elbow = self.np_random.uniform(-6, 6, 3)
        right = {"abduction": abduction - 30, "flexion": slope, "twist": twist, "elbow": elbow - 6}
        angles = {"right": right, "left": {"abduction": -10, "flexion": slope}}
        return Posture((-0.15, 0.2, MATTRESS_HEIGHT + depth), True, "right", angles)

    def furnish(self, scene: Scene, tool: mujoco.MjsBody) -> None:
        add_bed(scene)
        scene.add(tool, Part.TOOL, STEEL, type=BOX, pos=(0, 0, 0.04), size=(0.02, 0.02, 0.025))
        scene.add(tool, Part.TOOL, STEEL, type=BOX, pos=(0, 0, 0.013), size=(0.025, 0.05, 0.005))
        # A sponge gives way, so its force builds over millimetres.
        scene.add(
            tool,
            Part.PAD,
            SPONGE,
            type=BOX,
            pos=(0, 0, 0.004),
            size=(0.02, 0.045, 0.004),
            solref=(0.04, 1),
            solimp=(0.3, 0.95, 0.005, 0.5, 2),
            priority=1,
        )

    def prepare(self) -> None:
        super().prepare()
        body = self.human.anatomy
        self._bones = [
            (marks_on(body.upper_arm), *self.site("shoulder")),
            (marks_on(body.forearm), *self.site("elbow")),
        ]
        self.dirty = np.ones(len(self.marks()), bool)
        self.wanted = self.dirty.copy()
        parts = self.model.geom_contype
        self._pairs = [
            (tool, skin)
            for tool in np.flatnonzero(parts & (Part.TOOL | Part.PAD)).tolist()
            for skin in np.flatnonzero(parts == Part.PATIENT).tolist()
        ]

    def marks(self) -> np.ndarray:
        return np.vstack([origin + local @ rotation.T for local, origin, rotation in self._bones])

    def judge(self) -> Outcome:
        wiped = 0
        wiping = [t.position for t in self.touches if t.on_patient and t.part == Part.PAD]
        if wiping:
            squared = np.square(self.marks()[:, None] - wiping).sum(axis=2).min(axis=1)
            reached = self.dirty & (squared < WIPE_RADIUS**2)
            wiped = int((reached & self.wanted).sum() - (reached & ~self.wanted).sum())
            self.dirty &= ~reached
        return Outcome(
            reward=WIPE_REWARD * wiped,
            distance=self._gap() if self.options.reward == "dense" else 0.0,
            success=(self.wanted & ~self.dirty).sum() >= SUCCESS_SHARE * self.wanted.sum(),
            nontarget_force=self.force_on_patient(Part.ROBOT | Part.TOOL),
            tool_force=self.force_on_patient(Part.PAD),
        )

    def _gap(self) -> float:
        gap = 5.0
        for tool, skin in self._pairs:
            gap = mujoco.mj_geomDistance(self.model, self.data, tool, skin, max(gap, 0), None)
        return gap

    def sensed_force(self) -> float:
        return sum(touch.force for touch in self.touches if touch.part & (Part.TOOL | Part.PAD))

    def view(self) -> ArmView:
        force = self.force_on_patient(Part.TOOL | Part.PAD)
        return ArmView(self.robot.tool(), self.shoulder, self.elbow, self.wrist, force)

    def annotate(self, scene: mujoco.MjvScene) -> None:
        for mark in self.marks()[self.dirty & self.wanted]:
            size, upright = np.full(3, 0.005), np.eye(3).ravel()
            colour = np.array(MARK, np.float32)
            mujoco.mjv_initGeom(scene.geoms[scene.ngeom], SPHERE, size, mark, upright, colour)
            scene.ngeom += 1
