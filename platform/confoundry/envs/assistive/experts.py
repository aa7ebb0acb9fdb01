"""Scripted experts. They have no memory, so any state has an expert action.

Distances are in metres, angles in radians, and speeds per step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from confoundry.envs.assistive.anatomy import anatomy_of
from confoundry.envs.assistive.context import Patient, Preferences
from confoundry.envs.assistive.geometry import UP, across, capped, cross, norm, ramp, unit
from confoundry.envs.assistive.servo import Tool, action_for, joint_motion

USUAL = Preferences()
ELBOW_MARGIN = 0.055
OPENING_DROP = 0.09
"""From the gripper down to the centre of the opening of a sleeve that hangs still."""


@dataclass(frozen=True)
class FaceView:
    """`facing` points out of the mouth; `rim` is the vessel's (radius, height above its origin)."""

    tool: Tool
    mouth: np.ndarray
    facing: np.ndarray
    rim: tuple[float, float]
    empty: bool


@dataclass(frozen=True)
class ArmView:
    """`force` is the tool's on the patient."""

    tool: Tool
    shoulder: np.ndarray
    elbow: np.ndarray
    wrist: np.ndarray
    force: float = 0.0


View = FaceView | ArmView


def _care(weight: float, usual: float) -> float:
    """A factor below 1 for a patient who minds something more than is usual."""
    return min(max(math.sqrt(usual / max(weight, 1e-9)), 0.6), 1.4)


def _pace(patient: Patient) -> float:
    steady = 0.8 if patient.impairment == "tremor" else 1.0
    return steady * _care(patient.preferences.velocity, USUAL.velocity)


def _approach(
    point: np.ndarray, goal: np.ndarray, facing: np.ndarray, width: float = 1.0
) -> np.ndarray:
    """The way to `goal` down a funnel that opens along `facing`, which keeps clear of the face."""
    off_line = norm(across(goal - point, facing))
    return goal + width * min(off_line, 0.1) * facing - point


def feed(view: FaceView, patient: Patient, side: int = 0) -> np.ndarray:
    """Keep the spoon level, and slow down for the last stretch as the patient prefers.

    With a `side`, come from 45 degrees to the patient's left (1) or right (-1).
    """
    tool = view.tool
    if view.empty:
        return np.zeros(len(tool.room[0]))
    facing = unit(across(view.facing, UP))
    goal = view.mouth + 0.008 * facing - 0.006 * UP
    arrival = 0.005 * _care(patient.preferences.food_velocity, USUAL.food_velocity)
    speed = _pace(patient) * (arrival + 0.012 * ramp(norm(goal - tool.position), 0.03, 0.15))
    aside = abs(side) * ramp(norm(goal - tool.position), 0.04, 0.11)
    if aside:
        facing = unit(facing + aside * (unit(np.array([side, -1.0, 0])) - facing))
    move = capped(0.5 * _approach(tool.position, goal, facing, 1 + aside), speed)
    level = 0.3 * cross(tool.axis, UP)
    return action_for("feeding", joint_motion(tool, move, level, spin=0.2))


def give_drink(view: FaceView, patient: Patient) -> np.ndarray:
    """Bring the cup's lip to the mouth half tilted, then tip the cup about its lip."""
    tool = view.tool
    if view.empty:
        return np.zeros(len(tool.room[0]))
    inward = -unit(across(view.facing, UP))
    tilt = math.atan2(tool.axis @ inward, tool.axis[2])
    radius, height = view.rim
    to_lip = height * tool.axis + radius * (math.cos(tilt) * inward - math.sin(tilt) * UP)
    lip, goal = tool.position + to_lip, view.mouth - 0.004 * inward + 0.002 * UP
    arrived = 1 - ramp(norm(goal - lip), 0.015, 0.035)
    pouring = 0.012 * _care(patient.preferences.food_velocity, USUAL.food_velocity)
    rate = pouring if tilt > 1.1 else 0.022
    tilt += min(max(0.9 + 0.85 * arrived - tilt, -rate), rate)
    turn = capped(cross(tool.axis, math.cos(tilt) * UP + math.sin(tilt) * inward), 0.03)
    move = capped(0.4 * _approach(lip, goal, -inward), 0.01 * _pace(patient))
    return action_for("drinking", joint_motion(tool, move - cross(turn, to_lip), turn, spin=0.2))


