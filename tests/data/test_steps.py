import numpy as np
import pandas as pd
import pytest

from confoundry import load_demonstrations


def table(steps, seed=0, name="step"):
    """Shuffled rows whose observation is their true position."""
    frame = pd.DataFrame({name: steps, "obs": np.arange(len(steps)), "action": 0.5})
    return frame.sample(frac=1, random_state=seed)


def assert_in_order(demos, *lengths):
    assert demos.observations[:, 0].tolist() == list(range(sum(lengths)))
    assert demos.lengths.tolist() == list(lengths)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
        "%Y%m%dT%H%M%S",
    ],
)
def test_timestamps_in_common_spellings_order_the_steps(spelling, read_text):
    times = pd.date_range("2023-12-28", periods=40, freq="7h").strftime(spelling)
    demos = read_text(table(times))
    assert_in_order(demos, 40)
    assert list(map(str, demos.steps)) == list(times)


@pytest.mark.parametrize(
    "steps",
    [
        pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin"),
        pd.date_range("2024-01-01", periods=30, freq="MS"),
        pd.date_range("2024-01-01", periods=30, freq="MS").strftime("%Y-%m"),
        pd.date_range("2024-01-01", periods=30, freq="MS").strftime("%b %Y"),
        pd.date_range("2024-01-20", periods=30).strftime("%Y%m%d"),
        pd.date_range("2024-01-20", periods=30).date,
        pd.bdate_range("2024-01-01", periods=30),
        pd.date_range("2024-01-01 09:00", periods=30, freq="15min").strftime("%H:%M"),
        pd.date_range("2024-01-01 09:00", periods=30, freq="15min").strftime("%I:%M %p"),
        pd.timedelta_range(0, periods=30, freq="5h"),
        1_700_000_000_000_000_000 + np.arange(30),
        np.arange(30) * 0.1,
        np.arange(30) * 5 - 20,
        [f"t{index}" for index in range(30)],
    ],
    ids=lambda steps: str(steps[1]),
)
def test_regular_clocks_have_no_gaps(steps, read_text):
    assert_in_order(read_text(table(steps)), len(steps))
    assert_in_order(load_demonstrations(table(steps)), len(steps))


def test_dates_whose_order_depends_on_the_reading_are_refused(refusal):
    message = refusal(table(["01/02/2024", "02/01/2024", "03/01/2024", "01/03/2024"]))
    assert "column 'step'" in message
    assert "day first or month first" in message


def test_ambiguous_dates_are_read_when_the_order_is_the_same(read_text):
    times = pd.date_range("2024-03-01", periods=20, freq="6h")
    for spelling in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"):
        assert_in_order(read_text(table(times.strftime(spelling))), 20)


@pytest.mark.parametrize("cell", ["soon", "now", "7", "2024-02-30"])
def test_a_step_that_is_not_a_time_is_named(cell, refusal):
    content = f"step,obs,action\n2024-01-01,1,1\n2024-01-02,1,1\n{cell},1,1\n"
    assert f"line 4: column 'step' has '{cell}'" in refusal(content)


def test_a_gap_splits_the_episode_and_keeps_its_id(read_text):
    demos = read_text(table([0, 1, 2, 5, 6, 8]).assign(episode="a"))
    assert_in_order(demos, 3, 2, 1)
    assert demos.episode_ids.tolist() == ["a"] * 3
    assert demos.steps.tolist() == [0, 1, 2, 5, 6, 8]
    assert "2 gaps in 'step', the first between '2' and '5'" in demos.notices[0]


@pytest.mark.parametrize("seed", range(10))
def test_jitter_is_not_a_gap_and_a_missed_sample_is(seed):
    rng = np.random.default_rng(seed)
    ticks = np.arange(500)
    period = 10 ** rng.uniform(-2, 4)
    assert_in_order(load_demonstrations(table((ticks + rng.uniform(-0.3, 0.3, 500)) * period)), 500)
    missed = (np.delete(ticks, 200) + rng.uniform(-0.1, 0.1, 499)) * period
    assert_in_order(load_demonstrations(table(missed)), 200, 299)


def test_events_at_random_times_stay_one_episode():
    demos = load_demonstrations(table(np.random.default_rng(0).exponential(size=2000).cumsum()))
    assert_in_order(demos, 2000)
    assert any("unevenly spaced" in notice for notice in demos.notices)


def test_episodes_may_be_logged_at_different_rates():
    frame = table(np.r_[np.arange(40) * 0.1, np.arange(20) * 2.0]).sort_index()
    assert_in_order(load_demonstrations(frame.assign(episode=frame.obs >= 40)), 40, 20)


def test_a_measurement_called_t_does_not_reorder_the_log(read_text, refusal):
    frame = table(np.random.default_rng(0).normal(size=50), name="T").sort_index()
    assert "may not be the step" in refusal(frame)
    assert_in_order(read_text(frame, step=""), 50)
    assert read_text(frame, obs="obs,T").observations[:, 0].tolist() == list(range(50))


@pytest.mark.parametrize(("shift", "lengths"), [(1, [4, 3]), (-1, [4, 3]), (2, [3, 2])])
def test_an_action_shift_gives_each_step_its_own_action(shift, lengths):
    steps = np.r_[0:5, 0, 0:4]
    frame = pd.DataFrame({"episode": np.repeat([0, 1, 2], [5, 1, 4]), "step": steps, "obs": steps})
    demos = load_demonstrations(frame.assign(action=steps - shift + 0.5), action_shift=shift)
    np.testing.assert_array_equal(demos.actions, demos.observations + 0.5)
    assert (demos.lengths.tolist(), demos.episode_ids.tolist()) == (lengths, [0, 2])
