"""Exact contextual MDPs and the algorithms that need exact frequencies."""
