import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from confoundry import load_demonstrations, load_policy
from confoundry.cli.main import main

POLICY = Path(__file__).parents[1] / "policy" / "fixtures" / "version-1"
LOG = """\
Trip,Clock,GAP,Speed
=b,1,21,9
a,08,19,12
a,03,20,10
=b,0,22,8
a,04,18,11
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run in a folder that holds log.csv. Returns the exit status and all that was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("log.csv").write_text(LOG)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["confoundry", *map(str, arguments)])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, " ".join("".join(capsys.readouterr()).split())

    return run


COLUMNS = ("--episode", "trip", "--step", "clock", "--obs", "speed", "--action", "gap")


def test_inspect_prints_what_was_understood(command):
    status, printed = command("inspect", "log.csv", *COLUMNS, "--continuous", "--json")
    summary = json.loads(printed)
    assert (status, summary["episodes"], summary["steps"], summary["discrete"]) == (0, 3, 5, False)
    assert summary["observations"][0]["max"] == 12
    assert "1 gap in 'Clock'" in command("inspect", "log.csv", *COLUMNS)[1]


def test_a_users_text_is_not_markup(command):
    Path("odd.csv").write_text("obs[/bold],action\n1,[red]\n2,[/x]\n")
    assert "[/x] (1), [red] (1)" in command("inspect", "odd.csv")[1]
    status, printed = command("inspect", "odd.csv", "--action", "[/b]")
    assert status == 2
    assert "no column '[/b]'" in printed


def test_inspect_needs_no_torch(tmp_path):
    (tmp_path / "log.csv").write_text("obs,action\n1,2\n")
    script = (
        "import sys; from confoundry.cli.data import inspect; assert 'numpy' not in sys.modules;"
        "inspect(sys.argv[1]); print({'torch', 'ray', 'mlflow', 'minari'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "log.csv"])
    assert printed.strip().endswith(b"set()")


def test_predict_finds_the_fitted_columns_and_writes_the_logs_own_keys(command):
    status, printed = command("predict", POLICY, "log.csv", "--out", "out.csv")
    assert status == 0
    assert "split at 1 gap" in printed
    written = pd.read_csv("out.csv", dtype={"step": str})
    assert list(written.columns) == ["episode", "step", "throttle"]
    assert written.episode.tolist() == ["'=b", "'=b", "a", "a", "a"]
    assert written.step.tolist() == ["0", "1", "03", "04", "08"]
    windows = [[8, 22, 8, 22], [8, 22, 9, 21], [10, 20, 10, 20], [10, 20, 11, 18], [12, 19, 12, 19]]
    expected = load_policy(POLICY).act_on_windows(np.reshape(windows, (5, 2, 2)))
    np.testing.assert_allclose(written[["throttle"]], expected, rtol=1e-6)


def test_predict_names_a_missing_column_and_takes_other_names(command):
    command("predict", POLICY, "log.csv", "--out", "expected.csv")
    Path("new.csv").write_text(LOG.replace("GAP", "distance"))
    predict = ("predict", POLICY, "new.csv", "--out", "out.csv")
    status, printed = command(*predict)
    assert status == 2
    assert "new.csv has no column 'gap'" in printed
    assert "takes 2 observations" in command(*predict, "--obs", "speed")[1]
    assert not Path("out.csv").exists()
    assert command(*predict, "--obs", "speed,distance")[0] == 0
    assert Path("out.csv").read_text() == Path("expected.csv").read_text()


@pytest.mark.parametrize(
    "start", [("predict", POLICY, "log.csv"), ("convert", "log.csv", *COLUMNS)]
)
def test_an_output_replaces_a_file_only_when_forced_and_never_its_input(start, command):
    Path("out.csv").write_text("mine")
    Path("link.csv").symlink_to("log.csv")
    assert command(*start, "--out", "out.csv")[0] == 2
    assert Path("out.csv").read_text() == "mine"
    assert command(*start, "--out", "out.csv", "--force")[0] == 0
    for name in ("log.csv", "link.csv"):
        assert command(*start, "--out", name, "--force")[0] == 2
    assert Path("log.csv").read_text() == LOG


@pytest.mark.parametrize("name", ["log.npz", "trips-v0"])
def test_a_converted_log_predicts_the_same(name, command):
    columns = ("--episode", "trip", "--step", "clock", "--obs", "gap,speed", "--action", "clock")
    assert command("convert", "log.csv", "--out", name, *columns)[0] == 0
    assert load_demonstrations(name).observation_names == ("gap", "speed")
    for data, out in ((name, "a.csv"), ("log.csv", "b.csv")):
        command("predict", POLICY, data, "--out", out)
    assert pd.read_csv("a.csv").throttle.equals(pd.read_csv("b.csv").throttle)


def test_export_writes_both_kinds_and_keeps_what_is_there(command):
    assert command("export", POLICY)[0] == 2
    assert command("export", POLICY, "--onnx", "policy.onnx", "--mlflow", "model")[0] == 0
    assert Path("policy.onnx").stat().st_size > 0
    assert load_policy("model").spec == load_policy(POLICY).spec
    assert command("export", POLICY, "--onnx", "policy.onnx")[0] == 2
    assert command("export", POLICY, "--mlflow", "model")[0] == 2
    assert command("export", "model", "--mlflow", "model", "--force")[0] == 2


def test_every_command_takes_an_action_shift(command):
    shifted = (*COLUMNS, "--continuous", "--action-shift", "1")
    assert "2 episodes, 2 steps" in command("inspect", "log.csv", *shifted)[1]
    assert command("convert", "log.csv", "--out", "out.csv", *shifted)[0] == 0
    assert pd.read_csv("out.csv")[["speed", "gap"]].to_numpy().tolist() == [[8, 21], [10, 18]]


def test_an_output_never_replaces_a_file_that_a_glob_reads(command):
    assert command("convert", "*.csv", "--out", "log.csv", "--force", *COLUMNS)[0] == 2
    assert Path("log.csv").read_text() == LOG
