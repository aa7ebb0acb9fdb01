"""Every writer replaces only its own files, and wholly or not at all."""

import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from confoundry import ConfoundryError
from confoundry.cli.main import main
from confoundry.files import FolderKind, writing_folder

POLICY = Path(__file__).parent / "released" / "policies" / "bc"
FIT = "fit log.npz --method bc --k 1 --set epochs=1 --out"
FOLDER_WRITERS = ["demos synthetic --episodes 1 --out", f"export {POLICY} --mlflow", FIT]
FILE_WRITERS = {
    "a.npz": "demos synthetic --episodes 1 --out",
    "a.csv": "convert log.npz --out",
    "a.parquet": f"predict {POLICY} log.npz --out",
    "a.onnx": f"export {POLICY} --onnx",
    "a.gif": f"evaluate {POLICY} --env synthetic --video",
}


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["confoundry", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, capsys.readouterr().err

    assert command("demos synthetic --set episode_steps=20 --episodes 4 --out log.npz")[0] == 0
    return command


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def plant(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text("mine")


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("writer", [*FOLDER_WRITERS, "run three-state --out"])
def test_a_detour_through_a_missing_folder_does_not_hide_the_users_files(writer, command):
    plant("proj/thesis.txt")
    assert command(f"{writer} proj/typo/..")[0] == 2
    assert [path.name for path in Path("proj").iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(("name", "writer"), FILE_WRITERS.items(), ids=FILE_WRITERS)
def test_nor_a_file(name, writer, command):
    plant(name)
    status, message = command(f"{writer} typo/../{name}")
    assert (status, "--force" in message, Path(name).read_text()) == (2, True, "mine")


@pytest.mark.parametrize("writer", FOLDER_WRITERS, ids=["minari", "mlflow", "fit"])
def test_force_keeps_what_the_user_added_to_our_folder(writer, command):
    assert command(f"{writer} out-v0")[0] == 0
    plant("out-v0/notes.txt", "out-v0/data/raw.csv")
    names = contents("out-v0").keys()
    assert command(f"{writer} out-v0 --force")[0] == 0
    assert contents("out-v0").keys() == names
    assert Path("out-v0/notes.txt").read_text() == Path("out-v0/data/raw.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("writer", "name"),
    [(FIT, "policy.json"), (FIT, "report.html"), (FOLDER_WRITERS[1], "MLmodel")],
    ids=["policy", "report", "model"],
)
def test_force_keeps_a_strangers_file_that_has_one_of_our_names(writer, name, command):
    plant(f"out/{name}")
    assert command(f"{writer} out --force")[0] == 2
    assert contents("out") == {Path(name): b"mine"}


def test_a_fit_that_runs_out_of_space_leaves_the_old_policy_and_its_report(command):
    assert command(f"{FIT} out")[0] == 0
    before = contents("out")
    sizes = sorted(map(len, before.values()))
    for limit in (sizes[0] // 2, (sizes[-1] + sizes[-2]) // 2):
        with file_size_limit(limit):
            status, message = command(f"{FIT} out --seed 1 --force")
        assert (status, "File too large" in message) == (2, True)
        assert contents("out") == before


@pytest.mark.parametrize("fatal", range(5))
def test_an_interruption_between_any_two_moves_restores_the_folder(fatal, tmp_path, monkeypatch):
    kind = FolderKind("a pair", ("a", "b"), reports=("about",))
    plant(*(tmp_path / name for name in ("a", "b", "about")))
    before, rename, calls = contents(tmp_path), Path.rename, []

    def failing(source, target):
        calls.append(source)
        if (tmp_path / "a").exists():
            assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
        if len(calls) == fatal + 1:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(KeyboardInterrupt), writing_folder(tmp_path, kind, True) as draft:
        for name in kind.markers:
            (draft / name).write_text("new")
    assert contents(tmp_path) == before


def test_a_replaced_folder_stays_private_and_loses_its_outdated_report(tmp_path):
    plant(tmp_path / "a", tmp_path / "about")
    (tmp_path / "a").chmod(0o600)
    with writing_folder(tmp_path, FolderKind("one", ("a",), ("about",)), True) as draft:
        (draft / "a").write_text("new")
    assert contents(tmp_path) == {Path("a"): b"new"}
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_file_in_the_place_of_a_folder_is_refused(tmp_path):
    plant(tmp_path / "out")
    with (
        pytest.raises(ConfoundryError, match="is a file"),
        writing_folder(tmp_path / "out", FolderKind("one", ("a",)), True),
    ):
        pass
