"""The dimensions of a patient's body, in metres. The averages are those of Assistive Gym."""

from typing import NamedTuple

from confoundry.envs.assistive.context import Patient


class Segment(NamedTuple):
    """A capsule."""

    radius: float
    length: float


class Anatomy(NamedTuple):
    """A body's segments and the distances between them, in metres."""

    # These capsules lie sideways, so a patient's height does not lengthen them.
    chest: Segment
    shoulder: Segment
    waist: Segment
    hips: Segment

    neck: Segment
    upper_arm: Segment
    forearm: Segment
    hand: Segment
    thigh: Segment
    shin: Segment
    foot: Segment

    # Each of these is measured along the spine.
    chest_to_shoulder: float
    chest_to_neck: float
    neck_to_head: float
    chest_to_waist: float
    waist_to_hip: float

    shoulder_offset: float
    """From the spine to the shoulder joint, less the shoulder's radius."""
    mouth_depth: float
    """From the head's pivot forward to the lips."""


SIDEWAYS = ("chest", "shoulder", "waist", "hips")
UNSCALED = ("shoulder_offset", "mouth_depth")
AVERAGE = {
    "male": Anatomy(
        chest=Segment(0.127, 0.056),
        shoulder=Segment(0.106, 0.032),
        waist=Segment(0.1205, 0.049),
        hips=Segment(0.1335, 0.094),
        neck=Segment(0.06, 0.124),
        upper_arm=Segment(0.043, 0.279),
        forearm=Segment(0.033, 0.257),
        hand=Segment(0.043, 0.0),
        thigh=Segment(0.08, 0.424),
        shin=Segment(0.05, 0.403),
        foot=Segment(0.05, 0.215),
        chest_to_shoulder=0.1415,
        chest_to_neck=0.1515,
        neck_to_head=0.137,
        chest_to_waist=0.156,
        waist_to_hip=0.1625,
        shoulder_offset=0.073,
        mouth_depth=0.11,
    ),
    "female": Anatomy(
        chest=Segment(0.127, 0.01),
        shoulder=Segment(0.092, 0.028),
        waist=Segment(0.11, 0.009),
        hips=Segment(0.127, 0.117),
        neck=Segment(0.05, 0.121),
        upper_arm=Segment(0.0355, 0.264),
        forearm=Segment(0.027, 0.234),
        hand=Segment(0.0355, 0.0),
        thigh=Segment(0.0775, 0.391),
        shin=Segment(0.045, 0.367),
        foot=Segment(0.045, 0.195),
        chest_to_shoulder=0.132,
        chest_to_neck=0.132,
        neck_to_head=0.12,
        chest_to_waist=0.15,
        waist_to_hip=0.15,
        shoulder_offset=0.067,
        mouth_depth=0.10,
    ),
}


def anatomy_of(patient: Patient) -> Anatomy:
    """The average body of the patient's sex, scaled by their radius and height."""
    scaled = AVERAGE[patient.gender]._asdict()
    for name, size in scaled.items():
        if isinstance(size, Segment):
            stretch = 1 if name in SIDEWAYS else patient.height
            scaled[name] = Segment(size.radius * patient.radius, size.length * stretch)
        elif name not in UNSCALED:
            scaled[name] = size * patient.height
    return Anatomy(**scaled)
