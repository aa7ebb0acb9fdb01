"""The patient's body, built from the context. The limb that a task is about moves; the rest is
rigid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from confoundry.envs.assistive.anatomy import Segment, anatomy_of
from confoundry.envs.assistive.builtin.scene import (
    ELLIPSOID,
    SPHERE,
    Colour,
    Part,
    Scene,
    Vector,
    quaternion,
)
from confoundry.envs.assistive.context import Patient
from confoundry.envs.assistive.geometry import UP

SKIN: Colour = (0.8, 0.6, 0.46, 1)
SHIRT: Colour = (0.36, 0.55, 0.7, 1)
TROUSERS: Colour = (0.3, 0.32, 0.38, 1)
HAIR: Colour = (0.24, 0.17, 0.12, 1)
LIPS: Colour = (0.55, 0.2, 0.2, 1)
MOUTH_HEIGHT = 0.03
WEIGHT_CARRIED = 1 - 1 / 9.81
"""Muscles carry most of a limb's weight: it feels a gravity of 1 m/s^2, as in Assistive Gym."""
SIDES = {"right": -1, "left": 1}


class Hinge(NamedTuple):
    """A joint on the left side or the midline. Angles are in degrees."""

    axis: int
    lowest: float
    highest: float
    stiffness: float
    tremor: float


HINGES = {
    "pitch": Hinge(0, -50, 50, stiffness=4, tremor=20),
    "roll": Hinge(1, -34, 34, stiffness=4, tremor=20),
    "yaw": Hinge(2, -70, 70, stiffness=4, tremor=20),
    "abduction": Hinge(1, -198, -5, stiffness=20, tremor=10),
    "flexion": Hinge(0, -188, 61, stiffness=20, tremor=10),
    "twist": Hinge(2, -90, 90, stiffness=15, tremor=10),
    "elbow": Hinge(0, -128, 0, stiffness=10, tremor=10),
}
RELAXATION_TIME = 0.12
"""A joint's damping over its stiffness, in seconds."""
RESTING_ARM = {"abduction": -12.0, "elbow": -75.0}


@dataclass(frozen=True)
class Posture:
    """Angles are in degrees and default to 0; the right arm's are mirrored.

    Attributes:
        moving: "head", "left" or "right".
        angles: for each of those three, the angles by name in `HINGES`.
    """

    chest: Vector
    lying: bool
    moving: str
    angles: Mapping[str, Mapping[str, float]]


def seated_chest(patient: Patient, seat_height: float) -> Vector:
    """The centre of the chest of a patient who sits at that height."""
    body = anatomy_of(patient)
    return (
        0,
        0.03,
        seat_height + 0.75 * body.hips.radius + body.chest_to_waist + body.waist_to_hip,
    )


