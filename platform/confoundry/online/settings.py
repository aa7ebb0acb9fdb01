"""The options of PPO and of the bonus, and their presets."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import gymnasium as gym
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError
from confoundry.options import Options
from confoundry.registry import Registry

if TYPE_CHECKING:
    from confoundry.online.divergences import Divergence

DIVERGENCES = Registry(
    "divergence",
    {
        "chi2": "confoundry.online.divergences:ChiSquared",
        "kl": "confoundry.online.divergences:KullbackLeibler",
        "tv": "confoundry.online.divergences:TotalVariation",
        "gail": "confoundry.online.divergences:Gail",
    },
)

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
    # Where steps cost more than updates, a fresh policy every few hundred steps gains most.
    "frugal": {
        "batch_size": 512,
        "epochs": 8,
        "learning_rate": 1e-3,
        "value_learning_rate": 2e-3,
        "decay": True,
        "gamma": 0.995,
        "entropy": 0.005,
        "activation": "silu",
        "log_std": -0.3,
        "copies": 4,
    },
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
        "probe_episodes": 0,
        "search_budget": 10_000,
    },
}
FROM_A_POLICY: dict[str, dict[str, Any]] = {
    "discrete": {
        "warm_up": 1,
        "validation_share": 0.1,
        "validation_episodes": 100,
        "probe_episodes": 200,
    },
    "continuous": {
        "batch_size": 3200,
        "minibatch_size": 400,
        "epochs": 6,
        "learning_rate": 2e-4,
        "value_learning_rate": 1e-3,
        "hidden": [128, 128],
        "activation": "silu",
        "log_std": -1.2,
        "warm_up": 3,
        "value_sees_progress": True,
        "validation_share": 0.1,
    },
}
"""What changes unless the start is `scratch`: small steps and little noise spare the policy."""


class PpoSettings(Options):
    """An option that is not given comes from the preset, or else from the default here."""

    steps: PositiveInt = 250_000
    """Environment steps in all, those that validate and probe included, rounded up to a batch."""
    preset: Literal["auto", "frugal", "discrete", "continuous", "paper"] = "auto"
    """`auto` is `frugal` for plain PPO from scratch on copies that are simulated one by one, if the
    batch and the copies are left to it. Otherwise it goes by the kind of action."""
    start: str = Field("auto", min_length=1)
    """`clone`, `scratch`, or a saved policy's folder. `auto` is `clone` for a method with a log,
    unless `preset` is `paper` or `stock` is set."""
    cloning_steps: PositiveInt = 4000
    """The most gradient steps that fit a clone; a small log takes fewer."""
    cloning_weight: NonNegativeFloat = 1.0
    """The first weight of the cloning term in PPO's loss, after a start from a clone."""
    anneal: float = Field(0.5, gt=0)
    """The share of `steps` at which the cloning term, and `bonus_weight: auto`, reach 0."""
    warm_up: NonNegativeInt = 0
    """Iterations in which only the value network learns."""
    validation_share: float = Field(0.0, ge=0, le=0.5)
    """About what share of the steps goes to choosing the saved policy. 0 saves the last one."""
    validation_episodes: int = Field(24, ge=2)

    batch_size: int = Field(2048, ge=2)
    """Steps an iteration, whatever the number of runners."""
    minibatch_size: PositiveInt = 128
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 5e-4
    value_learning_rate: PositiveFloat | None = None
    """That of the value network and the log deviation, where it is not `learning_rate`."""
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
    """The first log standard deviation of continuous actions. Their unit is half their range; or,
    after a start from a clone, their deviation in the log."""
    value_sees_progress: bool = False
    """Show the value network, and not the policy, the episode's steps and return so far."""
    normalize_observations: bool = True
    greedy: bool = False
    """Save a discrete policy that takes its likeliest action. A continuous one takes its mean."""

    stock: bool = False
    """Run on RLlib's own module, learner and env runner, from scratch. It is slower."""
    env_runners: NonNegativeInt | Literal["auto"] = "auto"
    """Ray actors that step environments; 0 steps them in the trial's own process. `auto` is 0,
    unless a sweep leaves cores idle. The result is the same."""
    overlap: bool = False
    """Sample the next batch while learning from this one, which is then one update old."""
    cpus_per_runner: PositiveFloat = 1.0
    copies: PositiveInt = 16
    """Copies of the environment to share out among the runners, each of which gets at least one."""
    envs_per_runner: PositiveInt | None = None
    """Overrides `copies`. The batch is rounded up to a multiple of all runners' copies."""
    device: Literal["cpu", "cuda"] = "cpu"
    compile: bool | Literal["auto"] = "auto"
    """Compile the gradient. `auto` does when the run is long enough to repay it."""
    checkpoint_seconds: NonNegativeFloat = 20.0
    """The least time between checkpoints."""

    @property
    def runners(self) -> int:
        """The number of env runners; `auto` has none until `Ppo.spread` finds it cores."""
        return 0 if self.env_runners == "auto" else self.env_runners

    def default_start(self) -> str:
        """What `start: auto` means."""
        return "scratch"

    def default_preset(self, environment: Environment, kind: str) -> str:
        """What `preset: auto` means, for this kind of action."""
        return kind

    def resolved(self, environment: Environment) -> Self:
        """These settings with the start and the presets filled in, and the batch shared out."""
        kind = (
            "discrete" if isinstance(environment.spaces[1], gym.spaces.Discrete) else "continuous"
        )
        name = self.default_preset(environment, kind) if self.preset == "auto" else self.preset
        start = self.default_start() if self.start == "auto" else self.start
        preset = PRESETS[name]
        if start != "scratch":
            preset = (
                FROM_A_POLICY[kind] | preset if name == "paper" else preset | FROM_A_POLICY[kind]
            )
        unset = type(self).model_fields.keys() - self.model_fields_set
        filled = self.model_copy(update={k: v for k, v in preset.items() if k in unset})
        runners, batch_size = max(1, self.runners), filled.batch_size
        if self.envs_per_runner is None:
            most = min(filled.copies, environment.batch_limit * runners)
            fits = (n for n in range(most, runners - 1, -1) if batch_size % n == 0)
            more = (n for n in range(runners, 2 * runners) if batch_size % n == 0)
            copies = next(fits, None) or next(more, runners)
        else:
            copies = self.envs_per_runner * runners
        batch_size = math.ceil(batch_size / copies) * copies
        if filled.minibatch_size > batch_size and "minibatch_size" not in unset:
            raise ConfoundryError(
                f"'minibatch_size' ({filled.minibatch_size}) is more than 'batch_size' "
                f"({batch_size}). Lower the first or raise the second."
            )
        return filled.model_copy(
            update={
                "start": start,
                "preset": name,
                "copies": copies,
                "batch_size": batch_size,
                "minibatch_size": min(filled.minibatch_size, batch_size),
                "steps": math.ceil(filled.steps / batch_size) * batch_size,
            }
        )


