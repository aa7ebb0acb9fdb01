"""From a wanted motion of the tool to an action, by damped least squares."""

from dataclasses import dataclass

import numpy as np

TARGET_OFFSET = 0.25
"""An action of 1 sets a joint's target this many radians from its measured angle."""
CLOSED_PER_STEP = {"feeding": 0.12, "drinking": 0.095, "bathing": 0.23, "dressing": 0.33}
"""The share of that offset which a free joint covers in a step, from Assistive Gym's gains."""
TURN_WEIGHT = 0.3
"""An error of a radian counts as much as this many metres."""
DAMPING = 0.02
LIMIT_MARGIN = 0.02


@dataclass(frozen=True)
class Tool:
    """The tool, in world coordinates.

    Attributes:
        rotation: its z column points out of the spoon or the cup, out of the back of the pad, or
            from the sleeve to the gripper. Its x column lies along the handle.
        jacobian: (6, 7), the linear and then the angular velocity for each joint.
        room: (2, 7), how far each joint may still turn down and up.
    """

    position: np.ndarray
    rotation: np.ndarray
    jacobian: np.ndarray
    room: np.ndarray

    @property
    def axis(self) -> np.ndarray:
        return self.rotation[:, 2]


def joint_motion(tool: Tool, move: np.ndarray, turn: np.ndarray, spin: float = 1.0) -> np.ndarray:
    """The joint angles to add, to shift the tool by `move` and rotate it by `turn`.

    `spin` weighs the rotation about the tool's own axis: near 0 leaves it free.
    """
    weights = TURN_WEIGHT * (np.eye(3) - (1 - spin) * np.outer(tool.axis, tool.axis))
    jacobian = np.vstack([tool.jacobian[:3], weights @ tool.jacobian[3:]])
    wanted = np.concatenate([move, weights @ turn])
    while True:
        motion = jacobian.T @ np.linalg.solve(
            jacobian @ jacobian.T + DAMPING**2 * np.eye(6), wanted
        )
        blocked = (np.where(motion < 0, *tool.room) < LIMIT_MARGIN) & (motion != 0)
        if not blocked.any():
            return motion
        jacobian[:, blocked] = 0


def action_for(task: str, motion: np.ndarray) -> np.ndarray:
    """All joints slow down together when one cannot keep up, so that the tool keeps its path."""
    action = motion / (TARGET_OFFSET * CLOSED_PER_STEP[task])
    return action / max(np.abs(action).max(), 1.0)