class Human:
    """Adds the body to a scene, with sites named `mouth`, `head`, `shoulder`, `elbow`, `wrist`.

    Attributes:
        tremor: a torque for each moving joint, which changes sign at every step.
        rest: the angle of each moving joint.
    """

    def __init__(
        self, scene: Scene, patient: Patient, posture: Posture, rng: np.random.Generator
    ) -> None:
        self._scene, self._patient, self._posture = scene, patient, posture
        self.anatomy = anatomy_of(patient)
        # Drawn whatever the impairment, so that a seed gives every patient the same episode.
        reach, strength = rng.uniform(0.5, 1), rng.uniform(0.25, 1)
        self._shakes = iter(rng.uniform(-1, 1, len(HINGES)) * (patient.impairment == "tremor"))
        self._reach = reach if patient.impairment == "limits" else 1.0
        self._strength = strength if patient.impairment == "weakness" else 1.0
        self.tremor: list[float] = []
        self.rest: list[float] = []
        lean = -np.pi / 2 if posture.lying else 0
        chest = scene.world.add_body(pos=posture.chest, quat=quaternion((lean, 0, 0)))
        self._add_trunk(chest)
        self._add_head(chest)
        for side in SIDES:
            self._add_arm(chest, side)
            self._add_leg(chest, side)

    def _limb(
        self, parent: mujoco.MjsBody, limb: str, position: Vector, hinges: tuple[str, ...]
    ) -> mujoco.MjsBody:
        """A body that is jointed if `limb` moves, and otherwise set at its angles."""
        body = parent.add_body(pos=position)
        turned = np.array([1.0, 0, 0, 0])
        for name in hinges:
            hinge = HINGES[name]
            axis = np.eye(3)[hinge.axis] * (-1 if limb == "right" and hinge.axis else 1)
            bounds = np.radians([hinge.lowest, hinge.highest]) * self._reach
            wanted = np.radians(self._posture.angles.get(limb, {}).get(name, 0))
            angle = min(max(wanted, bounds[0]), bounds[1])
            if limb != self._posture.moving:
                mujoco.mju_quatIntegrate(turned, axis, angle)
                continue
            body.gravcomp = WEIGHT_CARRIED
            body.add_joint(
                axis=axis,
                range=bounds,
                springref=angle,
                stiffness=hinge.stiffness * self._strength,
                damping=hinge.stiffness * RELAXATION_TIME,
                armature=0.01,
            )
            self.rest.append(angle)
            self.tremor.append(hinge.stiffness * np.radians(hinge.tremor) * next(self._shakes))
        body.quat = turned
        return body

    def _bone(self, body: mujoco.MjsBody, colour: Colour, size: Segment, share: float) -> None:
        ends = ((0, 0, 0), -size.length * UP)
        mass = share * self._patient.mass
        self._scene.rod(body, Part.PATIENT, colour, ends, size.radius, mass=mass)

    def _add_trunk(self, chest: mujoco.MjsBody) -> None:
        body = self.anatomy
        spread = body.shoulder_offset + body.shoulder.length / 2
        for colour, radius, half_width, height in [
            (SHIRT, body.shoulder.radius, spread, body.chest_to_shoulder - 0.03),
            (SHIRT, body.chest.radius, body.chest.length / 2 + 0.02, 0),
            (SHIRT, body.waist.radius, body.waist.length / 2 + 0.02, -body.chest_to_waist),
            (TROUSERS, body.hips.radius, body.hips.length / 2, self._hip_height() + 0.03),
        ]:
            ends = ((-half_width, 0, height), (half_width, 0, height))
            self._scene.rod(chest, Part.PATIENT, colour, ends, radius)
        # A tall, thin body would otherwise have gaps between those.
        spine = ((self._hip_height() + 0.12) * UP, (body.chest_to_shoulder - 0.06) * UP)
        self._scene.rod(chest, Part.PATIENT, SHIRT, spine, 0.85 * body.waist.radius)

    def _hip_height(self) -> float:
        return -self.anatomy.chest_to_waist - self.anatomy.waist_to_hip

    def _add_head(self, chest: mujoco.MjsBody) -> None:
        scene, body = self._scene, self.anatomy
        pivot = (body.chest_to_neck + body.neck_to_head) * UP
        scene.rod(
            chest, Part.PATIENT, SKIN, (body.chest_to_neck * UP, pivot), 0.85 * body.neck.radius
        )
        head = self._limb(chest, "head", pivot, ("pitch", "roll", "yaw"))
        lips = -body.mouth_depth
        head.add_site(name="head", group=5)
        head.add_site(name="mouth", pos=(0, lips, MOUTH_HEIGHT), group=5)
        mass = 0.07 * self._patient.mass
        for radius, y, z, share in [(0.083, 0.1, 0.1, 0.75), (0.064, 0.076, 0.04, 0.25)]:
            scene.add(
                head, Part.PATIENT, SKIN, size=[radius], pos=(0, lips + y, z), mass=share * mass
            )
        hair_length = 0.075 if self._patient.gender == "male" else 0.115
        for colour, centre, size in [
            (SKIN, (0, 0.085, 0.07), (0.074, 0.075, 0.095)),
            (HAIR, (0, 0.122, 0.197 - hair_length), (0.089, 0.088, hair_length)),
            (LIPS, (0, 0.018, MOUTH_HEIGHT), (0.022, 0.008, 0.01)),
            (SKIN, (0, 0.012, 0.068), (0.011, 0.014, 0.02)),
            (HAIR, (-0.03, 0.022, 0.1), (0.009, 0.006, 0.006)),
            (HAIR, (0.03, 0.022, 0.1), (0.009, 0.006, 0.006)),
        ]:
            position = np.add(centre, (0, lips, 0))
            scene.add(head, Part.DECOR, colour, type=ELLIPSOID, pos=position, size=size)

    def _add_arm(self, chest: mujoco.MjsBody, side: str) -> None:
        body = self.anatomy
        socket = (
            SIDES[side] * (body.shoulder_offset + body.shoulder.radius),
            0,
            body.chest_to_shoulder - 0.02,
        )
        upper = self._limb(chest, side, socket, ("abduction", "flexion", "twist"))
        self._bone(upper, SKIN, body.upper_arm, 0.033)
        lower = self._limb(upper, side, -body.upper_arm.length * UP, ("elbow",))
        self._bone(lower, SKIN, body.forearm, 0.019)
        wrist = -(body.forearm.length + body.forearm.radius) * UP
        self._scene.add(
            lower,
            Part.PATIENT,
            SKIN,
            type=SPHERE,
            size=[body.hand.radius],
            pos=wrist - 0.5 * body.hand.radius * UP,
            mass=0.0065 * self._patient.mass,
        )
        if side == self._posture.moving:
            upper.add_site(name="shoulder", group=5)
            lower.add_site(name="elbow", group=5)
            lower.add_site(name="wrist", pos=wrist, group=5)

    def _add_leg(self, chest: mujoco.MjsBody, side: str) -> None:
        body = self.anatomy
        hip, knee = 0.0, 0.0
        if not self._posture.lying:
            # Long shins reach forward, to keep the feet above the floor.
            drop = self._posture.chest[2] + self._hip_height() - 2.4 * body.foot.radius
            hip, knee = -np.pi / 2, min(np.radians(80), np.arcsin(min(drop / body.shin.length, 1)))
        socket = (SIDES[side] * (body.thigh.radius + 0.01), 0, self._hip_height())
        thigh = chest.add_body(pos=socket, quat=quaternion((hip, 0, 0)))
        self._bone(thigh, TROUSERS, body.thigh, 0.105)
        shin = thigh.add_body(pos=-body.thigh.length * UP, quat=quaternion((knee, 0, 0)))
        self._bone(shin, TROUSERS, body.shin, 0.0475)
        heel = -(body.shin.length + 0.02) * UP
        toe = heel - (0, 0.7 * body.foot.length, 0)
        self._scene.rod(shin, Part.DECOR, HAIR, (heel, toe), 0.9 * body.foot.radius)
