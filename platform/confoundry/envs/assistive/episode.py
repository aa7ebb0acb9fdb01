"""What an episode is on either back end: a patient, 200 steps, and the context in view."""

from abc import abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from confoundry.envs.assistive.context import Patient
from confoundry.envs.assistive.experts import EXPERTS, View
from confoundry.envs.assistive.specs import JOINTS, Assistive
from confoundry.errors import ConfoundryError

EPISODE_STEPS = 200
STEPS_PER_SECOND = 10
FRAME_WIDTH, FRAME_HEIGHT = 640, 480


class AssistiveEnv(gym.Env):
    """`reset(options={"patient": Patient(...)})` takes that patient instead of drawing one.

    The last step's `info` also has the patient, the `peak_force` on them, and the `spills`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": STEPS_PER_SECOND}  # noqa: RUF012
    patient: Patient

    def __init__(self, options: Assistive, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ConfoundryError(f"Cannot render as '{render_mode}'. Use 'rgb_array'.")
        self.options = options
        self.render_mode = render_mode
        self.observation_space, self.action_space = options.new_spaces()
        self.steps = -1

    @abstractmethod
    def begin(self) -> np.ndarray:
        """Build the scene around `self.patient`, and give the observation without the context."""

    @abstractmethod
    def advance(self, action: np.ndarray) -> tuple[np.ndarray, float, bool]:
        """Simulate a step: the observation without the context, the reward, and success so far."""

    @abstractmethod
    def view(self) -> View:
        """The present state, as the expert reads it."""

    @abstractmethod
    def draw(self) -> np.ndarray:
        """A (FRAME_HEIGHT, FRAME_WIDTH, 3) picture."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        drawn = self.options.draw_patient(self.np_random)
        self.patient = (options or {}).get("patient", drawn)
        self._context = self.options.context_of(self.patient)
        self.steps, self.peak_force, self.spilled = 0, 0.0, 0
        return self._with_context(self.begin()), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._require_reset()
        action = np.array(action, float)
        if action.shape != (JOINTS,) or not np.isfinite(action).all():
            raise ConfoundryError(f"An action must be {JOINTS} finite numbers, not {action}.")
        self.steps += 1
        state, reward, success = self.advance(action)
        truncated = self.steps >= EPISODE_STEPS
        info: dict[str, Any] = {"success": bool(success)}
        if truncated:
            info |= {"peak_force": float(self.peak_force), "spills": self.spilled}
            info |= self.options.describe(self.patient)
        return self._with_context(state), float(reward), False, truncated, info

    def expert_action(self) -> np.ndarray:
        self._require_reset()
        return EXPERTS[self.options.variant or self.options.task](self.view(), self.patient).astype(
            np.float32
        )

    def render(self) -> Any:
        self._require_reset()
        return self.draw() if self.render_mode else None

    def _with_context(self, state: np.ndarray) -> np.ndarray:
        return np.concatenate([state, self._context], dtype=np.float32)

    def _require_reset(self) -> None:
        if self.steps < 0:
            raise gym.error.ResetNeeded("Call reset() first.")
