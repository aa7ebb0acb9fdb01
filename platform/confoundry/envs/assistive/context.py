"""The patient context: Tables 4 and 5 of "On Covariate Shift of Latent Confounders in Imitation
and Reinforcement Learning"."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, model_validator

from confoundry.options import Options

Gender = Literal["male", "female"]
Impairment = Literal["none", "limits", "weakness", "tremor"]
IMPAIRMENTS: tuple[Impairment, ...] = get_args(Impairment)
TYPICAL_MASS = 70.0
CLIP_AROUND_MEAN = (0.7, 1.2)
NEARBY = 1e-5
"""Chances are of a value within this share of the one given, since clipping leaves no density."""


class Preferences(NamedTuple):
    """What a unit of each annoyance costs. The defaults are Assistive Gym's."""

    velocity: float = 0.25
    nontarget_force: float = 0.01
    high_force: float = 0.05
    food_hit: float = 1.0
    food_velocity: float = 1.0
    high_pressure: float = 0.01


CONTEXT_NAMES = ("male", "mass", "radius", "height", *Preferences._fields, *IMPAIRMENTS)


@dataclass(frozen=True)
class Patient:
    """One context. `mass` is in kilograms; `radius` and `height` scale an average body.

    `need` counts only in the variants, each of which says what 1 and -1 mean.
    """

    gender: Gender = "male"
    mass: float = 78.4
    radius: float = 1.0
    height: float = 1.0
    preferences: Preferences = Preferences()  # noqa: RUF009
    impairment: Impairment = "none"
    need: Literal[1, -1] = 1

    def features(self) -> np.ndarray:
        """The entries `CONTEXT_NAMES`: flags, and relative departures from a typical value."""
        body = np.array([self.mass / TYPICAL_MASS, self.radius, self.height])
        return np.concatenate(
            [
                [self.gender == "male"],
                body - 1,
                np.divide(self.preferences, Preferences()) - 1,
                [self.impairment == name for name in IMPAIRMENTS],
            ]
        )


def _ordered(bounds: list[float]) -> list[float]:
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise ValueError("Give a range as [lowest, highest]")
    return bounds


Range = Annotated[list[NonNegativeFloat], AfterValidator(_ordered)]


class ByGender(Options):
    """A normal distribution with a mean for each gender, clipped to 0.7 to 1.2 times that mean."""

    male: float
    female: float
    spread: NonNegativeFloat
    """The standard deviation."""

    def draw(self, gender: Gender, rng: np.random.Generator) -> float:
        mean = getattr(self, gender)
        return float(np.clip(rng.normal(mean, self.spread), *np.multiply(mean, CLIP_AROUND_MEAN)))

    def chance(self, gender: Gender, value: float) -> float:
        """That of drawing a value `NEARBY`."""
        mean = getattr(self, gender)
        low, high = np.multiply(mean, CLIP_AROUND_MEAN)
        normal = NormalDist(mean, self.spread or 1e-12)
        below, upto = (
            0 if bound < low else 1 if bound > high else normal.cdf(bound)
            for bound in (value * (1 - NEARBY), value * (1 + NEARBY))
        )
        return upto - below


class Mass(ByGender):
    """In kilograms."""

    male: float = Field(ge=20, le=250)
    female: float = Field(ge=20, le=250)


class Scale(ByGender):
    """A factor on the average body's radii or lengths."""

    # Beyond these, a body no longer fits its chair, its bed or the sleeve.
    male: float = Field(ge=0.7, le=1.2)
    female: float = Field(ge=0.7, le=1.2)


class ImpairmentShares(Options):
    """The probability of each impairment; one that is left out has none."""

    none: NonNegativeFloat = 0.0
    limits: NonNegativeFloat = 0.0
    weakness: NonNegativeFloat = 0.0
    tremor: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _sum_to_one(self) -> Self:
        total = self.none + self.limits + self.weakness + self.tremor
        if abs(total - 1) > 1e-6:
            raise ValueError(f"The shares add up to {total:g}; make them add up to 1")
        return self

    def draw(self, rng: np.random.Generator) -> Impairment:
        shares = np.array([getattr(self, name) for name in IMPAIRMENTS])
        return IMPAIRMENTS[rng.choice(len(shares), p=shares / shares.sum())]


class Population(Options):
    """A distribution of patients, by default Table 4. Each preference is uniform on its range."""

    male: float = Field(0.3, ge=0, le=1)
    mass: Mass = Mass(male=78.4, female=62.5, spread=10)
    radius: Scale = Scale(male=1, female=1, spread=0.1)
    height: Scale = Scale(male=1, female=1, spread=0.1)
    velocity: Range = Field([0.225, 0.275])
    nontarget_force: Range = Field([0.009, 0.011])
    high_force: Range = Field([0.045, 0.055])
    food_hit: Range = Field([0.9, 1.1])
    food_velocity: Range = Field([0.9, 1.1])
    high_pressure: Range = Field([0.009, 0.011])
    impairment: ImpairmentShares = ImpairmentShares(none=0.1, limits=0.4, weakness=0.3, tremor=0.2)

    def draw(self, rng: np.random.Generator) -> Patient:
        gender: Gender = "male" if rng.random() < self.male else "female"
        return Patient(
            gender=gender,
            mass=self.mass.draw(gender, rng),
            radius=self.radius.draw(gender, rng),
            height=self.height.draw(gender, rng),
            preferences=Preferences(
                *(rng.uniform(*getattr(self, name)) for name in Preferences._fields)
            ),
            impairment=self.impairment.draw(rng),
        )

    def chance(self, features: np.ndarray) -> float:
        """That of drawing a patient whose `Patient.features` are `NEARBY` these."""
        given = dict(zip(CONTEXT_NAMES, features.tolist(), strict=False))
        gender: Gender = "male" if given["male"] else "female"
        factors = [
            self.male if given["male"] else 1 - self.male,
            self.mass.chance(gender, TYPICAL_MASS * (1 + given["mass"])),
            self.radius.chance(gender, 1 + given["radius"]),
            self.height.chance(gender, 1 + given["height"]),
            sum(given[name] * getattr(self.impairment, name) for name in IMPAIRMENTS),
        ]
        for name, usual in Preferences()._asdict().items():
            (low, high), value = getattr(self, name), usual * (1 + given[name])
            width = 2 * NEARBY * usual
            factors.append((low - width <= value <= high + width) * width / max(high - low, width))
        return math.prod(factors)


class ShiftedPopulation(Population):
    """A distribution of patients, by default Table 5."""

    male: float = Field(0.8, ge=0, le=1)
    mass: Mass = Mass(male=88.4, female=72.5, spread=20)
    radius: Scale = Scale(male=0.9, female=0.9, spread=0.2)
    height: Scale = Scale(male=1.1, female=1.1, spread=0.2)
    nontarget_force: Range = Field([0.007, 0.016])
    high_force: Range = Field([0.035, 0.06])
    food_hit: Range = Field([0.4, 2.1])
    food_velocity: Range = Field([0.4, 2.1])
    high_pressure: Range = Field([0.009, 0.111])
    impairment: ImpairmentShares = ImpairmentShares(none=0.1, limits=0.1, weakness=0.1, tremor=0.7)
