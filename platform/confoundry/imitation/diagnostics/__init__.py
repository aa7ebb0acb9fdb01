"""Tests, effects and the verdict. They take a policy and a log, and no estimator's insides."""
