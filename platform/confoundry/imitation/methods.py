"""The offline methods and their options. Each estimator is in the module that its class names.

Notation: x_t is the policy's input (the last `history` observations), a_t the logged action and
z_t the history up to t-k. The noise in a_t is independent of z_t, so E[a_t - pi(x_t) | z_t] = 0.
"""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

import gymnasium as gym
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from confoundry.errors import ConfoundryError
from confoundry.method import Learned, Log, Method, Task, discard
from confoundry.registry import Registry

if TYPE_CHECKING:
    from confoundry.data.demonstrations import Demonstrations
    from confoundry.envs.environment import Environment
    from confoundry.policy.policy import Policy

MAX_K = 1000
NO_DISCRETE = (
    "It assumes noise that adds to a number, and these actions are discrete. "
    "Use auto, bc or bc-seq."
)
PAPER_PRESET = {
    "width": 256,
    "activation": "relu",
    "epochs": 150,
    "batch_size": 64,
    "learning_rate": 1e-4,
    "weight_decay": 1e-4,
}


class OfflineMethod(Method):
    """Learns from a log alone. Subclass it and write `fit`."""

    needs_environment: ClassVar[bool] = False
    handles_discrete: ClassVar[bool] = False

    k: int | None = Field(None, ge=1, le=MAX_K)
    """The noise horizon. By default the environment's, or else an estimate."""

    def fit(self, demonstrations: Demonstrations, seed: int, log: Log = discard) -> Policy:
        raise NotImplementedError(f"{type(self).__name__} must define fit().")

    def check(self, environment: Environment) -> None:
        if not self.handles_discrete and isinstance(environment.spaces[1], gym.spaces.Discrete):
            raise ConfoundryError(NO_DISCRETE)

    def learn(self, task: Task) -> Learned:
        assert task.demonstrations is not None
        k = self.k or (task.environment.noise_horizon() if task.environment else None)
        policy = self.model_copy(update={"k": k}).fit(task.demonstrations, task.seed, task.log)
        chosen = (policy.diagnostics or {}).get("estimator")
        return Learned(policy, {"estimator": chosen} if chosen else {})


class NetworkMethod(OfflineMethod):
    """A two-layer network, trained by AdamW with cosine decay."""

    module: ClassVar[str]
    uses_k: ClassVar[bool] = True
    needs_shortcut: ClassVar[bool] = False

    preset: Literal["paper"] | None = None
    """`paper` takes the paper's sizes and rates, and a history of k+3, where none is given."""
    width: int | None = Field(None, ge=1, le=4096)
    """Units in each hidden layer. By default 64, or 128 from ten observation entries up."""
    activation: Literal["silu", "relu", "tanh"] = "silu"
    epochs: int | None = Field(None, ge=1, le=100_000)
    """By default about 40 on 20,000 steps: more on a small log, fewer on a large one."""
    batch_size: int = Field(512, ge=2, le=50_000)
    learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.1
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        return PAPER_PRESET | values if values.get("preset") == "paper" else values

    def window(self, k: int) -> int:
        """How many observations the policy sees."""
        return 1

    def fit(self, demonstrations: Demonstrations, seed: int, log: Log = discard) -> Policy:
        from confoundry.imitation.fitting import fit_network

        return fit_network(self, demonstrations, seed, log)


class HistoryMethod(NetworkMethod):
    history: int | None = Field(None, ge=1, le=256)
    """How many observations the policy sees, the current one included. By default 4."""

    def window(self, k: int) -> int:
        return self.history or (k + 3 if self.preset == "paper" else 4)


class Bc(NetworkMethod):
    """Behavioural cloning on the current observation.

    Minimises |a_t - pi(s_t)|^2, or the cross-entropy for discrete actions.
    """

    module: ClassVar[str] = "bc"
    uses_k: ClassVar[bool] = False
    handles_discrete: ClassVar[bool] = True


class BcSeq(HistoryMethod, Bc):
    """Behavioural cloning on a history of observations.

    Minimises |a_t - pi(x_t)|^2, or the cross-entropy for discrete actions.
    """


