"""Google's RecSim Interest Evolution, with the users of section 5 of "On Covariate Shift of Latent
Confounders in Imitation and Reinforcement Learning"."""

from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from pydantic import Field

from confoundry.envs.environment import Environment
from confoundry.envs.recsim_package import check_installed, drawing_from, make_simulator

LOTTERY_CHANCE = 0.001


class RecSim(Environment):
    """Recommend one of a few videos to a user whose interests are the hidden context.

    The observation is each candidate's topic, one-hot, then the context: the user's interest in
    each topic, and in each candidate. Interests start at 2 Beta(alpha_i, 4) - 1.
    """

    has_expert: ClassVar[bool] = True
    score_per_step: ClassVar[bool] = True

    beta: float = Field(0.0, ge=0, le=1)
    """The expert's users have alpha rising from 1.5 to 10 over the topics; 1 reverses it online."""
    topics: Literal[10, 20] = 10
    candidates: int = Field(4, ge=2, le=100)
    reward: Literal["dense", "lottery"] = "dense"
    """The interest in the video shown; or the authors' 1000 times it, once in 1000 steps."""

    def make(self, render_mode: str | None = None) -> gym.Env:
        return RecSimEnv(self)

    def check(self) -> None:
        check_installed()

    def for_demonstrations(self) -> RecSim:
        return self.model_copy(update={"beta": 0.0})

    def for_scoring(self) -> RecSim:
        """The lottery's expectation: a few wins would make a score pure noise."""
        return self.model_copy(update={"reward": "dense"})

    def context_indices(self) -> list[int]:
        first = self.candidates * self.topics
        return list(range(first, first + self.topics + self.candidates))

    def alphas(self) -> np.ndarray:
        """(topics,) the first parameter of each interest's Beta distribution."""
        rising = np.linspace(1.5, 10, self.topics)
        return (1 - self.beta) * rising + self.beta * rising[::-1]

    def context_likelihood(self, contexts: np.ndarray) -> np.ndarray:
        from scipy.stats import beta

        return beta.pdf((contexts[:, : self.topics] + 1.0) / 2, self.alphas(), 4).prod(axis=1)

    def critic_features(self, visible: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The topic of the video shown: a candidate's place in the list means nothing."""
        return visible.reshape(-1, self.candidates, self.topics)[np.arange(len(actions)), actions]


class RecSimEnv(gym.Env):
    """One user's session in Google's simulator, as `RecSim` describes it."""

    def __init__(self, options: RecSim) -> None:
        self.options = options
        size = options.context_indices()[-1] + 1
        self.observation_space = gym.spaces.Box(-1, 1, (size,), np.float32)
        self.action_space = gym.spaces.Discrete(options.candidates)
        self._alphas = options.alphas()
        self._simulator: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if seed is not None or self._simulator is None:
            self._simulator = make_simulator(
                self.options.topics, self.options.candidates, int(self.np_random.integers(2**32))
            )
        interests, videos = self._simulator.reset()
        # The simulator hands out its user's own array, so this sets the user's interests.
        interests[:] = 2 * self.np_random.beta(self._alphas, 4) - 1
        return self._observe(interests, videos), {}

    def _observe(self, interests: np.ndarray, videos: dict[str, np.ndarray]) -> np.ndarray:
        topics = np.array(list(videos.values()))
        self._appeal = topics @ interests
        return np.concatenate([topics.ravel(), interests, self._appeal], dtype=np.float32)

    def expert_action(self) -> int:
        return int(self._appeal.argmax())

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = float(self._appeal[action])
        won = self.np_random.random() < LOTTERY_CHANCE
        if self.options.reward == "lottery":
            reward *= won / LOTTERY_CHANCE
        with drawing_from(self.np_random):
            interests, videos, _, left = self._simulator.step([action])
        return self._observe(interests, videos), reward, bool(left), False, {}
