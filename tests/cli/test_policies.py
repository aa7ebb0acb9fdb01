import json
import sys
import time

import pandas as pd
import pytest

import confoundry
from confoundry.cli.main import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["confoundry", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return stopped.value.code or 0, printed.out + printed.err

    assert command("demos ticket --set k=3 --episodes 4 --out log.csv")[0] == 0
    return command


def test_from_a_log_to_a_scored_policy(command, tmp_path):
    status, printed = command("fit log.csv --out policy --set epochs=3")
    assert status == 0
    assert all(part in printed for part in ("Verdict:", "Slope", "Plain cloning", "k="))
    found = json.loads((tmp_path / "policy" / "diagnostics.json").read_text())
    assert found["reasons"][0] in (tmp_path / "policy" / "report.html").read_text()
    status, printed = command("evaluate policy --env ticket --set k=3 --episodes 5 --json")
    environment = confoundry.get_environment("ticket", k=3)
    expected = confoundry.evaluate(confoundry.load_policy("policy"), environment, 5)
    assert json.loads(printed) == expected


@pytest.mark.parametrize("line", ["evaluate random --env", "demos --out new.csv"])
def test_an_environment_that_hangs_is_ended(line, command, monkeypatch):
    kind = type(confoundry.get_environment("ticket").make_vector(1))
    monkeypatch.setattr(kind, "step", lambda *_: time.sleep(600))
    status, printed = command(f"{line} ticket --timeout 1")
    assert (status, "no progress for 1 seconds" in printed) == (2, True)


def test_fit_never_replaces_a_policy_unasked(command, tmp_path):
    weights = tmp_path / "policy" / "weights.safetensors"
    command("demos synthetic --set episode_steps=20 --episodes 4 --out log.csv --force")
    command("fit log.csv --out policy --method bc --set epochs=1")
    before = weights.read_bytes()
    status, printed = command("fit log.csv --out policy --method bc --seed 1")
    assert (status, "--force" in printed) == (2, True)
    assert command("fit log.csv --out policy --k 900 --force")[0] == 2
    assert weights.read_bytes() == before
    assert command("fit log.csv --out policy --method bc --seed 1 --set epochs=1 --force")[0] == 0
    assert weights.read_bytes() != before


def test_an_untidy_file_gives_the_same_policy(command, tmp_path):
    table = pd.read_csv("log.csv").sample(frac=1, random_state=0)
    table["step"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(table["step"], unit="s")
    table.columns = table.columns.str.upper()
    table.to_csv("untidy.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    for name in ("log", "untidy"):
        assert command(f"fit {name}.csv --out {name} --set epochs=2")[0] == 0
    clean, untidy = (tmp_path / name / "weights.safetensors" for name in ("log", "untidy"))
    assert clean.read_bytes() == untidy.read_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --out p", "absent.csv"),
        ("fit log.csv --out p --method dmlil", "Did you mean 'dml-il'"),
        ("fit log.csv --out p --k 0", "greater than or equal to 1"),
        ("fit log.csv --out p --set epoch=3", "Did you mean 'epochs'"),
        ("fit log.csv --out p --set method=bc", "no option 'method'"),
        ("evaluate . --env ticket", "not a policy"),
        ("evaluate . --env ticket --video film.txt", ".mp4"),
        ("demos Pendulum-v1 --out p.npz", "no expert"),
        ("demos ticket --out log.csv", "already exists"),
        ("run quickstar", "Did you mean 'quickstart'"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(command, line, message):
    status, printed = command(line)
    assert status == 2
    assert message in printed
    assert printed.count("\n") == 1


def test_list_names_everything(command):
    status, printed = command("list")
    assert status == 0
    assert all(name in printed for name in ("half-cheetah", "ppo-cts", "auto", "quickstart"))
