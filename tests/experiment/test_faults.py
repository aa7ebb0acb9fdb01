"""Whatever interrupts a run, the same command finishes it and nothing is lost or doubled."""

import os
import signal
import subprocess

import psutil
import pytest
from tests.experiment.runs import (
    BC,
    assert_whole,
    finish,
    logged_steps,
    mlflow_runs,
    rows,
    wait_until,
)

from confoundry.experiment.store.folder import ResultsFolder


def statuses(project):
    return sorted(run.info.status for run in mlflow_runs(project.out).values())


def test_kill_then_ctrl_c_then_a_dead_trial(project):
    """One story, since each start of Ray costs seconds."""
    project.write(methods=["zero", project.counting], seeds=2)
    project.plant("hang-0-2", "hang-0-4", "die-1-5")

    driver = project.start_run()
    project.wait_for("hang-0-2", driver)
    assert "Another run is writing" in project.run(status=2)
    project.call("report", project.out)
    assert [row["method"] for row in rows(project.out)] == ["zero"]
    driver.kill()
    finish(driver, -signal.SIGKILL)
    # Ray's agents would stay for a minute by themselves.
    wait_until(lambda: not project.processes(), seconds=45)
    assert statuses(project) == ["FINISHED", "KILLED"]

    driver = project.start_run()
    project.wait_for("hang-0-4", driver)
    os.killpg(driver.pid, signal.SIGINT)
    assert "the same command resumes" in finish(driver, 130)
    wait_until(lambda: not project.processes(), seconds=10)
    assert statuses(project) == ["FINISHED", "KILLED"]

    output = project.run()
    assert "4 trials, 1 already finished" in output
    assert "counting seed=1: its process died" in output
    assert project.processes() == []
    assert_whole(project, project.out)
    assert [float(row["resumed_from"]) for row in rows(project.out)[1::2]] == [4, 5]
    assert [row["resumed"] for row in rows(project.out)] == ["False", "True"] * 2


@pytest.mark.slow
def test_termination_stops_a_run_as_ctrl_c_does(project):
    project.plant("hang-0-5")
    driver = project.start_run()
    project.wait_for("hang-0-5", driver)
    driver.terminate()
    output = finish(driver, 130)
    assert ("the same command resumes" in output, "SIGTERM" in output) == (True, False)
    wait_until(lambda: not project.processes(), seconds=10)
    assert statuses(project) == ["KILLED"]
    project.run()
    assert [(row["status"], float(row["resumed_from"])) for row in rows(project.out)] == [("ok", 5)]


@pytest.mark.slow
def test_rays_memory_monitor_ends_a_run_with_a_message(project):
    memory, room = psutil.virtual_memory(), 4 * 2**30
    threshold = (memory.total - memory.available + room) / memory.total
    project.plant("hang-0-2")
    driver = project.start_run(RAY_memory_usage_threshold=str(threshold))
    project.wait_for("hang-0-2", driver)
    ballast = b"x" * (room + 2**30)
    assert "ran out of memory" in finish(driver, 2)
    del ballast


@pytest.mark.slow
def test_a_trial_that_always_dies_fails_alone(project):
    project.write(seeds=2)
    project.plant("die-0-0.always")
    assert "seed=0 failed: Its process died 3 times" in project.run(status=1)
    assert [row["status"] for row in rows(project.out)] == ["failed", "ok"]
    assert statuses(project) == ["FAILED", "FINISHED"]


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk")
def test_a_full_disk(project):
    project.write(methods=[BC, project.counting | {"checkpoint_bytes": 2_000_000}], seeds=2)
    project.plant("hang-0-2")
    disk = project.out.parent
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    try:
        driver = project.start_run()
        hanging = project.wait_for("hang-0-2", driver)
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(16 * 2**20))
        hanging.unlink()
        assert "No space left on device" in finish(driver, 2)
        assert project.processes() == []
        assert "No space left on device" in project.run(status=2)

        (disk / "filler").unlink()
        project.run()
        assert_whole(project, project.out)
        assert float(rows(project.out)[1]["resumed_from"]) == 2
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
def test_a_killed_env_runner_costs_no_step(project):
    steps, batch = 256 * 200, 256
    ppo = {"name": "ppo", "steps": steps, "batch_size": batch, "epochs": 1, "compile": False}
    project.write(methods=[ppo | {"env_runners": 2, "cpus_per_runner": 0.5}])
    folder, trial = ResultsFolder(project.out), project.plan().trials[0].id
    driver = project.start_run("--cpus", "2")
    wait_until(lambda: folder.curve(trial) or driver.poll() is not None)
    runners = [p for p in project.processes() if "EnvRunner" in " ".join(p.cmdline())]
    assert len(runners) == 2
    runners[0].kill()
    assert "its process died" not in finish(driver, 0)

    curve, every_step = folder.curve(trial), list(range(batch, steps + 1, batch))
    assert [point["step"] for point in curve] == every_step
    assert min(point["healthy_runners"] for point in curve) == 1
    run = mlflow_runs(project.out)[trial]
    assert logged_steps(project.out, run, "train/healthy_runners") == every_step
    assert run.info.status == "FINISHED"
    assert project.processes() == []
