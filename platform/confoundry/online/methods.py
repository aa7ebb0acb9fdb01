"""The online methods, as an experiment file names them."""

from typing import ClassVar

from confoundry.envs.environment import Environment
from confoundry.method import Learned, Method, Task
from confoundry.online.settings import PpoSettings


class Ppo(PpoSettings, Method):
    """RLlib's PPO on the environment's reward alone."""

    uses_demonstrations: ClassVar[bool] = False

    def check(self, environment: Environment) -> None:
        self.resolved(environment)

    def resources(self) -> list[dict[str, float]]:
        own = {"CPU": 1.0, "GPU": 1.0} if self.device == "cuda" else {"CPU": 1.0}
        return [own, *({"CPU": self.cpus_per_runner} for _ in range(self.env_runners))]

    def total_steps(self) -> int:
        return self.steps

    def learn(self, task: Task) -> Learned:
        from confoundry.online.rllib.training import train

        assert task.environment is not None
        settings = self.resolved(task.environment)
        trained = train(settings, task, None, {"method": "ppo", "options": settings.model_dump()})
        return Learned(trained.policy, cpu_seconds=trained.cpu_seconds)
