"""Follows pages of the manual in the current folder, as a reader would: manual.py PAGE...

A block after "`NAME.py`:" is saved as that module, and a YAML block under its `name`. The other
blocks run. One process and one Ray serve them all, since starting those is most of their time.
"""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from confoundry.cli.main import main
from confoundry.experiment.events import Listener
from confoundry.experiment.run import runner
from confoundry.experiment.run.ray_session import ray_session

BLOCK = re.compile(r"(?:`(\w+\.\w+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


class NoMirror(Listener):
    """In place of MLflow's, which has its own tests and would be a third of the time here."""

    def __init__(self, folder):
        self.finish = self.wait = lambda: None


def follow(page, stack):
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            Path(name).write_text(text)
        elif language == "yaml":
            Path(f"{re.match(r'name: (.+)', text)[1]}.yaml").write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), {})
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                if re.fullmatch(r"confoundry [^|&<>$*]*", line):
                    call(shlex.split(line, comments=True), stack)
                else:
                    subprocess.run(["sh", "-ec", line], check=True)


def call(words, stack):
    print("$", *words, flush=True)
    if words[1] == "run" and "--check" not in words:
        stack.enter_context(ray_session([Path.cwd()], cpus=1))
    sys.argv = words
    try:
        main()
    except SystemExit as stopped:
        if stopped.code:
            raise


if __name__ == "__main__":
    sys.path[0] = str(Path.cwd())
    runner.Mirror = NoMirror
    with ExitStack() as stack:
        for page in sys.argv[1:]:
            follow(Path(page), stack)
