"""A module that no experiment file names, and that is imported only while a trial runs."""

import numpy as np


def draw(seed, step):
    return np.random.default_rng([seed, step]).random()
