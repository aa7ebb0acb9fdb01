import gymnasium as gym
import numpy as np
import pytest
import torch

from confoundry import Demonstrations
from confoundry.online.bonus import DivergenceBonus
from confoundry.online.transitions import Transitions


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


class Bandit:
    """Four arms, one constant observation and a context entry. An episode repeats one arm."""

    spaces = gym.spaces.Box(-np.inf, np.inf, (2,)), gym.spaces.Discrete(4)

    def log(self, episodes_by_arm, length=5):
        arms = np.repeat(np.arange(4), episodes_by_arm)
        rows = len(arms) * length
        lengths = np.full(len(arms), length)
        return Demonstrations(
            np.zeros((rows, 1)), arms.repeat(length), lengths, action_labels=(0, 1, 2, 3)
        )

    def batch(self, steps_by_arm, rewards=0.0, context=0.0):
        actions = np.repeat(np.arange(4), steps_by_arm)
        observations = np.zeros((len(actions), 2))
        observations[:, 1] = context
        flags = np.zeros((3, len(actions)), bool)
        paid = np.broadcast_to(rewards, len(actions)).astype(float)
        return Transitions(observations, actions, paid, observations, *flags)

    def bonus(self, episodes_by_arm=(50, 30, 15, 5), **options):
        options = {"critic_hidden": [16], "critic_learning_rate": 0.01, **options}
        return DivergenceBonus(self.log(episodes_by_arm), *self.spaces, context=[1], **options)


@pytest.fixture
def bandit():
    return Bandit()
