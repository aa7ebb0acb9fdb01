"""From a log and a method's name to a policy."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError
from confoundry.imitation.methods import NO_DISCRETE, OFFLINE_METHODS, NetworkMethod, OfflineMethod
from confoundry.imitation.problem import Problem
from confoundry.imitation.training import Trainer
from confoundry.method import Log
from confoundry.policy.policy import Policy


def fit(demonstrations: Demonstrations, method: str = "auto", *, seed: int = 0, **options: Any):
    return OFFLINE_METHODS.load(method).parse(options, method).fit(demonstrations, seed)


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def fit_network(
    method: NetworkMethod, demonstrations: Demonstrations, seed: int, log: Log
) -> Policy:
    with one_thread():
        problem = Problem(demonstrations, seed, method.device)
        estimate = importlib.import_module(f"confoundry.imitation.{method.module}").estimate
        return problem.policy(estimate(Trainer(problem, method, log), method.k or 1), {})
