"""One of Assistive Gym's tasks as a Gymnasium environment."""

import numpy as np
import pybullet

from confoundry.envs.assistive.episode import FRAME_HEIGHT, FRAME_WIDTH, AssistiveEnv
from confoundry.envs.assistive.experts import FaceView
from confoundry.envs.assistive.locate_upstream import find_copy
from confoundry.envs.assistive.servo import Tool
from confoundry.envs.assistive.specs import Assistive
from confoundry.envs.assistive.upstream.compat import open_task, reset_task
from confoundry.errors import ConfoundryError

TOOL_AXES = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
"""The axes of `Tool.rotation`, as columns in the frame of the spoon or the cup, where y is up."""
CUP_RIM = (0.045, 0.127)


def _matrix(quaternion: np.ndarray) -> np.ndarray:
    return np.reshape(pybullet.getMatrixFromQuaternion(quaternion), (3, 3))


class UpstreamEnv(AssistiveEnv):
    """`task` is Assistive Gym's own environment."""

    def __init__(self, options: Assistive, render_mode: str | None = None) -> None:
        super().__init__(options, render_mode)
        package = find_copy(options.path, options.task)
        robot, dense = options.robot or "jaco", options.reward == "dense"
        self.task = open_task(package, options.task, robot, dense)

    def begin(self) -> np.ndarray:
        return reset_task(self.task, self.patient, int(self.np_random.integers(2**32)))

    def advance(self, action: np.ndarray) -> tuple[np.ndarray, float, bool]:
        state, reward, _, info = self.task.step(action)
        self.peak_force = max(self.peak_force, info["total_force_on_human"])
        if self.options.task != "bathing":
            total = getattr(self.task, "total_food_count", None) or self.task.total_water_count
            self.spilled = total - len(self._left()) - self.task.task_success
        return state, reward, info["task_success"]

    def view(self) -> FaceView:
        task, human = self.task, self.task.human
        if not self.options.has_expert:
            raise ConfoundryError(
                f"Assistive Gym's {self.options.task} task has no scripted expert. Train one with "
                "`reward: dense`, and record it with `demos: {policy: FOLDER}`."
            )
        facing = -_matrix(human.get_pos_orient(human.head)[1])[:, 1]
        return FaceView(self._tool(), task.target_pos, facing, CUP_RIM, empty=not self._left())

    def _left(self) -> list:
        return self.task.foods if self.options.task == "feeding" else self.task.waters

    def _tool(self) -> Tool:
        robot, gripper = self.task.robot, self.task.robot.right_end_effector
        position, orientation = self.task.tool.get_base_pos_orient()
        movable, angles, _, _ = robot.get_motor_joint_states()
        still = [0.0] * len(angles)
        jacobians = pybullet.calculateJacobian(
            robot.body, gripper, (0, 0, 0), angles, still, still, physicsClientId=self.task.id
        )
        columns = [movable.index(joint) for joint in robot.controllable_joint_indices]
        # pybullet gives them in the frame of the robot's base.
        base = _matrix(robot.get_base_pos_orient()[1])
        linear, angular = base @ np.array(jacobians)[:, :, columns]
        linear += np.cross(angular, position - robot.get_pos_orient(gripper)[0], axis=0)
        own = np.take(angles, columns)
        room = [
            own - robot.controllable_joint_lower_limits,
            robot.controllable_joint_upper_limits - own,
        ]
        rotation = _matrix(orientation) @ TOOL_AXES
        return Tool(position, rotation, np.vstack([linear, angular]), np.array(room))

    def draw(self) -> np.ndarray:
        eye = (-1.1, -0.8, 1.7) if self.options.task == "bathing" else (0.5, -0.75, 1.5)
        self.task.setup_camera(eye, camera_width=FRAME_WIDTH, camera_height=FRAME_HEIGHT)
        return self.task.get_camera_image_depth()[0][..., :3].astype(np.uint8)

    def close(self) -> None:
        # A second disconnect could end another environment that has since been given this id.
        if self.task.id is not None:
            self.task.disconnect()
            self.task.id = None
