"""From a log and a method to a policy that carries its own diagnostics."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError
from confoundry.imitation import auto
from confoundry.imitation.bc import clone
from confoundry.imitation.diagnostics import Choice, diagnose
from confoundry.imitation.horizon import Autocorrelation, longest_lag
from confoundry.imitation.methods import (
    NO_DISCRETE,
    Auto,
    Bc,
    NetworkMethod,
    offline_method,
)
from confoundry.imitation.problem import Problem
from confoundry.imitation.survey import GENEROUS_K, Survey, survey
from confoundry.imitation.training import Trainer
from confoundry.method import Log, discard
from confoundry.policy.policy import Policy


def fit(
    demonstrations: Demonstrations,
    method: str = "auto",
    k: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Policy:
    """Learn a policy from a log. `policy.diagnostics` says what was found.

    `k` is the noise horizon, estimated if not given. `options` are the method's own.
    """
    if not isinstance(demonstrations, Demonstrations):
        raise ConfoundryError("fit takes Demonstrations. Call load_demonstrations on a file first.")
    chosen = offline_method(method, options | {"k": k})
    if isinstance(chosen, NetworkMethod):
        return fit_network(chosen, demonstrations, seed, discard, diagnose_as=method)
    return chosen.fit(demonstrations, seed)


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads, and equal seeds then give equal results."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1, user_api="blas"), torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@one_thread()
def fit_network(
    method: NetworkMethod, log: Demonstrations, seed: int, curves: Log, diagnose_as: str = ""
) -> Policy:
    """`auto` always diagnoses. Another method does so, at some cost, if given its name."""
    if log.discrete and not method.handles_discrete:
        raise ConfoundryError(
            f"'{diagnose_as or method.module}' cannot fit this log. {NO_DISCRETE}"
        )
    problem = Problem(log, seed, method.device)
    trainer = Trainer(problem, method, curves)
    if method.k is not None:
        problem.rows(method.k)
    if isinstance(method, Auto):
        choice = auto.choose(Survey(trainer), method.k)
    else:
        choice = _fit_as_asked(trainer, seed, diagnose_as)
    about: dict[str, Any] = {
        "method": diagnose_as or method.module.replace("_", "-"),
        "options": method.model_dump(),
        "seed": seed,
        "episode_column": log.episode_column,
        "step_column": log.step_column,
    }
    if diagnose_as or isinstance(method, Auto):
        about["diagnostics"] = diagnose(problem, choice, k_was_given=method.k is not None)
    return problem.policy(choice.candidates[choice.estimator], about)


def _fit_as_asked(trainer: Trainer, seed: int, name: str) -> Choice:
    problem, method = trainer.problem, trainer.options
    k = method.k or (survey(problem.log, seed, method.device).k if method.uses_k else 1)
    networks = importlib.import_module(f"confoundry.imitation.{method.module}").estimate(trainer, k)
    choice = Choice(name, "it was asked for", {name: networks}, k)
    if not name:
        return choice
    if name != "bc":
        cloned = clone(Trainer(problem, Bc()))
        choice = replace(choice, candidates={"bc": cloned, name: networks})
    if method.k is None and not method.uses_k and not problem.log.discrete:
        horizon = Autocorrelation.of(problem, problem.residuals(networks)).horizon()
        choice = replace(choice, k=horizon or max(1, min(GENEROUS_K, longest_lag(problem))))
    return choice