def has_separate_copies(environment: Environment) -> bool:
    """Whether each copy depends on its own seed alone, and so not on who else shares a runner."""
    return type(environment).make_vector is Environment.make_vector


def divergence_class(name: str) -> type[Divergence]:
    """A built-in or installed name, or `module:Class`."""
    from confoundry.online.divergences import Divergence

    found = DIVERGENCES.load(name)
    if not (isinstance(found, type) and issubclass(found, Divergence)):
        raise ConfoundryError(f"'{name}' must subclass confoundry.online.divergences.Divergence.")
    return found


def _known_divergence(name: str) -> str:
    if name not in DIVERGENCES.built_in:  # Loading ours would import torch.
        try:
            divergence_class(name)
        except ConfoundryError as error:
            raise ValueError(error) from error
    return name


class CriticSettings(Options):
    """The divergence, its critic, and what it counts for."""

    bonus_weight: NonNegativeFloat | Literal["auto"] = "auto"
    """A constant lambda in the reward's units. `auto` follows the reward's size, then fades."""
    divergence: Annotated[str, AfterValidator(_known_divergence)] = "chi2"
    """`chi2`, `kl`, `tv`, `gail`, or `module:Class` of your own."""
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
    search_budget: PositiveInt = 2000
    """Evaluations in one search by `nevergrad` or `random`. `nevergrad` goes on from the last."""
    search_every: PositiveInt = 10
    """Iterations from one such search to the next."""
