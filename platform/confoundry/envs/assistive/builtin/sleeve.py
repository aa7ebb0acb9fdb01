"""How far a sleeve's opening has come up an arm."""

import numpy as np

from confoundry.envs.assistive.geometry import UP, cross, norm, unit


def encircles(loop: np.ndarray, start: np.ndarray, end: np.ndarray) -> bool:
    """Whether the (N, 3) closed `loop` winds round the segment, with its centre alongside it."""
    axis, offsets = unit(end - start), loop - start
    if not 0 <= (offsets @ axis).sum() <= len(loop) * norm(end - start):
        return False
    first = unit(cross(axis, UP if abs(axis[2]) < 0.9 else np.array([1.0, 0, 0])))
    seen = offsets @ first + 1j * (offsets @ cross(axis, first))
    before = seen[np.arange(-1, len(seen) - 1)]
    return abs(np.angle(before * seen.conj()).sum()) > np.pi


def progress(
    opening: np.ndarray, shoulder: np.ndarray, elbow: np.ndarray, wrist: np.ndarray, hand: float
) -> float:
    """Metres up the arm; or, off the arm, minus the distance to the fingertips.

    `hand` is the hand's radius.
    """
    outward = unit(wrist - elbow)
    tip, behind_elbow = wrist + 2 * hand * outward, elbow - hand * outward
    forearm, centre = norm(tip - behind_elbow), opening.sum(axis=0) / len(opening)
    if encircles(opening, behind_elbow, shoulder + hand * unit(shoulder - elbow)):
        beyond = norm(centre - elbow)
        return forearm + (beyond if beyond < norm(shoulder - elbow) else 0.0)
    from_tip = norm(centre - tip)
    return from_tip if from_tip < forearm and encircles(opening, tip, behind_elbow) else -from_tip
