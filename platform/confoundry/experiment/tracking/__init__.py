"""MLflow, TensorBoard and gauges."""