def _nearest_on_arm(view: ArmView, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The nearest point of the arm's axis, the direction to the hand, and metres past the elbow."""
    upper, lower = unit(view.elbow - view.shoulder), unit(view.wrist - view.elbow)
    from_elbow = point - view.elbow
    bone = lower if from_elbow @ (upper + lower) > 0 else upper
    past_elbow = float(from_elbow @ bone)
    blend = ramp(past_elbow, -0.04, 0.04)
    return view.elbow + past_elbow * bone, unit(upper + blend * (lower - upper)), past_elbow


def bathe(view: ArmView, patient: Patient, site: int = 0) -> np.ndarray:
    """Wipe down one side of the arm's top and up the other; the pad's lean tells which way.

    With a `site`, keep to the forearm (1) or the upper arm (-1).
    """
    tool, body = view.tool, anatomy_of(patient)
    centre, along, past_elbow = _nearest_on_arm(view, tool.position)
    radius = body.forearm.radius if past_elbow > 0.02 else body.upper_arm.radius
    top = unit(across(UP, along))
    side = cross(along, top)
    lean = math.atan2(tool.axis @ side, tool.axis @ top)
    # The two strokes lie as far apart as the pad wipes, which is a wider angle on a thin arm.
    widest = min(0.026 / radius, 0.8)
    heading = math.copysign(1, lean)
    if past_elbow > (-ELBOW_MARGIN if site == -1 else body.forearm.length - 0.04):
        heading = -1
    elif past_elbow < (
        ELBOW_MARGIN if site == 1 else 0.11 * patient.radius - body.upper_arm.length
    ):
        heading = 1
    lean += min(max(heading * widest - lean, -0.12), 0.12)
    normal = math.cos(lean) * top + math.sin(lean) * side

    offset = tool.position - centre
    gap = float(offset @ normal) - radius
    # Wiping with the pad's lower half keeps its edge off the mattress and the ribs.
    uphill = -0.025 * lean / widest * cross(along, normal)
    off_line = across(across(offset, normal), along) - uphill
    # Over the sore part the pad counts as off its line, and so stays in the air.
    off_line -= site * max(0.02 - site * past_elbow, 0) * 2 * along
    landed = 1 - ramp(max(gap, norm(off_line)), 0.015, 0.04)
    pressure = 4 * _care(patient.preferences.high_force, USUAL.high_force)
    press = 0.003 * (1 - min(view.force / pressure, 2)) + 0.5 * max(gap - norm(off_line), 0)
    stroke = landed * 0.011 * _pace(patient) * min(max(2 * lean / widest, -1), 1)
    move = capped(stroke * along - 0.6 * off_line - press * normal, 0.02)
    # The pad's long side lies across the arm, whichever way round is nearer.
    long_side = tool.rotation[:, 1]
    square = -0.2 * (long_side @ along) * math.copysign(1, cross(normal, long_side) @ along)
    turn = cross(tool.axis, normal) + square * normal
    return action_for("bathing", joint_motion(tool, move, turn, spin=0.3))


def dress(view: ArmView, patient: Patient) -> np.ndarray:
    """Line the opening up with the hand, then draw it along the arm and round the elbow."""
    tool, body = view.tool, anatomy_of(patient)
    # Steering by where the opening really is would set the sleeve swinging.
    opening = tool.position - OPENING_DROP * tool.axis
    centre, along, past_elbow = _nearest_on_arm(view, opening)
    off_line = across(opening - centre, along)
    fingertips = norm(view.wrist - view.elbow) + 2 * body.hand.radius
    threaded = 1 - ramp(past_elbow, fingertips - 0.08, fingertips - 0.04)
    aligned = 1 - ramp(norm(off_line), 0.015, 0.04)
    clear = ramp(past_elbow, fingertips + 0.04, fingertips + 0.08)
    unfinished = ramp(past_elbow, -0.65 * body.upper_arm.length, -0.5 * body.upper_arm.length)
    pull = 0.01 * _pace(patient) * max(threaded, aligned, clear) * unfinished
    move = capped(-0.25 * off_line, 0.012) - pull * along
    # Over the plane of the bent arm, the gripper rounds the elbow by turning about its own axis.
    over = unit(cross(view.wrist - view.elbow, view.shoulder - view.elbow))
    over *= math.copysign(1, over[2])
    lean = 1 - ramp(past_elbow, 0.05, fingertips - 0.08)
    axis = unit(across(UP + lean * (over - UP), along))
    turn = capped(0.4 * (cross(tool.axis, axis) + cross(tool.rotation[:, 0], -along)), 0.08)
    move -= cross(turn, opening - tool.position)
    return action_for("dressing", joint_motion(tool, move, turn))


EXPERTS: dict[str, Callable[[Any, Patient], np.ndarray]] = {
    "feeding": feed,
    "drinking": give_drink,
    "bathing": bathe,
    "dressing": dress,
    "feeding-side": lambda view, patient: feed(view, patient, patient.need),
    "bathing-site": lambda view, patient: bathe(view, patient, patient.need),
}
