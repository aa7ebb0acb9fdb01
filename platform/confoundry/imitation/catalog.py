"""The offline methods by name."""

from typing import Any

from confoundry.errors import ConfoundryError
from confoundry.imitation.estimators.auto import Auto
from confoundry.imitation.estimators.bc import Bc, BcSeq
from confoundry.imitation.estimators.control_function import ControlFunction
from confoundry.imitation.estimators.deepgmm import DeepGmm
from confoundry.imitation.estimators.dfiv import Dfiv
from confoundry.imitation.estimators.dml_il import DmlIl
from confoundry.imitation.estimators.iv import Iv
from confoundry.imitation.estimators.prediction_error import PredictionError, PredictionErrorIv
from confoundry.imitation.estimators.residuil import Residuil
from confoundry.imitation.methods import OfflineMethod
from confoundry.registry import Registry

_FAMILY = (Auto, Bc, PredictionError, PredictionErrorIv, ControlFunction)
_BASELINES = (BcSeq, Residuil, DmlIl, Dfiv, DeepGmm, Iv)
OFFLINE_METHODS = Registry(
    "method", {kind.name: f"{kind.__module__}:{kind.__name__}" for kind in (*_FAMILY, *_BASELINES)}
)


def offline_method(name: str, options: dict[str, Any]) -> OfflineMethod:
    """The method of this name, or `module:Class`, with its options checked."""
    kind = OFFLINE_METHODS.load(name)
    if not (isinstance(kind, type) and issubclass(kind, OfflineMethod)):
        raise ConfoundryError(f"'{name}' must be a subclass of confoundry.OfflineMethod.")
    return kind.parse(options, f"the method '{name}'")
