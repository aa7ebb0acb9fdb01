"""The logs on which the default fit is judged.

Parameters are drawn from the part's own stream. `development` is for working on estimators;
`final` has other draws and three more kinds of noise, and is for reporting only. If one of its
suites ever leads to a change of an estimator, that suite is drawn again.
"""

from dataclasses import dataclass

import numpy as np

ROBOTS = ("half-cheetah", "hopper", "ant")
STEPS = 20_000
PARTS = {"development": 0, "final": 2}

# Each is (kind, sources, where, heavy tails).
ROBOT_NOISES = {
    "development": [
        ("moving-average", "shared", "both", False),
        ("autoregressive", "shared", "both", False),
        ("autoregressive", "separate", "actions", False),
        ("moving-average", "separate", "both", False),
        ("tremor", 2, "both", False),
        ("held", "separate", "actions", True),
        ("white", "separate", "actions", False),
        ("none", "shared", "both", False),
        ("moving-average", 2, "both", True),
        ("autoregressive", "separate", "both", False),
        ("held", "shared", "both", False),
        ("bursts", "separate", "actions", False),
        ("sluggish", "shared", "actions", False),
        ("drift", 3, "both", False),
    ],
    "final": [
        ("knocks", "shared", "both", False),
        ("creep", "separate", "actions", False),
        ("echo", 2, "both", False),
        ("held", 3, "both", True),
        ("sluggish", "separate", "both", False),
        ("tremor", "shared", "actions", False),
    ],
}
SEEN_NOISES = ["moving-average", "autoregressive", "tremor", "held", "bursts", "sluggish", "drift"]
PLANT_NOISES = {"development": SEEN_NOISES, "final": [*SEEN_NOISES, "knocks", "creep", "echo"]}
PLANTS = {
    "noise into the state": {"confounding": "state"},
    "noise through the action": {"confounding": "action"},
    "noise on the sensors": {"confounding": "sensors"},
    "strong feedback": {"strong_feedback": True},
    "hidden context": {"context": True},
    "heavy tails": {"heavy_tails": True},
    "clipped actions": {"action_limit": 1.0},
    "raw units, redundant columns": {"raw_units": True, "redundant_columns": 6},
    "20 columns": {"states": 20},
    "one long episode": {"episode_steps": STEPS},
    "many short episodes": {"episode_steps": 25},
}
UNCONFOUNDED_COLUMNS = (1, 2, 3, 5, 8, 12, 20, 50, 100, 500)


@dataclass(frozen=True)
class Case:
    kind: str
    environment: str
    options: dict
    seed: int
    steps: int = STEPS


def _stream(part, name):
    return np.random.default_rng([PARTS[part], *name.encode()])


def _seeds(part, count):
    return range(1000 * PARTS[part], 1000 * PARTS[part] + count)


def robots(part, seeds):
    """Each robot under each noise, with one time scale and size for a cell's seeds."""
    rng, cells = _stream(part, "robots"), []
    for robot in ROBOTS:
        for kind, sources, on, heavy in ROBOT_NOISES[part]:
            options = {"noise_kind": kind, "noise_sources": sources, "noise_on": on}
            options |= {"heavy_tails": heavy, "k": int(rng.integers(4, 16))}
            options["noise"] = round(float(rng.uniform(0.008, 0.012)), 4)
            cells.append((f"{kind}, {sources}, {on}" + ", heavy" * heavy, robot, options))
    return [Case(*cell, seed) for seed in _seeds(part, seeds) for cell in cells]


def paper(part, seeds):
    """The first paper's tasks."""
    tasks = [("paper", name, {}) for name in (*ROBOTS, "ticket")]
    tasks.append(("released", "ticket", {"variant": "released"}))
    return [
        Case(f"{kind}, k={k}", name, options | {"k": k}, seed)
        for seed in _seeds(part, seeds)
        for kind, name, options in tasks
        for k in (1, 5, 10, 20)
    ]


def plants(part, seeds):
    """A new random system, noise and time scale for every case."""
    rng, cases = _stream(part, "random plants"), []
    for seed in _seeds(part, seeds):
        for kind, fixed in PLANTS.items():
            drawn = {
                "system": int(rng.integers(10**6)),
                "confounding": str(rng.choice(["state", "action"])),
                "noise_kind": str(rng.choice(PLANT_NOISES[part])),
                "k": int(rng.integers(2, 13)),
            }
            cases.append(Case(kind, "synthetic", drawn | fixed, seed))
    return cases


def unconfounded(part, seeds):
    """White noise that acts on the plant, or lasting noise that is only in the log."""
    rng, cases = _stream(part, "unconfounded plants"), []
    for seed in _seeds(part, seeds):
        for columns in UNCONFOUNDED_COLUMNS:
            lasting = bool(rng.random() < 0.3)
            options = {
                "system": int(rng.integers(10**6)),
                "states": columns,
                "confounding": "none",
                "noise_kind": str(rng.choice(PLANT_NOISES[part])) if lasting else "white",
                "k": int(rng.integers(2, 13)) if lasting else 1,
                "strong_feedback": not lasting and bool(rng.random() < 0.5),
                "heavy_tails": bool(rng.random() < 0.2),
                "redundant_columns": 6 * int(columns < 10 and rng.random() < 0.3),
            }
            cases.append(Case(f"{columns} columns", "synthetic", options, seed, 6000))
    return cases


SUITES = {suite.__name__: suite for suite in (robots, paper, plants, unconfounded)}
