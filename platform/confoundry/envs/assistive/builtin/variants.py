"""Our own variants, in which the patient's `need` decides between two strategies."""

import math

import numpy as np

from confoundry.envs.assistive.builtin.bathing import BathingEnv
from confoundry.envs.assistive.builtin.env import Outcome
from confoundry.envs.assistive.builtin.feeding import FeedingEnv
from confoundry.envs.assistive.geometry import norm

NEAR_THE_FACE = 0.12
SPARED_SHARE = 0.8
SEEN_FROM = math.radians(15)


class FeedingSideEnv(FeedingEnv):
    """The patient sees on one side only, and opens the mouth to a spoon that comes from there."""

    def prepare(self) -> None:
        super().prepare()
        self._mouth_open = False

    def judge(self) -> Outcome:
        offset = self.robot.position - self.mouth
        if norm(offset) > NEAR_THE_FACE:
            to_the_left = math.atan2(offset[0], -offset[1])
            self._mouth_open = self.patient.need * to_the_left > SEEN_FROM
        return super().judge()

    def free(self, points: np.ndarray) -> bool:
        return self._mouth_open


class BathingSiteEnv(BathingEnv):
    """One part of the arm needs washing, and the other is sore."""

    def prepare(self) -> None:
        super().prepare()
        on_forearm = np.arange(len(self.wanted)) >= len(self._bones[0][0])
        self.wanted = on_forearm == (self.patient.need == 1)

    def judge(self) -> Outcome:
        outcome = super().judge()
        spared = self.dirty[~self.wanted].mean() >= SPARED_SHARE
        return outcome._replace(success=outcome.success and spared)
