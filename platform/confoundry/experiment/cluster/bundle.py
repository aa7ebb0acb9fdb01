"""Everything that a job needs, as one zip: its trials, this package, and the user's files.

The trials are planned before they leave, so each keeps its id though its files have new paths.
"""

import json
import pkgutil
import site
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import confoundry
from confoundry.data.sources import files_under, is_pattern, pattern_root
from confoundry.envs.assistive.locate_upstream import find_copy
from confoundry.envs.assistive.specs import Assistive
from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError
from confoundry.experiment.spec.experiment import ExperimentSpec
from confoundry.experiment.spec.plan import Experiment
from confoundry.experiment.spec.trial import Trial
from confoundry.options import Options

PLAN = "confoundry-plan.json"
PACKAGE = Path(confoundry.__file__).parent
MAX_BYTES = 100 * 2**20  # The most that Ray's dashboard accepts.
PACKED = "confoundry-options"


def write_bundle(
    experiment: Experiment, archive: Path, include: Sequence[Path] = (), shared: Sequence[Path] = ()
) -> None:
    """`include` names more files to ship. Whatever is under `shared` is on every node already."""
    inputs = _Inputs([path.expanduser().resolve() for path in shared])
    trials = [vars(inputs.relocated(trial)) for trial in experiment.trials]
    plan = {"spec": experiment.spec.model_dump(mode="json"), "trials": trials}
    sources = {**_user_modules(experiment), **inputs.shipped, PACKAGE: PACKAGE.name}
    for path in include:
        if not path.exists():
            raise ConfoundryError(f"--include {path}: there is no such file or folder.")
        home, whole = experiment.path.resolve().parent, path.resolve()
        sources[whole] = str(whole.relative_to(home if home in whole.parents else whole.parent))
    files = {name: file for path, top in sources.items() for name, file in _files(path, top)}
    settings: dict[str, Any] = {"compresslevel": 1, "strict_timestamps": False}
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, **settings) as bundle:
        bundle.writestr(PLAN, json.dumps(plan, default=_packed))
        for name, file in files.items():
            bundle.write(file, name)
            if archive.stat().st_size > MAX_BYTES:
                largest = max(
                    sources, key=lambda p: sum(f.stat().st_size for _, f in _files(p, ""))
                )
                raise ConfoundryError(
                    f"The job's files are over Ray's limit of {MAX_BYTES / 2**20:.0f} MiB, zipped; "
                    f"the largest is {largest}. Put it at that same path on every node, as with "
                    "'file_mounts' in the cluster file, and name it with --shared."
                )


def read_bundle(folder: Path) -> Experiment:
    """The experiment, from an unpacked bundle that is the current folder and on `sys.path`."""
    unpacked = cache(_unpacked)  # Trials share their options.
    plan = json.loads(
        (folder / PLAN).read_bytes(),
        object_hook=lambda fields: unpacked(*fields[PACKED]) if PACKED in fields else fields,
    )
    trials = [Trial(**fields) for fields in plan["trials"]]
    return Experiment(folder / PLAN, ExperimentSpec.model_validate(plan["spec"]), trials)


def _packed(options: Options) -> dict[str, list[str]]:
    kind = f"{type(options).__module__}:{type(options).__qualname__}"
    # An option that was not given must stay so: a preset may fill it in.
    return {PACKED: [kind, options.model_dump_json(exclude_unset=True)]}


def _unpacked(kind: str, given: str) -> Options:
    try:
        options = pkgutil.resolve_name(kind).model_validate_json(given)
    except ImportError as error:
        raise ConfoundryError(
            f"The cluster cannot load {kind}: {error}. Install it in the cluster file's "
            "'setup_commands', or ship it with --include."
        ) from error
    if isinstance(options, Environment):
        options.check()
    return options


class _Inputs:
    """Gives each log, policy and copy of Assistive Gym a place in the bundle."""

    def __init__(self, shared: list[Path]) -> None:
        self.shared = shared
        self.shipped: dict[Path, str] = {}

    def place(self, path: Path) -> str:
        if any(path.is_relative_to(root) for root in self.shared):
            return str(path)
        if not is_pattern(path):
            name = f"confoundry-inputs/{len(self.shipped)}/{path.name}"
            return self.shipped.setdefault(path, name)
        root, folder = pattern_root(path), f"confoundry-inputs/{len(self.shipped)}"
        if path not in self.shipped:
            self.shipped[path] = f"{folder}/{path.relative_to(root)}"
            self.shipped |= {f: f"{folder}/{f.relative_to(root)}" for f in files_under(path)}
        return self.shipped[path]

    def relocated(self, trial: Trial) -> Trial:
        method, environment = trial.method, trial.environment
        paths = trial.demos.model_dump(include={"path", "policy"}, exclude_none=True)
        demos = self._moved(trial.demos, {key: Path(path) for key, path in paths.items()})
        named = {key: path.resolve() for key, path in method.files().items() if key in vars(method)}
        if isinstance(environment, Assistive) and environment.backend == "assistive-gym":
            copy = find_copy(environment.path, environment.task)
            environment = self._moved(environment, {"path": copy})
        method = self._moved(method, named)
        return replace(trial, method=method, environment=environment, demos=demos)

    def _moved[T: Options](self, options: T, paths: dict[str, Path]) -> T:
        return options.model_copy(update={key: self.place(path) for key, path in paths.items()})


def _user_modules(experiment: Experiment) -> dict[Path, str]:
    """The named modules that pip did not install, with the neighbours that they may import."""
    names = {name.partition(".")[0] for t in experiment.trials for name in t.settings["code"]}
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    found: list[Path] = []
    for spec in filter(None, map(find_spec, sorted(names))):
        for path in map(Path, spec.submodule_search_locations or [str(spec.origin)]):
            if any(path.is_relative_to(root) for root in installed):
                continue
            found.append(path)
            if path.resolve().parent in (experiment.path.resolve().parent, Path.cwd()):
                found += path.parent.glob("*.py")
                found += [marker.parent for marker in path.parent.glob("*/__init__.py")]
    return {path: path.name for path in found}


def _files(path: Path, name: str) -> Iterator[tuple[str, Path]]:
    """Hidden files stay behind: they hold history, environments and keys."""
    if path.is_file():
        yield name, path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            if not child.name.startswith(".") and child.name != "__pycache__":
                yield from _files(child, f"{name}/{child.name}")
