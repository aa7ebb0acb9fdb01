"""From an experiment file to its trials, with every check made before any compute."""

import copy
import itertools
import math
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from confoundry.data.sources import READERS
from confoundry.envs.catalog import ENVIRONMENTS, get_environment
from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError, suggest
from confoundry.experiment.spec.catalog import METHODS, get_method
from confoundry.experiment.spec.document import Document, read_document
from confoundry.experiment.spec.experiment import MAX_TRIALS, Demos, ExperimentSpec
from confoundry.experiment.spec.inputs import digest_path, module_files
from confoundry.experiment.spec.keys import apply_override, assign, expand_names
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.spec.tuning import plan_tuning
from confoundry.method import Method
from confoundry.options import KeyPath

SWEEPABLE = ("env", "demos.", "methods.", "evaluation.")
_LABEL = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,100}")


@dataclass(frozen=True)
class Experiment:
    """A validated experiment file, and its trials in the order in which they run."""

    path: Path
    spec: ExperimentSpec
    trials: list[Trial]


def shipped_experiments() -> dict[str, Path]:
    """The files that `confoundry run` finds by name."""
    package = Path(__file__).parents[2]
    # A wheel holds them inside the package; a checkout, at its top.
    folder = next(f for f in (package, package.parents[1]) if (f / "experiments").is_dir())
    return {path.stem: path for path in sorted((folder / "experiments").glob("*.yaml"))}


def find_experiment(name: str | Path) -> Path:
    """A file, or else a shipped experiment of that name."""
    path = Path(name)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return path
    shipped = shipped_experiments()
    if str(name) not in shipped:
        hint = suggest(str(name), shipped)
        raise ConfoundryError(f"There is no file or shipped experiment named '{name}'. {hint}")
    return shipped[str(name)]


def load_experiment(name: str | Path, overrides: Sequence[str] = ()) -> Experiment:
    """Read, validate and plan a file or a shipped experiment. Each override is KEY=VALUE."""
    document = read_document(find_experiment(name))
    folder = str(document.path.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)
    expand_names(document.values)
    document.values.setdefault("name", document.path.stem)
    for override in overrides:
        apply_override(document, override)
    return _Planner(document).plan()


