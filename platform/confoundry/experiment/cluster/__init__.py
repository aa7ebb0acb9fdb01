"""Running experiments on a Ray cluster from another machine."""
