"""Stationary noise processes of the kinds that operators and machines make."""

from collections.abc import Callable, Iterator
from itertools import count, islice, repeat, tee
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from confoundry.options import Options

Draw = Callable[[int], np.ndarray]
"""Gives that many independent values."""
NoiseKind = Literal[
    "moving-average",
    "autoregressive",
    "white",
    "none",
    "tremor",
    "held",
    "bursts",
    "sluggish",
    "drift",
    "knocks",
    "creep",
    "echo",
]
NoiseTarget = Literal["both", "actions", "sensors"]

STREAM_CHUNK = 512
SETTLING = 6
"""A process with memory runs for this many times `k` steps before its first value is used."""
BURST_SHARE = 0.3
ECHO = 0.6


class NoiseOptions(Options):
    """The options of an environment whose noise is one of the family."""

    k: int = Field(1, ge=1, le=1000)
    """The noise's time scale, in steps. Values of a moving average `k` apart are independent."""
    noise_kind: NoiseKind = "moving-average"
    heavy_tails: bool = False
    """Draw from Student's t with 3 degrees of freedom."""

    def noise_horizon(self) -> int | None:
        """The other kinds fade without ending."""
        return {"moving-average": self.k, "white": 1, "none": 1}.get(self.noise_kind)


def moving_average(draws: np.ndarray, width: int) -> np.ndarray:
    """Means of `width` consecutive draws: values `width` apart are independent."""
    return sliding_window_view(draws, width, axis=0).mean(axis=-1)


def endless_average(draw: Draw, width: int) -> Iterator:
    """`moving_average` of as many draws as it takes."""
    draws = draw(width - 1)
    while True:
        draws = np.concatenate([draws[len(draws) - width + 1 :], draw(STREAM_CHUNK)])
        yield from moving_average(draws, width)


def horizon_draw(rng: np.random.Generator, scale: float, k: int) -> Draw:
    """Gaussian draws whose mean over `k` has the standard deviation `scale`, for every `k`."""
    return lambda size: rng.normal(0, scale * np.sqrt(k), size)


def unit_draws(rng: np.random.Generator, size: int | tuple, heavy_tails: bool) -> np.ndarray:
    """Independent values of variance 1."""
    return rng.standard_t(3, size) / 3**0.5 if heavy_tails else rng.normal(size=size)


def noise_process(
    rng: np.random.Generator, kind: NoiseKind, k: int, sources: int, heavy_tails: bool = False
) -> Iterator[np.ndarray]:
    """Endless (sources,) values of independent processes, each of variance 1 (0 for `none`).

    Args:
        kind: docs/environments.md describes each.
        k: the time scale, in steps.
    """

    def draw(steps: int) -> np.ndarray:
        return unit_draws(rng, (steps, sources), heavy_tails)

    def white() -> Iterator[np.ndarray]:
        return (value for _ in count() for value in draw(STREAM_CHUNK))

    memory = 1 - 1 / k
    match kind:
        case "moving-average":
            return endless_average(lambda steps: k**0.5 * draw(steps), k)
        case "white":
            return white()
        case "none":
            return repeat(np.zeros(sources))
        case "autoregressive":
            process = _autoregression(white(), memory)
        case "tremor":  # A resonance, with a period of k + 2 steps.
            damping = 1 - 1 / (k + 2)
            turn = 2 * damping * np.cos(2 * np.pi / (k + 2))
            process = _autoregression(white(), turn, -(damping**2))
        case "sluggish":  # Two lags in series, each half as long.
            half = max(1 - 2 / k, 0)
            process = _autoregression(white(), 2 * half, -(half**2))
        case "drift":  # A slow wander, under a quicker one and a white jitter.
            parts = (_autoregression(white(), pole) for pole in (1 - 1 / (3 * k), memory / 2, 0))
            process = map(lambda a, b, c: 0.8 * a + 0.48 * b + 0.36 * c, *parts, strict=True)
        case "held":
            process = _held(rng, white(), 1 / k)
        case "bursts":
            chances = (rng.random(sources) for _ in count())
            gates = (chance < BURST_SHARE for chance in _held(rng, chances, 1 / (3 * k)))
            wander = _autoregression(white(), memory)
            process = map(lambda on, e: on * e / BURST_SHARE**0.5, gates, wander, strict=True)
        case "knocks":  # One in 2k steps, each of which then fades.
            knocks = (e * (rng.random(sources) < 1 / (2 * k)) * (2 * k) ** 0.5 for e in white())
            process = _autoregression(knocks, memory)
        case "creep":
            process = _creep(rng, white(), 4 * k)
        case "echo":  # Each draw comes again k steps later, as in a loop that recirculates.
            now, earlier = tee(white())
            pairs = zip(islice(now, k, None), earlier, strict=True)
            echoed = ((e + ECHO * old) / (1 + ECHO**2) ** 0.5 for e, old in pairs)
            process = (e / (1 + 2 * ECHO * memory**k / (1 + ECHO**2)) ** 0.5 for e in echoed)
            process = _autoregression(process, memory)
    return islice(process, SETTLING * k, None)


def _autoregression(draws: Iterator[np.ndarray], first: float, second: float = 0.0) -> Iterator:
    """e_t = first e_{t-1} + second e_{t-2} + a draw, scaled to keep a variance of 1."""
    gain = ((1 + second) * ((1 - second) ** 2 - first**2) / (1 - second)) ** 0.5
    now = before = next(draws)
    for value in draws:
        now, before = first * now + second * before + gain * value, now
        yield now


def _held(rng: np.random.Generator, draws: Iterator[np.ndarray], rate: float) -> Iterator:
    """Each source keeps its value, and takes a new one with probability `rate` a step."""
    now = next(draws)
    for value in draws:
        now = np.where(rng.random(len(now)) < rate, value, now)
        yield now


def _creep(rng: np.random.Generator, draws: Iterator[np.ndarray], period: int) -> Iterator:
    """Each source grows at a rate of its own, and is set back to 0 once a period."""
    rates = next(draws)
    ages, spread = rng.integers(period, size=len(rates)), np.mean(np.arange(period) ** 2) ** 0.5
    for value in draws:
        ages = (ages + 1) % period
        rates = np.where(ages, rates, value)
        yield rates * ages / spread
