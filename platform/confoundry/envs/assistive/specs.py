"""The options of the four assistive tasks. Importing this loads no simulator."""

import pkgutil
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import gymnasium as gym
import numpy as np
from pydantic import Field, model_validator

from confoundry.envs.assistive.context import CONTEXT_NAMES, Patient, Population, ShiftedPopulation
from confoundry.envs.assistive.locate_upstream import find_copy
from confoundry.envs.environment import Environment

JOINTS = 7


class Assistive(Environment):
    """A 7-joint arm helps a patient for 200 steps of 0.1 s."""

    task: ClassVar[str]
    variant: ClassVar[str | None] = None
    context_names: ClassVar[tuple[str, ...]] = CONTEXT_NAMES
    state_size: ClassVar[int]
    """The observation entries before the context."""

    beta: float = Field(0.0, ge=0, le=1)
    """The probability that a patient on the shifted side comes from `shifted_patients`."""
    shift: Literal["demonstrations", "learner"] = "demonstrations"
    """The side that `beta` shifts. The other side meets only `patients`."""
    patients: Population = Population()
    shifted_patients: ShiftedPopulation = ShiftedPopulation()
    reward: Literal["sparse", "dense"] = "sparse"
    """`dense` adds minus the distance to the goal."""
    backend: Literal["mujoco", "assistive-gym"] = "mujoco"
    robot: Literal["jaco", "pr2"] | None = None
    """Assistive Gym's robot, by default the Jaco."""
    path: str | None = None
    """The folder of Assistive Gym; else `ASSISTIVE_GYM_PATH`, else the installed package."""

    @model_validator(mode="after")
    def _upstream_options_need_upstream(self) -> Self:
        for key in ("robot", "path"):
            if self.backend == "mujoco" and getattr(self, key) is not None:
                raise ValueError(
                    f"'{key}' is an option of Assistive Gym. "
                    "Add `backend: assistive-gym`, or remove it."
                )
        return self

    @property
    def has_expert(self) -> bool:  # type: ignore[override]
        # The script plans no path, and Assistive Gym's robots catch on the bed beside the arm.
        return (self.backend, self.task) != ("assistive-gym", "bathing")

    @property
    def demonstration_options(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset({"beta"} if self.shift == "demonstrations" else ())

    @property
    def batch_limit(self) -> int:  # type: ignore[override]
        # Each copy of Assistive Gym holds a physics server with its own meshes.
        return 32 if self.backend == "mujoco" else 2

    def make(self, render_mode: str | None = None) -> gym.Env:
        where = f"builtin.{self.task}:{self.task.title()}Env"
        if self.variant:
            where = f"builtin.variants:{type(self).__name__}Env"
        elif self.backend == "assistive-gym":
            where = "upstream.env:UpstreamEnv"
        return pkgutil.resolve_name(f"{__package__}.{where}")(self, render_mode)

    def draw_patient(self, rng: np.random.Generator) -> Patient:
        """A patient for the environment that `make` gives."""
        return self._draw(rng.random() < self._shifted_share, rng)

    @property
    def _shifted_share(self) -> float:
        return self.beta if self.shift == "learner" else 0.0

    def _draw(self, shifted: bool, rng: np.random.Generator) -> Patient:
        return (self.shifted_patients if shifted else self.patients).draw(rng)

    def _chance(self, shifted: bool, context: np.ndarray) -> float:
        return (self.shifted_patients if shifted else self.patients).chance(context)

    def context_likelihood(self, contexts: np.ndarray) -> np.ndarray:
        chances = [[self._chance(shifted, row) for shifted in (False, True)] for row in contexts]
        return np.array(chances) @ [1 - self._shifted_share, self._shifted_share]

    def context_of(self, patient: Patient) -> np.ndarray:
        """The observation's entries `context_names`."""
        return patient.features()

    def describe(self, patient: Patient) -> dict[str, float | str]:
        """The patient's columns in episodes.csv."""
        body = {name: getattr(patient, name) for name in ("impairment", "mass", "radius", "height")}
        return {"sex": patient.gender, **body}

    def for_demonstrations(self) -> Self:
        other_side = "learner" if self.shift == "demonstrations" else "demonstrations"
        return self.model_copy(update={"shift": other_side, "reward": "dense"})

    def without_noise(self) -> Self:
        return self if self.shift == "learner" else self.model_copy(update={"beta": 0.0})

    def context_indices(self) -> list[int]:
        return list(range(self.state_size, self.state_size + len(self.context_names)))

    def check(self) -> None:
        if self.backend == "assistive-gym":
            find_copy(self.path, self.task)

    @cached_property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        return self.new_spaces()

    def new_spaces(self) -> tuple[gym.Space, gym.Space]:
        """Spaces for one copy: a space has a generator, so copies must not share one."""
        size = self.state_size + len(self.context_names)
        return (
            gym.spaces.Box(-np.inf, np.inf, (size,), np.float32),
            gym.spaces.Box(-1, 1, (JOINTS,), np.float32),
        )


class Feeding(Assistive):
    """Bring a spoon with 8 pieces of food to a seated patient's mouth; 6 must be eaten."""

    task: ClassVar[str] = "feeding"
    state_size: ClassVar[int] = 25


class Drinking(Assistive):
    """Pour a cup with 64 drops of water into a seated patient's mouth; 48 must be swallowed."""

    task: ClassVar[str] = "drinking"
    state_size: ClassVar[int] = 25


class Bathing(Assistive):
    """Wipe 30% of the right arm of a patient who lies in bed."""

    task: ClassVar[str] = "bathing"
    state_size: ClassVar[int] = 24


class Dressing(Assistive):
    """Pull a sleeve 0.4 m up a seated patient's left arm."""

    task: ClassVar[str] = "dressing"
    state_size: ClassVar[int] = 24


class Variant(Assistive):
    """A task of our own, whose patients have one of two needs. It is the last context entry."""

    context_names: ClassVar[tuple[str, ...]] = (*CONTEXT_NAMES, "need")

    backend: Literal["mujoco"] = "mujoco"
    need: float = Field(0.85, ge=0, le=1)
    """The share of `patients` whose need is 1. The others' is -1."""
    shifted_need: float = Field(0.05, ge=0, le=1)
    """The same among `shifted_patients`."""

    def _draw(self, shifted: bool, rng: np.random.Generator) -> Patient:
        share = self.shifted_need if shifted else self.need
        return replace(super()._draw(shifted, rng), need=1 if rng.random() < share else -1)

    def _chance(self, shifted: bool, context: np.ndarray) -> float:
        share = self.shifted_need if shifted else self.need
        return super()._chance(shifted, context) * (share if context[-1] == 1 else 1 - share)

    def context_of(self, patient: Patient) -> np.ndarray:
        return np.append(patient.features(), patient.need)

    def describe(self, patient: Patient) -> dict[str, float | str]:
        return super().describe(patient) | {"need": patient.need}


class FeedingSide(Variant, Feeding):
    """Feeding a patient who takes the spoon only from their left (need 1) or their right (-1)."""

    variant: ClassVar[str] = "feeding-side"


class BathingSite(Variant, Bathing):
    """Bathing only the forearm (need 1) or the upper arm (-1). The other part is sore."""

    variant: ClassVar[str] = "bathing-site"
