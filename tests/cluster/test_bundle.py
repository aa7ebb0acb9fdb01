"""What `submit` ships."""

import os
import sys
import zipfile

import pytest
from tests.experiment.runs import BC, Project

from confoundry.envs.assistive import locate_upstream as locate
from confoundry.errors import ConfoundryError
from confoundry.experiment.cluster import bundle
from confoundry.experiment.cluster.bundle import read_bundle, write_bundle


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [p for p in sys.path if not p.endswith("project")])
    monkeypatch.delitem(sys.modules, "own", raising=False)
    (tmp_path / "log.csv").write_text("episode,obs,action\n0,0,0\n")
    return Project(tmp_path, demos={"path": "../log.csv"}, methods=[BC, "ppo"], seeds=2)


def unpacked(project, monkeypatch, **options):
    write_bundle(project.plan(), project.root / "job.zip", **options)
    zipfile.ZipFile(project.root / "job.zip").extractall(folder := project.root / "job")
    monkeypatch.chdir(folder)
    return folder, read_bundle(folder)


def test_trials_arrive_the_same_with_their_files_and_modules(project, monkeypatch):
    (project.source / ".env").write_text("KEY=secret")
    (project.source / "notes.txt").touch()
    (project.source / "maps").mkdir()
    (project.source / "maps" / "town.json").touch()
    folder, arrived = unpacked(project, monkeypatch, include=[project.source / "maps"])
    for before, after in zip(project.plan().trials, arrived.trials, strict=True):
        assert (after.id, after.method) == (before.id, before.method)
        assert after.method.model_fields_set == before.method.model_fields_set
        assert (folder / after.demos.path).read_bytes() == (project.root / "log.csv").read_bytes()
        assert not after.demos.path.startswith("/")
    theirs = {path.name for path in folder.iterdir() if not path.name.startswith("confoundry")}
    assert theirs == {"own.py", "own_helper.py", "maps"}
    assert (folder / "confoundry" / "report" / "templates" / "sweep.html").exists()


def test_a_named_assistive_gym_travels_too(project, monkeypatch):
    package = project.root / "gym" / "assistive_gym"
    for name in (*locate.VERSION_1_FILES, "envs/env.py", "envs/feeding.py", "envs/assets/bed.urdf"):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).touch()
    monkeypatch.setattr(locate, "find_spec", lambda name: name)  # As if pybullet were installed.
    env = {"name": "feeding", "backend": "assistive-gym", "path": str(package.parent)}
    project.write(env=env, methods=["random"])
    folder, arrived = unpacked(project, monkeypatch)
    assert arrived.trials[0].id == project.plan().trials[0].id
    assert folder in locate.find_copy(arrived.trials[0].environment.path, "feeding").parents


def test_a_file_that_a_method_names_travels_too(project, monkeypatch):
    (project.source / "reading.py").write_text(
        "import pathlib, own\n"
        "class Reading(own.Counting):\n"
        "    start: str\n"
        "    def files(self):\n"
        "        return {'start': pathlib.Path(self.start)}\n"
    )
    project.write(methods=[{"name": "reading:Reading", "start": str(project.root / "log.csv")}])
    folder, arrived = unpacked(project, monkeypatch)
    assert folder in (folder / arrived.trials[0].method.start).resolve(strict=True).parents


def test_too_large_a_file_is_named_and_can_be_left_on_a_shared_disk(project, monkeypatch):
    log = project.root / "log.csv"
    log.write_bytes(os.urandom(3 * 2**20))
    monkeypatch.setattr(bundle, "MAX_BYTES", 2 * 2**20)
    with pytest.raises(ConfoundryError, match=r"the largest is \S*log.csv.*--shared"):
        unpacked(project, monkeypatch)
    assert unpacked(project, monkeypatch, shared=[log])[1].trials[0].demos.path == str(log)
