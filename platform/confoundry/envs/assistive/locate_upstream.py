"""Finding the user's copy of Assistive Gym, without importing it."""

import os
from importlib.util import find_spec
from pathlib import Path

from confoundry.errors import ConfoundryError

PATH_VARIABLE = "ASSISTIVE_GYM_PATH"
PACKAGE = "assistive_gym"
MODULES = {"feeding": "feeding", "drinking": "drinking", "bathing": "bed_bathing"}
VERSION_1_FILES = ("config.ini", "envs/agents/jaco.py", "envs/agents/pr2.py", "envs/agents/tool.py")
WAYS_OUT = (
    f"Set `path` under `env`, or {PATH_VARIABLE}, to a copy of Assistive Gym 1.0; "
    "or use `backend: mujoco`, which needs none."
)


def find_copy(path: str | None, task: str) -> Path:
    """The package's folder, once it is known to be able to run `task` here."""
    if task not in MODULES:
        raise ConfoundryError(
            f"Assistive Gym's {task} task needs the cloth of its authors' fork of pybullet, and "
            "this adapter drives stock pybullet. Use `backend: mujoco` for this task."
        )
    package = _package_folder(path or os.environ.get(PATH_VARIABLE))
    for name in (*VERSION_1_FILES, f"envs/{MODULES[task]}.py"):
        if not (package / name).is_file():
            raise ConfoundryError(
                f"The Assistive Gym in {package} is not version 1.0: it has no {name}. {WAYS_OUT}"
            )
    if not (package / "envs" / "assets").is_dir():
        raise ConfoundryError(f"The Assistive Gym in {package} lacks envs/assets. {WAYS_OUT}")
    if find_spec("pybullet") is None:
        raise ConfoundryError("`backend: assistive-gym` needs pybullet. Run: pip install pybullet")
    return package


def _package_folder(given: str | None) -> Path:
    if not given:
        installed = find_spec(PACKAGE)
        if installed is None or not installed.submodule_search_locations:
            raise ConfoundryError(f"Found no copy of Assistive Gym. {WAYS_OUT}")
        given = next(iter(installed.submodule_search_locations))
    folder = Path(given).expanduser().resolve()
    for candidate in (folder / PACKAGE, folder):
        if (candidate / "envs" / "env.py").is_file():
            return candidate
    raise ConfoundryError(f"There is no Assistive Gym in {folder}. {WAYS_OUT}")
