"""Learn policies from demonstrations with hidden confounders."""

import pkgutil
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that `confoundry --help` does not wait for torch.
_PUBLIC = {
    "ConfoundryError": "errors",
    "Demonstrations": "data.demonstrations",
    "load_demonstrations": "data.load",
    "save_demonstrations": "data.save",
    "Policy": "policy.policy",
    "PolicySpec": "policy.storage",
    "load_policy": "policy.policy",
    "Environment": "envs.environment",
    "get_environment": "envs.catalog",
    "record_demonstrations": "envs.rollout",
    "evaluate": "envs.scoring",
    "Method": "method",
    "Task": "method",
    "Learned": "method",
    "OfflineMethod": "imitation.methods",
    "NetworkMethod": "imitation.methods",
    "HistoryMethod": "imitation.methods",
    "Trainer": "imitation.training",
    "Problem": "imitation.problem",
    "fit": "imitation.fitting",
    "diagnose": "imitation.diagnostics.diagnosis",
    "load_results": "experiment.store.results",
    "run_experiment": "experiment.run.runner",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'confoundry' has no attribute {name!r}")
    return pkgutil.resolve_name(f"confoundry.{_PUBLIC[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
