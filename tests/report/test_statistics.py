import numpy as np
import pytest
from scipy import stats

from confoundry.report import statistics

FIRST = np.array(
    [[0.1, 0.9, 0.5], [0.3, 1.2, 0.5], [0.2, 0.7, -0.4], [0.6, 1, 0.8], [0, 0.95, 0.45]]
)
SECOND = np.array(
    [[0.2, 0.4, 0.5], [0.1, 0.9, 0.3], [0.2, 0.8, 0.1], [0.4, 0.3, 0.9], [-0.2, 0.6, 0.2]]
)


def coverage(intervals, truth):
    _, low, high = intervals
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_a_means_interval_covers_what_it_says(seeds):
    values = np.random.default_rng(seeds).normal(3, 2, size=(seeds, 4000))
    assert 0.935 < coverage(statistics.mean_and_interval(values), 3) < 0.965


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interquartile_means_does_though_tasks_share_their_seeds_luck(seeds):
    rng = np.random.default_rng(seeds)
    scores = rng.normal(size=(500, seeds, 4)) + rng.normal(size=(500, seeds, 1)) + [-2, -1, 1, 2]
    assert 0.92 < coverage(np.array([*map(statistics.interquartile_mean, scores)]).T, 0) < 0.98


def test_the_probability_of_improvements_does():
    pairs = np.random.default_rng(0).normal(size=(500, 2, 5, 4))
    estimates = [statistics.probability_of_improvement(a + 0.5, b) for a, b in pairs]
    assert 0.92 < coverage(np.array(estimates).T, stats.norm.cdf(0.5 / np.sqrt(2))) < 0.98


def test_winning_every_run_of_a_few_is_not_certainty():
    value, low, high = statistics.probability_of_improvement(FIRST + 9, SECOND)
    assert (value, high) == pytest.approx((1, 1))
    assert 0.5 < low < 0.9


def test_the_aggregates_are_those_that_rliable_gives():
    """The figures are from rliable 1.2.0."""
    assert statistics.interquartile_mean(FIRST)[0] == pytest.approx(0.55)
    assert statistics.probability_of_improvement(FIRST, SECOND)[0] == pytest.approx(0.68)
    profile = statistics.performance_profile(FIRST, np.array([0, 0.5, 1]))[0]
    assert profile == pytest.approx([0.86666667, 0.46666667, 0.06666667])


@pytest.mark.parametrize(
    ("ours", "theirs", "second"),
    [
        (statistics.paired_difference, stats.ttest_rel, SECOND[:, 1]),
        (
            statistics.unpaired_difference,
            lambda *samples: stats.ttest_ind(*samples, equal_var=False),
            SECOND[:3, 1],
        ),
    ],
)
def test_differences_are_scipys(ours, theirs, second):
    found, expected = ours(FIRST[:, 1], second), theirs(FIRST[:, 1], second)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.estimate[1:] == pytest.approx(expected.confidence_interval())


@pytest.mark.filterwarnings("error")
def test_one_seed_has_no_interval_and_equal_values_no_difference():
    one = FIRST[:1]
    for estimate in (
        statistics.mean_and_interval(one[:, 0]),
        statistics.interquartile_mean(one),
        statistics.probability_of_improvement(one, one),
        statistics.unpaired_difference(one[:, 0], FIRST[:, 0]).estimate,
    ):
        assert np.isnan(estimate).tolist() == [False, True, True]
    assert statistics.paired_difference(FIRST[:, 0], FIRST[:, 0]).p_value == 1
