"""The loader that MLflow models saved by release 0.1.0 name in their MLmodel file."""

from confoundry.experiment.tracking.mlflow_model import _load_pyfunc

__all__ = ["_load_pyfunc"]
