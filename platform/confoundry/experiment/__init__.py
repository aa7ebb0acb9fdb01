"""From an experiment file to trials, Tune, MLflow and results.csv."""
