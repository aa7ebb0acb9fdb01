"""One file for each offline estimator: its options, and its loss. None imports torch early."""
