"""Digests of the code that a trial ran, so that one table never mixes two versions unnoticed."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from confoundry import __version__

type Code = Mapping[str, str]
"""A digest or a version, by the name of a module or a library."""

OURS = "confoundry"
LIBRARIES = ("torch", "numpy", "gymnasium", "mujoco")
THEN = " then "
"""Joins the digests of a trial that began on one version and went on from its checkpoint."""
_PACKAGE = Path(__file__).parents[2]
_CHANGES_NO_RESULT = ("cli/", "report/", "experiment/cluster/", "experiment/tracking/")

_noticed: set[str] = set()
_imported_by: dict[frozenset[str], set[str]] = {}


def digest_now(name: str) -> str | None:
    """What a new process would run under that name; None if it is not there."""
    if name in LIBRARIES:
        return version(name).partition("+")[0]  # CPU and CUDA builds of torch count as one.
    if name == OURS:
        names = sorted(path.relative_to(_PACKAGE).as_posix() for path in _PACKAGE.rglob("*.py"))
        files = [_PACKAGE / name for name in names if not name.startswith(_CHANGES_NO_RESULT)]
        return f"{__version__}-{_digest(files)}"
    return _digest([path]) if (path := _locate(name)) else None


_digest_when_loaded = cache(digest_now)


def running_code(named: frozenset[str]) -> Code:
    """Ours, the libraries', and that of the `named` modules with all that they import.

    Import statements say what belongs to this trial, though its process has served others. What
    is imported by other means, such as Gymnasium's entry points, is noticed as it is loaded.
    """
    if named not in _imported_by:
        _imported_by[named] = _closure(named)
    loaded = sys.modules.keys() - _noticed
    _noticed.update(loaded)
    _imported_by[named].update(name for name in loaded if _is_users(name, named))
    libraries = [name for name in LIBRARIES if name in sys.modules]
    names = [OURS, *libraries, *sorted(_imported_by[named])]
    return {name: digest for name in names if (digest := _digest_when_loaded(name))}


def mixed_code(codes: Iterable[Code]) -> list[str]:
    """The modules and libraries of which these trials ran more than one version."""
    versions: dict[str, set[str]] = {}
    for code in codes:
        for name, digests in code.items():
            versions.setdefault(name, set()).update(digests.split(THEN))
    return [name for name, found in versions.items() if len(found) > 1]


def continued(earlier: Code, later: Code) -> Code:
    """The code of a trial that went on from a checkpoint."""
    changed = {n: d for n, d in later.items() if not earlier.get(n, d).endswith(d)}
    return {**later, **earlier, **{n: f"{earlier[n]}{THEN}{d}" for n, d in changed.items()}}


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:8]


def _top_level(name: str) -> tuple[Path, ...]:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            origin = [spec.origin] if spec.origin and spec.has_location else []
            return tuple(map(Path, spec.submodule_search_locations or origin))
    return ()


def _locate(module: str) -> Path | None:
    """The module's file, found without running its packages."""
    top, *rest = module.split(".")
    places = [root.joinpath(*rest) for root in _top_level(top)]
    files = (file for p in places for file in (p, p / "__init__.py", p.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def _is_users(module: str, named: frozenset[str]) -> bool:
    """Of the installed packages, only those that the experiment names are the user's."""
    top = module.partition(".")[0]
    if top in (OURS, "__main__", *LIBRARIES):
        return False
    return any(top == name.partition(".")[0] for name in named) or _is_loose(top)


@cache
def _is_loose(top: str) -> bool:
    return any(
        not ({"site-packages", "dist-packages"} & set(path.parts))
        and not path.is_relative_to(sysconfig.get_path("stdlib"))
        for path in _top_level(top)
    )


def _closure(named: frozenset[str]) -> set[str]:
    found: set[str] = set()
    waiting = list(named)
    while waiting:
        module = waiting.pop()
        if module and module not in found and _is_users(module, named):
            found.add(module)
            waiting.append(module.rpartition(".")[0])
            if (path := _locate(module)) and path.suffix == ".py":
                waiting += _imports(module, path)
    return found


def _imports(module: str, path: Path) -> Iterator[str]:
    """What any statement in the file may import. Some of the names are not modules."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    source = "." * node.level + (node.module or "")
                    source = importlib.util.resolve_name(source, package)
                    yield from (f"{source}.{alias.name}" for alias in node.names)