class _Planner:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.digest = cache(digest_path)
        self.code_digests = cache(self._code_digests)
        self.swept_places: dict[KeyPath, str] = {}

    def plan(self) -> Experiment:
        with self.blaming():
            spec = ExperimentSpec.parse(self.document.values, "the experiment")
        seeds = range(spec.seeds) if isinstance(spec.seeds, int) else spec.seeds
        self.check_grid(spec, spec.seeds if isinstance(spec.seeds, int) else len(seeds))
        trials: dict[str, Trial] = {}
        for combination in itertools.product(*spec.sweep.values()):
            for trial in self.cell(dict(zip(spec.sweep, combination, strict=True)), seeds):
                trials.setdefault(trial.id, trial)
        searches = {t.search_id: t.tuning.trials for t in trials.values() if t.tuning}
        with self.blaming("methods"):
            _check_size(len(trials) + sum(searches.values()))
        return Experiment(self.document.path, spec, list(trials.values()))

    @contextmanager
    def blaming(self, *prefix: str | int) -> Iterator[None]:
        """Put the file and the line before any error about the keys under `prefix`."""
        try:
            yield
        except ConfoundryError as error:
            path = (*prefix, *getattr(error, "path", ()))
            swept = [key for place, key in self.swept_places.items() if path[: len(place)] == place]
            where = self.document.where(("sweep", swept[-1]) if swept else path)
            raise ConfoundryError(f"{where}: {error}") from error

    def check_grid(self, spec: ExperimentSpec, seed_count: int) -> None:
        size = math.prod(map(len, spec.sweep.values())) * len(spec.methods) * seed_count
        with self.blaming("sweep" if spec.sweep else "seeds"):
            _check_size(size)
        lists = {("sweep", key): values for key, values in spec.sweep.items()}
        for path, values in [*lists.items(), (("seeds",), spec.seeds)]:
            with self.blaming(*path):
                if isinstance(values, list) and len(set(map(repr, values))) < len(values):
                    raise ConfoundryError(f"'{path[-1]}' lists a value twice. Keep one.")
                if path[0] == "sweep" and not path[-1].startswith(SWEEPABLE):
                    raise ConfoundryError(
                        f"'{path[-1]}' cannot be swept. Start the key with env., demos., methods. "
                        "or evaluation., as in env.k."
                    )

    def cell(self, swept: dict[str, Any], seeds: Sequence[int]) -> Iterator[Trial]:
        values = copy.deepcopy({k: v for k, v in self.document.values.items() if k != "sweep"})
        self.swept_places = {
            place: key
            for key, value in swept.items()
            for place in assign(
                values, key, copy.deepcopy(value), self.document.where(("sweep", key))
            )
        }
        with self.blaming():
            spec = ExperimentSpec.parse(values, "the experiment")
        environment, env_settings = self.environment(spec.env)
        with self.blaming("env"):
            files = environment.files() if environment else {}
            file_digests = {key: self.digest(path) for key, path in files.items()}
        demos, demo_settings = self.demos(spec.demos)
        methods: dict[str, Trial] = {}
        for index, entry in enumerate(spec.methods):
            with self.blaming("methods", index):
                name, options = _split_name(entry)
                label = _label(options.pop("label", None), name, taken=methods)
                tune = options.pop("tune", None)
                method = get_method(name, **options)
                _check_fit(name, method, environment, demos)
                own_files = {key: self.digest(path) for key, path in method.files().items()}
            keys = {k for p, k in self.swept_places.items() if p[0] != "methods" or p[1] == index}
            env, expert = env_settings.get("name"), env_settings.get("expert")
            divergence = getattr(method, "divergence", None)
            code = self.code_digests(name, env, expert, demos.reader, divergence)
            settings: dict[str, Any] = {
                "env": env_settings,
                "demos": demo_settings,
                "method": {"name": name, **_recorded_options(method, environment)},
                "evaluation": spec.evaluation.model_dump(),
                "code": code | file_digests | own_files,
            }
            tuning = None
            if tune is not None:
                with self.blaming("methods", index, "tune"):
                    tuning = plan_tuning(tune, name, method, options, environment)
                    if tuning.seed in seeds:
                        raise ConfoundryError("its 'seed' is a reported one. Give it another.")
                settings["tune"] = tuning.model_dump(mode="json", exclude_none=True)
                for option in tuning.space:
                    settings["method"].pop(option, None)
            own = {key: value for key, value in swept.items() if key in keys}
            methods[label] = Trial(
                label, method, environment, demos, spec.evaluation, 0, own, settings, tuning
            )
        for seed, trial in itertools.product(seeds, methods.values()):
            yield replace(trial, seed=seed, settings=trial.settings | {"seed": seed})

    def environment(self, entry: dict | None) -> tuple[Environment | None, dict[str, Any]]:
        if entry is None:
            return None, {}
        with self.blaming("env"):
            name, options = _split_name(entry)
            environment = get_environment(name, **options)
            environment.check()
        return environment, {"name": name, **environment.model_dump(mode="json")}

    def demos(self, demos: Demos) -> tuple[Demos, dict[str, Any]]:
        """The settings hold a file's digest, not its path, so that a project can be moved."""
        settings = demos.model_dump(exclude_none=True)
        with self.blaming("demos"):
            if demos.path is not None and {"episodes", "policy"} & demos.model_fields_set:
                raise ConfoundryError("give either 'path', or 'episodes' to record; not both.")
        if demos.reader is not None and ":" in demos.reader:
            with self.blaming("demos", "reader"):
                READERS.load(demos.reader)
        for key in ("path", "policy"):
            if key in settings:
                path = (self.document.path.parent / Path(settings[key]).expanduser()).resolve()
                with self.blaming("demos", key):
                    settings[key] = f"{path.name} (sha256 {self.digest(path)})"
                demos = demos.model_copy(update={key: str(path)})
        return demos, settings

    def _code_digests(
        self, method: str, env: str | None, expert: str | None, reader: str | None, *more: object
    ) -> dict[str, str]:
        targets = [METHODS.target(method), env and ENVIRONMENTS.target(env), expert, *more]
        targets.append(reader and READERS.target(reader))
        return {name: self.digest(path) for name, path in module_files(targets).items()}


def _check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise ConfoundryError(
            f"the grid has {trials:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Split it into several experiments."
        )


def _split_name(entry: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    options = dict(entry)
    name = options.pop("name", None)
    if not isinstance(name, str):
        raise ConfoundryError("this entry needs a 'name'. `confoundry list` shows the choices.")
    return name, options


def _recorded_options(method: Method, environment: Environment | None) -> dict[str, Any]:
    resolved = method if environment is None else method.resolved(environment)
    return resolved.model_dump(mode="json", exclude=set(method.unrecorded))


def _label(given: Any, name: str, taken: dict) -> str:
    if given is not None and not (isinstance(given, str) and _LABEL.fullmatch(given.strip())):
        raise ConfoundryError(
            f"the label {given!r} will not do. Write one line of up to 100 characters, in quotes."
        )
    label = name if given is None else unicodedata.normalize("NFC", given.strip())
    if label in taken:
        raise ConfoundryError(f"'{label}' is listed twice. Give one of them a 'label'.")
    return label


def _check_fit(name: str, method: Method, environment: Environment | None, demos: Demos) -> None:
    if environment is None:
        if method.needs_environment or demos.path is None:
            other = "" if method.needs_environment else ", or a log with 'demos: {path: ...}'"
            raise ConfoundryError(f"'{name}' needs an environment. Add 'env:'{other}.")
        return
    try:
        method.check(environment)
        recorded = method.uses_demonstrations and not (demos.path or demos.policy)
        if recorded and not environment.has_expert:
            raise ConfoundryError("It has no expert to record. Add 'demos: {path: ...}'.")
    except ConfoundryError as error:
        raise ConfoundryError(f"'{name}' does not fit this environment. {error}") from error
