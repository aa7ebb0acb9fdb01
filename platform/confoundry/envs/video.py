"""Filming one episode, with or without a screen."""

import ctypes.util
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from confoundry.errors import ConfoundryError
from confoundry.files import check_file, replacing

if TYPE_CHECKING:
    from confoundry.envs.environment import Environment
    from confoundry.envs.rollout import Actor

MAX_FRAMES_PER_SECOND = 30
MAX_STEPS = 10_000
INSTALL_RENDERER = "On Debian or Ubuntu: apt-get install libosmesa6. With a GPU, set MUJOCO_GL=egl."


def prepare_video(path: Path, overwrite: bool) -> None:
    """Check the destination and choose a renderer. MuJoCo reads the choice when it is imported."""
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise ConfoundryError(f"{path}: name a video that ends in .mp4 or .gif.")
    check_file(path, overwrite)
    headless = sys.platform == "linux" and not os.environ.get("DISPLAY")
    if headless and ctypes.util.find_library("OSMesa"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")
    elif headless and ctypes.util.find_library("EGL"):
        os.environ.setdefault("MUJOCO_GL", "egl")


def record_video(environment: Environment, actor: Actor, path: Path, seed: int = 0) -> None:
    """Film one episode of `actor`, as the .mp4 or .gif at `path`."""
    import imageio
    from gymnasium.vector import SyncVectorEnv

    with environment.make() as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise ConfoundryError("This environment has nothing to draw. Leave out --video.")
        rate = env.metadata.get("render_fps", MAX_FRAMES_PER_SECOND)
    stride = max(1, round(rate / MAX_FRAMES_PER_SECOND))
    gif = path.suffix.lower() == ".gif"
    timing = {"duration": 1000 * stride / rate, "loop": 0} if gif else {"fps": rate / stride}
    with (
        closing(SyncVectorEnv([lambda: environment.make("rgb_array")])) as envs,
        replacing(path) as draft,
        imageio.get_writer(draft, **timing) as writer,
    ):
        observations: Any = envs.reset(seed=seed)[0]
        controller = actor(envs, seed)
        for step in range(MAX_STEPS):
            if step % stride == 0:
                try:
                    frame: Any = envs.envs[0].render()
                except Exception as error:
                    advice = "" if "install" in str(error) else f" {INSTALL_RENDERER}"
                    raise ConfoundryError(f"Cannot render: {error}.{advice}") from error
                writer.append_data(frame)
            observations, _, terminated, truncated, _ = envs.step(controller(observations))
            if terminated[0] or truncated[0]:
                break
