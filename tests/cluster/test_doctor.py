"""`confoundry doctor` on this machine. test_submit.py runs it on a cluster."""

import ast
import inspect
from importlib.metadata import distributions

import pytest
from packaging.utils import canonicalize_name

from confoundry.cli import main
from confoundry.experiment.cluster import doctor, node_checks
from confoundry.experiment.tracking.ports import free_port

HERE = {canonicalize_name(one.name): one.version for one in distributions()} | {"python": "3.14.0"}


def faults(findings):
    return {one.check: (one.status, one.detail) for one in findings if one.status != doctor.OK}


def test_each_mismatch_of_versions_is_named():
    assert faults(doctor.judge_versions("node", HERE)) == {}
    old = HERE | {"python": "3.11.9", "ray": "2.9.0", "torch": "2.99.0+cpu", "confoundry": "0.0.1"}
    del old["mujoco"]
    found = faults(doctor.judge_versions("node", old))
    assert found["Python"] == ("problem", "python is 3.11.9, and we need >=3.14")
    assert found["Ray"][1].startswith("ray is 2.9.0")
    assert found["libraries"][1].startswith("mujoco is missing")
    assert "torch" not in found["libraries"][1]
    assert found["Confoundry"] == ("warning", "0.0.1")


def test_a_missing_compiler_a_dead_server_and_a_bad_bucket_come_with_their_fixes(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{(port := free_port())}")
    monkeypatch.setitem(doctor.THOROUGH, "GPU", doctor.Check("print('none')", "", ""))
    findings = doctor.examine(None, "bucket")
    found = faults(findings)
    assert found["compiler"] == ("warning", "there is no no-such-compiler")
    assert found["MLflow"] == ("warning", f"http://127.0.0.1:{port} gives no answer")
    assert found["storage"][0] == "problem"
    assert "Write s3://BUCKET/FOLDER" in found["storage"][1]
    assert not {"Python", "Ray", "MuJoCo", "disk"} & set(found)
    assert all(one.fix for one in findings if one.status != doctor.OK)


def test_the_checks_parse_on_the_old_python_that_they_are_to_expose():
    programs = [doctor.VERSIONS, *(check.program for check in doctor.QUICK.values())]
    for source in (inspect.getsource(node_checks), *programs):
        assert ast.parse(source, feature_version=(3, 10)).body


def test_windows_is_refused_in_a_sentence(monkeypatch, capsys):
    monkeypatch.setattr(main.platform, "system", lambda: "Windows")
    with pytest.raises(SystemExit, match="2"):
        main.main()
    assert "runs on Linux and macOS, not on Windows" in capsys.readouterr().err
