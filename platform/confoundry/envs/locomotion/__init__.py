"""Hopper, HalfCheetah and Ant with a hidden target speed and noise of horizon k."""