class Residuil(NetworkMethod):
    """ResiduIL: a memoryless policy against an adversary that sees the instrument.

    min_pi max_f E[2 (a_t - pi(s_t)) f(z_t) - f(z_t)^2] + cloning_weight E|a_t - pi(s_t)|^2.
    """

    module: ClassVar[str] = "residuil"

    batch_size: int = Field(256, ge=2, le=50_000)
    learning_rate: PositiveFloat = 3e-3
    cloning_weight: NonNegativeFloat = 0.05


class DmlIl(HistoryMethod):
    """DML-IL: cloning on histories drawn from a cross-fitted roll-out model.

    A Gaussian mixture M(x_t, a_t | z_t) is fitted out of fold. With x, x' and a drawn from it,
    `independent` minimises |a - pi(x)|^2, `joint` the same with a and x from one draw (which keeps
    cloning's bias), and `two-sample` the unbiased moment loss (E[a] - pi(x)) (E[a] - pi(x')).
    """

    module: ClassVar[str] = "dml_il"

    folds: int = Field(3, ge=1, le=20)
    """1 is the paper's Algorithm 1, without cross-fitting."""
    components: int = Field(5, ge=1, le=64)
    loss: Literal["independent", "joint", "two-sample"] = "independent"


class Dfiv(HistoryMethod):
    """Deep feature instrumental variables: two-stage least squares on learned features.

    Stage 1 regresses psi(x_t) on phi(z_t) and stage 2 regresses a_t on that prediction, both by
    ridge in closed form on each batch. phi descends stage 1's loss and psi stage 2's.
    """

    module: ClassVar[str] = "dfiv"

    batch_size: int = Field(1024, ge=2, le=50_000)
    learning_rate: PositiveFloat = 3e-3
    ridge: PositiveFloat = 0.1


class DeepGmm(HistoryMethod):
    """DeepGMM: the optimally weighted moment game.

    min_pi max_f E[f(z_t) r_t] - E[f(z_t)^2 r_t^2] / 4, where r_t = a_t - pi(x_t), and the second
    r_t is held fixed.
    """

    module: ClassVar[str] = "deepgmm"

    batch_size: int = Field(256, ge=2, le=50_000)
    learning_rate: PositiveFloat = 1e-3


class Iv(NetworkMethod):
    """Memoryless two-stage least squares, on features that cloning has learned.

    pi = cloning + W phi(s_t), where W minimises |E[z_t (a_t - pi(s_t))]|^2 plus a ridge, so that
    a weak instrument gives cloning. `noise_model` adds the likelihood of an autoregressive
    model of the residual, which is far more precise, if the state never drives the noise.
    """

    module: ClassVar[str] = "iv"
    needs_shortcut: ClassVar[bool] = True

    noise_model: bool = False


class ControlFunction(HistoryMethod):
    """Cloning on labels from which an estimate of the noise has been taken out.

    Each epoch regresses the residual r_t on its neighbours in time and on the state's recent
    surprises, c_t, and trains on a_t - B c_t. It is a heuristic, with no proof.
    """

    module: ClassVar[str] = "control_function"
    needs_shortcut: ClassVar[bool] = True

    correct: bool = True
    """Finish with a damped form of `iv`'s correction."""


class Auto(HistoryMethod):
    """The default: fits several estimators, and takes the simplest that the log supports."""

    module: ClassVar[str] = "auto"
    needs_shortcut: ClassVar[bool] = True
    handles_discrete: ClassVar[bool] = True


OFFLINE_METHODS = Registry(
    "method",
    {
        name: f"confoundry.imitation.methods:{kind}"
        for name, kind in {
            "auto": "Auto",
            "bc": "Bc",
            "bc-seq": "BcSeq",
            "residuil": "Residuil",
            "dml-il": "DmlIl",
            "dfiv": "Dfiv",
            "deepgmm": "DeepGmm",
            "iv": "Iv",
            "control-function": "ControlFunction",
        }.items()
    },
)


def offline_method(name: str, options: dict[str, Any]) -> OfflineMethod:
    kind = OFFLINE_METHODS.load(name)
    if not (isinstance(kind, type) and issubclass(kind, OfflineMethod)):
        raise ConfoundryError(f"'{name}' must be a subclass of confoundry.OfflineMethod.")
    return kind.parse(options, f"the method '{name}'")
