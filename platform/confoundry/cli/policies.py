"""Commands that evaluate and record. Each imports what it needs, to keep `--help` quick."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from confoundry.cli.terminal import console
from confoundry.errors import ConfoundryError

SeedOption = Annotated[int, typer.Option(ge=0, le=2**32 - 1)]
JsonOption = Annotated[bool, typer.Option("--json", description="Print JSON.")]
ForceOption = Annotated[
    bool, typer.Option("--force", description="Replace the output if it exists.")
]
EnvSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", description="An option of the environment, as in k=5."
    ),
]
TimeoutOption = Annotated[
    int, typer.Option(ge=0, le=10**8, description="Seconds that one step may take; 0 for no limit.")
]
ENVIRONMENT_HELP = "A built-in name, a Gymnasium id, or module:factory."


def parse_settings(assignments: list[str] | None, prefix: str) -> dict[str, Any]:
    """Each KEY=VALUE of `--set`, by its key less `prefix`."""
    from confoundry.experiment.spec.keys import parse_assignment

    pairs = map(parse_assignment, assignments or ())
    return {key.removeprefix(prefix): value for key, value in pairs}


def environment_options(assignments: list[str] | None) -> dict[str, Any]:
    """A dotted key, as in patients.male=1, names an option within an option."""
    from confoundry.experiment.spec.keys import assign

    values: dict[str, Any] = {"env": {}}
    for key, value in parse_settings(assignments, "env.").items():
        assign(values, f"env.{key}", value, f"--set {key}")
    return values["env"]


@contextmanager
def _ending_a_hang(seconds: int) -> Iterator[None]:
    from confoundry.envs.rollout import on_step

    def give_up(*_: object) -> None:
        raise ConfoundryError(
            f"The environment made no progress for {seconds} seconds. If it was only slow, raise "
            "--timeout."
        )

    def restart() -> None:
        signal.alarm(seconds)

    earlier = signal.signal(signal.SIGALRM, give_up)
    try:
        restart()
        with on_step.set(restart):
            yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)


def evaluate(
    policy: Annotated[
        str, typer.Argument(description="A saved policy's folder, `expert` or `random`.")
    ],
    env: Annotated[str, typer.Option(description=ENVIRONMENT_HELP)],
    episodes: Annotated[int, typer.Option(ge=1, le=100_000)] = 50,
    seed: SeedOption = 0,
    settings: EnvSettings = None,
    video: Annotated[
        Path | None, typer.Option(description="Film one episode: .mp4 or .gif.")
    ] = None,
    as_json: JsonOption = False,
    timeout: TimeoutOption = 3600,
    force: ForceOption = False,
) -> None:
    """Roll a policy out in an environment, and score it."""
    from confoundry.envs.video import prepare_video, record_video

    if video is not None:
        prepare_video(video, force)
    from confoundry.envs.actors import Playable, as_actor
    from confoundry.envs.catalog import get_environment
    from confoundry.envs.rollout import expert_actor, random_actor
    from confoundry.envs.scoring import evaluate
    from confoundry.policy.policy import load_policy

    environment = get_environment(env, **environment_options(settings))
    environment.check()
    loaded: Playable
    if policy in ("expert", "random") and not Path(policy, "policy.json").exists():
        loaded = expert_actor(environment) if policy == "expert" else random_actor
    else:
        loaded = load_policy(policy)
    with _ending_a_hang(timeout):
        if video is not None:
            record_video(environment, as_actor(loaded, environment), video, seed)
        scores = evaluate(loaded, environment, episodes, seed)
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    for name, value in scores.items():
        console.print(f"{name:<11}{value:.4g}")
    console.print(f"over {episodes} episodes" + (f"; video: {video}" if video else ""))


def demos(
    env: Annotated[str, typer.Argument(description=ENVIRONMENT_HELP)],
    out: Annotated[Path, typer.Option(description="A .npz, .csv or .parquet file.")],
    episodes: Annotated[int, typer.Option(ge=1, le=1_000_000)] = 40,
    seed: SeedOption = 0,
    settings: EnvSettings = None,
    policy: Annotated[
        Path | None, typer.Option(description="Record this saved policy instead of the expert.")
    ] = None,
    timeout: TimeoutOption = 3600,
    force: ForceOption = False,
) -> None:
    """Record an environment's expert, without the hidden context."""
    from confoundry.data.save import save_demonstrations
    from confoundry.envs.actors import as_actor
    from confoundry.envs.catalog import get_environment
    from confoundry.envs.rollout import record_demonstrations
    from confoundry.policy.policy import load_policy

    environment = get_environment(env, **environment_options(settings))
    environment.check()
    actor = None if policy is None else as_actor(load_policy(policy), environment)
    with _ending_a_hang(timeout):
        recorded = record_demonstrations(environment, episodes, seed, actor)
    save_demonstrations(recorded, out, overwrite=force)
    console.print(f"Wrote {episodes} episodes, {len(recorded):,} steps, to {out}.")
