"""The options of PPO and of the bonus, and their presets."""

import math
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError
from confoundry.options import Options

Fraction = Annotated[float, Field(ge=0, le=1)]
Search = Literal["mirror", "nevergrad", "random", "none"]
Widths = Annotated[list[PositiveInt], Field(min_length=1, max_length=16)]

PRESETS: dict[str, dict[str, Any]] = {
    "discrete": {
        "batch_size": 4096,
        "minibatch_size": 1024,
        "epochs": 3,
        "learning_rate": 2e-3,
        "gamma": 0.95,
        "entropy": 0.01,
        "copies": 128,
    },
    "continuous": {"decay": True, "log_std": -0.5},
    # Table 2 of the paper; what it leaves out is RLlib's default.
    "paper": {
        "batch_size": 19_200,
        "minibatch_size": 128,
        "epochs": 50,
        "learning_rate": 5e-5,
        "gamma": 0.95,
        "gae_lambda": 1.0,
        "clip": 0.3,
        "kl_coefficient": 0.2,
        "value_coefficient": 1.0,
        "max_gradient_norm": None,
        "hidden": [100, 100],
        "critic_hidden": [100, 100],
        # Table 3 has 7,500 steps at 1e-4; these cover about the same distance.
        "critic_learning_rate": 1e-3,
        "critic_steps": 600,
        "shaping": True,
    },
}


class PpoSettings(Options):
    """An option that is not given comes from the preset, or else from the default here."""

    steps: PositiveInt = 250_000
    """Environment steps to learn from, rounded up to whole batches."""
    preset: Literal["auto", "discrete", "continuous", "paper"] = "auto"
    """`auto` goes by the kind of action."""

    batch_size: int = Field(2048, ge=2)
    """Steps an iteration, whatever the number of runners."""
    minibatch_size: PositiveInt = 128
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 5e-4
    decay: bool = False
    """Lower the learning rate linearly to 0 at `steps`."""
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    clip: PositiveFloat = 0.2
    entropy: NonNegativeFloat = 0.0
    kl_coefficient: NonNegativeFloat = 0.0
    """The first weight of the KL penalty, which then adapts to `kl_target`. 0 turns it off."""
    kl_target: PositiveFloat = 0.01
    value_coefficient: PositiveFloat = 0.5
    max_gradient_norm: PositiveFloat | None = 0.5

    hidden: Widths = Field(default_factory=lambda: [64, 64])
    """The layers of the policy, and of the value network."""
    activation: Literal["tanh", "silu", "relu"] = "tanh"
    log_std: float = 0.0
    """The first log standard deviation of continuous actions, whose range counts as -1 to 1."""
    normalize_observations: bool = True
    greedy: bool = False
    """Save a discrete policy that takes its likeliest action. A continuous one takes its mean."""

    env_runners: NonNegativeInt = 0
    """Ray actors that step environments. 0 steps them in the trial's own process."""
    cpus_per_runner: PositiveFloat = 1.0
    copies: PositiveInt = 16
    """Copies of the environment to share out among the runners, each of which gets at least one."""
    envs_per_runner: PositiveInt | None = None
    """Overrides `copies`. The batch is rounded up to a multiple of it."""
    device: Literal["cpu", "cuda"] = "cpu"
    compile: bool | Literal["auto"] = "auto"
    """Compile the gradient. `auto` does when the run is long enough to repay it."""
    checkpoint_seconds: NonNegativeFloat = 20.0
    """The least time between checkpoints."""

    def resolved(self, environment: Environment) -> Self:
        """These settings with the preset filled in and the batch shared out."""
        name: str = self.preset
        if name == "auto":
            discrete = isinstance(environment.spaces[1], gym.spaces.Discrete)
            name = "discrete" if discrete else "continuous"
        unset = type(self).model_fields.keys() - self.model_fields_set
        filled = self.model_copy(update={k: v for k, v in PRESETS[name].items() if k in unset})
        envs = filled.envs_per_runner
        if envs is None:
            share = max(1, filled.copies // max(1, filled.env_runners))
            most = min(share, environment.batch_limit)
            envs = max(count for count in range(1, most + 1) if filled.batch_size % count == 0)
        batch_size = math.ceil(filled.batch_size / envs) * envs
        if filled.minibatch_size > batch_size and "minibatch_size" not in unset:
            raise ConfoundryError(
                f"'minibatch_size' ({filled.minibatch_size}) is more than 'batch_size' "
                f"({batch_size}). Lower the first or raise the second."
            )
        return filled.model_copy(
            update={
                "envs_per_runner": envs,
                "batch_size": batch_size,
                "minibatch_size": min(filled.minibatch_size, batch_size),
                "steps": math.ceil(filled.steps / batch_size) * batch_size,
            }
        )


class CriticSettings(Options):
    """The divergence, its critic, and what it counts for."""

    bonus_weight: NonNegativeFloat | Literal["auto"] = "auto"
    """A constant lambda in the reward's units. `auto` follows the reward's size, then fades."""
    divergence: Literal["chi2", "kl", "tv", "gail"] = "chi2"
    alpha: float = Field(0.9, gt=0, le=1)
    """The expert's share of the mixture that the agent is compared with."""
    done_flag: bool = True
    """Show the critic whether a step reached a terminal state, if the log says so too."""
    shaping: bool = False
    """Add gamma h(s') - h(s) to the critic, with a second network h."""
    critic_hidden: Widths = Field(default_factory=lambda: [64, 64])
    critic_learning_rate: PositiveFloat = 2e-3
    critic_steps: PositiveInt = 40
    """Gradient steps an iteration."""
    critic_batch_size: PositiveInt = 128
    """Rows from each side in a gradient step."""


class BonusSettings(CriticSettings):
    """Adds the search for trajectory weights."""

    search: Search = "mirror"
    temperature: NonNegativeFloat = 0.1
    """The weight of the KL term that holds the trajectory weights near the recorded ones."""
    search_step: PositiveFloat = 0.5
    """The step size of `mirror`, which takes one step an iteration."""
    search_budget: PositiveInt = 10_000
    """Evaluations in one search by `nevergrad` or `random`."""
    search_every: PositiveInt = 10
    """Iterations from one such search to the next."""
