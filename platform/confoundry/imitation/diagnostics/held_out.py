"""Comparing policies on a log alone, by episodes that they never saw."""

from dataclasses import replace

import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.innovations import state_innovations
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.noise_model import prediction_error
from confoundry.imitation.problem import Problem
from confoundry.policy.policy import Policy

MIN_EPISODES = 8


def split_log(
    log: Demonstrations, share: float, seed: int
) -> tuple[Demonstrations, Demonstrations]:
    """A part to learn from, and about `share` to hold out. A few long episodes are cut up first."""
    if len(log.lengths) < MIN_EPISODES:
        pieces = [part for n in log.lengths for part in np.array_split(range(n), MIN_EPISODES)]
        lengths = np.array([len(piece) for piece in pieces if len(piece)])
        log = replace(log, lengths=lengths, terminated=None, truncated=None)
        log = replace(log, final_observations=None, episode_ids=None)
    order = np.random.default_rng(seed).permutation(len(log.lengths))
    held = np.clip(round(share * len(order)), 1, len(order) - 1)
    return log.select(order[held:]), log.select(order[:held])


def held_out_scores(policy: Policy, log: Demonstrations, k: int) -> dict[str, float]:
    """Error against the log rewards copying the noise; the other measures do not."""
    predicted = policy.predict(log).reshape(len(log), -1)
    if log.action_labels is not None:
        accuracy = float(np.mean((predicted == log.logged_actions).all(axis=1)))
        return {"accuracy": accuracy, "held_out_criterion": 1 - accuracy}
    problem = Problem(log)
    residuals = problem.actions - problem.tensor(problem.action_scaler(predicted))
    moments = MomentTest(problem, k)(residuals)
    error = prediction_error(problem, residuals, state_innovations(problem))
    # A noise model can mimic a wrong slope, so what the older history predicts counts as error too.
    variance = np.exp(2 * error / residuals.shape[1])
    return {
        "held_out_criterion": error + residuals.shape[1] * moments.effect / variance,
        "moment_statistic": moments.statistic,
        "moment_effect": moments.effect,
        "logged_mse": np.mean((predicted - log.actions) ** 2),
        "autocorrelation_at_k": Autocorrelation.of(problem, residuals, k).values[k],
        "tested_k": k,
    }
