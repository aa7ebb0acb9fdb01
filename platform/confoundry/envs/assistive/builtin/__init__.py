"""Our own MuJoCo models of the four tasks."""
