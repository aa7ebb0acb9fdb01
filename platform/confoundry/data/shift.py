"""Realigning a log whose actions were written down early or late."""

from dataclasses import replace

import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError


def shift_actions(log: Demonstrations, shift: int) -> Demonstrations:
    """Give each step its own action, within each episode.

    Args:
        log: a log whose row t holds the action of step t - `shift`.
        shift: 1 if each row holds the action of the step before, -1 if of the step after.

    Returns:
        The log without the |`shift`| steps at one end of each episode that have no action left.
    """
    if not shift:
        return log
    if abs(shift) >= log.lengths.max():
        raise ConfoundryError(
            f"An action shift of {shift} leaves no steps: the longest episode of {log.source} has "
            f"{log.lengths.max()}. Pass a smaller --action-shift."
        )
    time = log.time + shift
    lost = (time < 0) | (time >= log.lengths[log.episode_of_row])
    notice = (
        f"Actions are moved {abs(shift)} step{'s' * (abs(shift) > 1)} "
        f"{'earlier' if shift > 0 else 'later'}. That leaves out {lost.sum():,} rows, at the "
        f"{'ends' if shift > 0 else 'starts'} of episodes."
    )
    actions = np.roll(log.actions, -shift, axis=0)
    return replace(log, actions=actions, notices=(*log.notices, notice)).without_rows(lost)
