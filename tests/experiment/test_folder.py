"""The results folder's rules, without Ray."""

import json
import math

import pytest
from tests.experiment.runs import CODE, adopted, finished, points

from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Update, failure
from confoundry.experiment.store.folder import CopiedFile, ResultsFolder


def copy_of(folder, modified=math.inf):
    return {n: CopiedFile(modified, lambda c=content: c) for n, content in folder.contents()}


def test_a_restart_replaces_the_steps_after_its_checkpoint(tmp_path):
    folder, (trial,) = adopted(tmp_path)
    folder.record(trial.id, Update(points(1, 2, 3, 4)))
    folder.record(trial.id, Update(points(3, value=9.0)))
    assert [(p["step"], p["total"]) for p in folder.curve(trial.id)] == [(1, 1), (2, 1), (3, 9)]


def test_success_clears_the_checkpoint_and_the_error_but_failure_keeps_them(tmp_path):
    folder, (trial,) = adopted(tmp_path)
    folder.record(trial.id, Update(checkpoint=b"state", files={"error.txt": b"trace"}))
    folder.record(trial.id, failure("no"))
    assert folder.checkpoint(trial.id) == b"state"
    folder.record(trial.id, finished())
    assert {p.name for p in folder.trial_path(trial.id).iterdir()} == {"result.json", "code.json"}


def test_a_trial_may_be_dropped_only_while_it_holds_no_work(tmp_path):
    folder, trials = adopted(tmp_path, seeds=3)
    folder.record(trials[1].id, Update(checkpoint=b"state", code=CODE))
    folder.record(trials[2].id, failure("no"))
    uid = folder.manifest()["uid"]
    assert adopted(tmp_path, seeds=2)[0].manifest()["uid"] == uid
    with pytest.raises(ConfoundryError, match="no trial 'zero seed=1'"):
        adopted(tmp_path, seeds=1)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(ConfoundryError, match="holds other"), ResultsFolder(tmp_path).claimed():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_later_format_is_refused(tmp_path):
    folder, _ = adopted(tmp_path)
    (folder.path / "experiment.json").write_text(json.dumps(folder.manifest() | {"version": 2}))
    with pytest.raises(ConfoundryError, match="later release"):
        folder.manifest()


def test_a_url_is_not_taken_for_a_folder():
    with pytest.raises(ConfoundryError, match="--storage"):
        ResultsFolder.named("s3:/bucket/folder", "name")


def test_a_copy_lists_each_result_after_its_files(tmp_path):
    folder, (trial,) = adopted(tmp_path)
    folder.record(trial.id, finished(files={"weights.png": b""}))
    names = [name.rpartition("/")[2] for name, _ in folder.contents()]
    assert (names[0], names[-1], "weights.png" in names) == ("experiment.json", "result.json", True)


def test_absorbing_takes_new_work_and_keeps_finished_and_later_work(tmp_path):
    (ours, trials), (theirs, _) = (adopted(tmp_path / name, seeds=3) for name in "ab")
    ours.record(trials[0].id, finished(score=1.0))
    theirs.record(trials[0].id, failure("no"))
    for trial in trials[1:]:
        ours.record(trial.id, Update(checkpoint=b"later"))
    theirs.record(trials[1].id, finished(score=2.0))
    theirs.record(trials[2].id, Update(checkpoint=b"earlier"))
    uid = ours.manifest()["uid"]
    ours.absorb(copy_of(theirs, modified=0))
    assert [ours.result(trial.id)["metrics"]["score"] for trial in trials[:2]] == [1.0, 2.0]
    assert [ours.checkpoint(trial.id) for trial in trials] == [None, None, b"later"]
    assert ours.manifest()["uid"] == uid


def test_no_file_is_written_outside_the_folder(tmp_path):
    folder, (trial,) = adopted(tmp_path)
    stray = {"trials/../../stray": CopiedFile(0, lambda: b"")}
    with pytest.raises(ConfoundryError, match="leads out"):
        folder.absorb(copy_of(folder) | stray)
    with pytest.raises(ConfoundryError, match="leads out"):
        folder.record(trial.id, Update(files={"../../../stray": b""}))
    assert not (tmp_path / "stray").exists()
