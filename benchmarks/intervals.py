"""How often the report's 95% intervals hold the true value, by simulation.

With rliable installed, it also checks our aggregates against that library's, and gives the
coverage of its stratified bootstrap.
"""

from importlib.util import find_spec

import numpy as np
from scipy import stats

from confoundry.report import statistics

SEEDS = (2, 3, 5, 10)
REPEATS = 2000
TASK_LEVELS = np.array([-1.0, -0.2, 0.2, 1.0])
SHAPES = {
    "normal": stats.norm(),
    "skewed (exponential)": stats.expon(),
    "very skewed (lognormal)": stats.lognorm(1),
    "one seed in five fails": stats.Mixture(
        [stats.Normal(mu=0, sigma=0.05), stats.Normal(mu=1, sigma=0.05)], weights=[0.2, 0.8]
    ),
}
rng = np.random.default_rng(2026)


def draw(shape, *size):
    if isinstance(shape, stats.Mixture):
        return shape.sample(size, rng=rng)
    return shape.rvs(size, random_state=rng)


def show(name, interval, truth, repeats=REPEATS):
    shares = []
    for seeds in SEEDS:
        low, high = np.array([interval(seeds)[-2:] for _ in range(repeats)]).T
        shares.append(f"{np.mean((low <= truth) & (truth <= high)):.0%}")
    print(f"| {name} | {' | '.join(shares)} |", flush=True)


def ours():
    for name, shape in SHAPES.items():

        def tasks(seeds, shape=shape):
            return draw(shape, seeds, len(TASK_LEVELS)) + TASK_LEVELS

        show(
            f"Mean, {name}",
            lambda n, shape=shape: statistics.mean_and_interval(draw(shape, n)),
            shape.mean(),
        )
        truth = stats.trim_mean(tasks(10**6).ravel(), 0.25)
        show(f"IQM, {name}", lambda n: statistics.interquartile_mean(tasks(n)), truth, 1000)
    show(
        "Paired difference, normal",
        lambda n: statistics.paired_difference(*rng.normal(size=(2, n)) + rng.normal(size=n))[0],
        0,
    )
    show(
        "Probability of improvement of 0.64, normal",
        lambda n: statistics.probability_of_improvement(
            rng.normal(0.5, size=(n, 4)), rng.normal(size=(n, 4))
        ),
        stats.norm.cdf(0.5 / np.sqrt(2)),
    )


def beside_rliable():
    from rliable import library, metrics

    worst = 0.0
    for _ in range(200):
        first, second = rng.normal(size=(2, rng.integers(2, 11), rng.integers(2, 9))).round(1)
        thresholds = np.linspace(-2, 2, 9)
        pairs = [
            (statistics.interquartile_mean(first)[0], metrics.aggregate_iqm(first)),
            (
                statistics.probability_of_improvement(first, second)[0],
                metrics.probability_of_improvement(first, second),
            ),
            (
                statistics.performance_profile(first, thresholds)[0],
                library.score_distributions(first, thresholds),
            ),
        ]
        worst = max(worst, *(np.abs(a - b).max() for a, b in pairs))

    def bootstrap(seeds):
        scores = {"": rng.normal(size=(seeds, len(TASK_LEVELS))) + TASK_LEVELS}
        _, intervals = library.get_interval_estimates(
            scores, lambda x: np.array([metrics.aggregate_iqm(x)]), reps=300
        )
        return intervals[""].ravel()

    show("IQM by rliable's bootstrap, normal", bootstrap, 0, 200)
    print(f"\nLargest difference from rliable's aggregates, over 200 matrices: {worst:.1e}")


if __name__ == "__main__":
    print(f"| Seeds | {' | '.join(map(str, SEEDS))} |\n|---|{'--:|' * len(SEEDS)}")
    ours()
    if find_spec("rliable"):
        beside_rliable()
