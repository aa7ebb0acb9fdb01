"""A user's own environment and method, as they would lie beside an experiment file."""

import json
import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np

from confoundry import Environment, Learned, Method, Task


class AimEnv(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, steps):
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.steps
        return self._next_target(), {}

    def step(self, action):
        self.left -= 1
        reward = -float(np.sum((action - self.target) ** 2))
        return self._next_target(), reward, False, self.left == 0, {}

    def expert_action(self):
        return self.target

    def _next_target(self):
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target


class Aim(Environment):
    """Play the number that you see."""

    has_expert: ClassVar[bool] = True
    steps: int = 5

    def make(self, render_mode=None):
        return AimEnv(self.steps)


class Counting(Method):
    """Sums random numbers, with a checkpoint at each step.

    A file `FAULT-SEED-STEP` in the folder `faults` makes it fail, die or hang at that step. The
    file is renamed to end in `.struck`, so the fault strikes once unless it ends in `.always`.
    """

    uses_demonstrations: ClassVar[bool] = False
    faults: str = "/nonexistent"
    cpus: float = 1.0
    checkpoint_bytes: int = 0

    def resources(self):
        return [{"CPU": self.cpus}]

    def learn(self, task: Task) -> Learned:
        from own_helper import draw

        self._suffer(task.seed, 0)
        first, total = json.loads(task.checkpoint) if task.checkpoint else (0, 0.0)
        for step in range(first + 1, 7):
            total += draw(task.seed, step)
            task.log(step, {"total": total, "divergence": 1 / step})
            task.save_checkpoint(json.dumps([step, total]).ljust(self.checkpoint_bytes).encode())
            self._suffer(task.seed, step)
        return Learned(None, {"total": total, "resumed_from": first})

    def _suffer(self, seed, step):
        for flag in Path(self.faults).glob(f"*-{seed}-{step}*"):
            if flag.suffix == ".struck":
                continue
            struck = flag.with_suffix(".struck")
            if flag.suffix != ".always":
                flag.write_text(os.uname().nodename)
                flag.rename(struck)
            match flag.name.partition("-")[0]:
                case "fail":
                    raise RuntimeError("told to fail")
                case "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "hang":
                    while struck.exists():
                        time.sleep(0.2)
