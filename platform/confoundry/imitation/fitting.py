"""From a log and a method to a policy that carries its own diagnostics."""

from typing import Any

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError
from confoundry.imitation.analysis import Analysis
from confoundry.imitation.catalog import offline_method
from confoundry.imitation.diagnostics.diagnosis import diagnosed
from confoundry.imitation.methods import NetworkMethod
from confoundry.imitation.training import one_thread
from confoundry.policy.policy import Policy


def fit(
    demonstrations: Demonstrations,
    method: str = "auto",
    k: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Policy:
    """Learn a policy from a log. `policy.diagnostics` holds the verdict and the effects.

    Args:
        demonstrations: from `load_demonstrations`.
        method: a name from `confoundry list`, or `module:Class`.
        k: the noise horizon. The default method needs none, and the others get an estimate.
        seed: equal seeds give equal policies.
        options: the method's own.
    """
    return fit_with_analysis(demonstrations, method, seed, options | {"k": k})[0]


@one_thread()
def fit_with_analysis(
    log: Demonstrations, method: str, seed: int, options: dict[str, Any]
) -> tuple[Policy, Analysis]:
    """`fit`, and the analysis behind its diagnostics, from which the report is drawn."""
    if not isinstance(log, Demonstrations):
        raise ConfoundryError("fit takes Demonstrations. Call load_demonstrations on a file first.")
    chosen = offline_method(method, options)
    if isinstance(chosen, NetworkMethod):
        analysis = chosen.analyse(log, seed)
        policy = chosen.fit_analysed(analysis)
    else:
        analysis = Analysis(log, seed)
        policy = chosen.model_copy(update={"k": chosen.given_k}).fit(analysis.every_step, seed)
        policy.spec.about.setdefault("method", method)
    return diagnosed(policy.with_support(analysis.every_step), analysis, chosen.given_k), analysis
