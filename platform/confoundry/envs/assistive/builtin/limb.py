"""What bathing and dressing share: a task on one of the patient's arms."""

from abc import abstractmethod

import numpy as np

from confoundry.envs.assistive.builtin.env import MujocoEnv


class LimbEnv(MujocoEnv):
    """A task on the patient's arm, whose joints are observed."""

    @abstractmethod
    def sensed_force(self) -> float:
        """The last entry of the observation."""

    def prepare(self) -> None:
        self.shoulder, self.elbow, self.wrist = (
            self.site(name)[0] for name in ("shoulder", "elbow", "wrist")
        )

    def observe(self) -> np.ndarray:
        return np.concatenate(
            [
                self.pose(self.robot.position, self.robot.rotation),
                self.joint_angles(),
                *map(self.in_base_frame, (self.shoulder, self.elbow, self.wrist)),
                [self.sensed_force()],
            ]
        )
