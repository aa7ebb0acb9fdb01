"""What the four built-in tasks share: the rebuild, the step, the contacts and the preferences."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import mujoco
import numpy as np

from confoundry.envs.assistive.builtin.human import Human, Posture
from confoundry.envs.assistive.builtin.robot import START_SPREAD, Mount, Robot, add_robot
from confoundry.envs.assistive.builtin.room import add_room
from confoundry.envs.assistive.builtin.scene import Part, Scene, Vector
from confoundry.envs.assistive.episode import (
    FRAME_HEIGHT,
    FRAME_WIDTH,
    STEPS_PER_SECOND,
    AssistiveEnv,
)
from confoundry.envs.assistive.geometry import norm
from confoundry.envs.assistive.specs import JOINTS
from confoundry.errors import ConfoundryError

ACTION_WEIGHT = 0.01
HIGH_FORCE = 10.0
DEVICE = Part.ROBOT | Part.TOOL | Part.PAD | Part.CLOTH
OBSTACLES = Part.PATIENT | Part.FURNITURE


class Touch(NamedTuple):
    """A contact. It is between the patient or the furniture, and the geom `other` of `part`."""

    part: int
    other: int
    on_patient: bool
    force: float
    position: np.ndarray


class Outcome(NamedTuple):
    """A task's share of a step's reward.

    Attributes:
        reward: paid under both rewards.
        distance: subtracted under the dense one.
        nontarget_force: the force that does not belong to the task.
        tool_force: the force that is charged in full once it is high.
    """

    reward: float
    distance: float
    success: bool
    nontarget_force: float = 0.0
    tool_force: float = 0.0


class Camera(NamedTuple):
    """A view of `target`, in metres and degrees."""

    target: Vector
    distance: float
    azimuth: float
    elevation: float


class MujocoEnv(AssistiveEnv):
    """Compiles a new model for every patient."""

    mount: ClassVar[Mount]
    camera: ClassVar[Camera]
    substeps: ClassVar[int]
    settling_steps: ClassVar[int] = 3
    _renderer: mujoco.Renderer | None = None

    @abstractmethod
    def posture(self) -> Posture: ...

    @abstractmethod
    def furnish(self, scene: Scene, tool: mujoco.MjsBody) -> None:
        """Add the furniture, the tool and whatever it carries."""

    @abstractmethod
    def prepare(self) -> None:
        """Set up the task in the compiled model, with the robot at its start."""

    @abstractmethod
    def judge(self) -> Outcome:
        """Apply the task's rules after a step."""

    @abstractmethod
    def observe(self) -> np.ndarray: ...

    def begin(self) -> np.ndarray:
        self.close()
        self.start = self.mount.start + self.np_random.uniform(-START_SPREAD, START_SPREAD, 3)
        scene = Scene(1 / (STEPS_PER_SECOND * self.substeps), self.render_mode is not None)
        add_room(scene)
        tool = add_robot(scene, self.mount, self.options.task)
        self.human = Human(scene, self.patient, self.posture(), self.np_random)
        self.furnish(scene, tool)
        self.model = scene.spec.compile()
        self.data = mujoco.MjData(self.model)
        self._base = np.array(self.mount.base)
        # A contact with cloth has geom -1, and so reads the last entry.
        self._parts = np.append(self.model.geom_contype, Part.CLOTH)
        self._limb = slice(JOINTS, JOINTS + len(self.human.rest))
        self._tremor = np.array(self.human.tremor)
        self.data.qpos[self._limb] = self.human.rest
        self.robot = Robot(self.model, self.data)
        self.robot.place(self.mount, self.start)
        self.prepare()
        for _ in range(self.settling_steps):
            self._simulate(np.zeros(JOINTS))
        return self.observe()

    def advance(self, action: np.ndarray) -> tuple[np.ndarray, float, bool]:
        self.data.qfrc_applied[self._limb] = -self._tremor if self.steps % 2 else self._tremor
        self._simulate(action)
        self.peak_force = max(self.peak_force, self.force_on_patient(DEVICE))
        outcome, weights = self.judge(), self.patient.preferences
        reward = (
            outcome.reward
            - ACTION_WEIGHT * norm(action)
            - weights.velocity * self.robot.gripper_speed()
            - weights.nontarget_force * outcome.nontarget_force
            - weights.high_force * outcome.tool_force * (outcome.tool_force >= HIGH_FORCE)
            - outcome.distance * (self.options.reward == "dense")
        )
        return self.observe(), reward, outcome.success

    def _simulate(self, action: np.ndarray) -> None:
        self.robot.command(action)
        self.integrate()
        self.robot.locate()
        self.touches = self._find_touches()

    def integrate(self) -> None:
        """Run the physics for one step of control."""
        mujoco.mj_step(self.model, self.data, self.substeps)

    def _find_touches(self) -> list[Touch]:
        """The contacts of anything with the patient or the furniture."""
        if not self.data.ncon:
            return []
        contacts, wrench, touches = self.data.contact, np.empty(6), []
        geoms = contacts.geom
        parts = self._parts[geoms]
        for index, side in zip(*np.nonzero(parts & OBSTACLES), strict=True):
            mujoco.mj_contactForce(self.model, self.data, index, wrench)
            on_patient = parts[index, side] == Part.PATIENT
            other = (index, 1 - side)
            touches.append(
                Touch(parts[other], geoms[other], on_patient, wrench[0], contacts.pos[index])
            )
        return touches

    def force_on_patient(self, parts: int) -> float:
        """The summed normal force of `parts`, which are `Part`s joined by `|`."""
        return sum(touch.force for touch in self.touches if touch.on_patient and touch.part & parts)

    def site(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A site's position and rotation matrix, as views that follow the simulation."""
        site = self.data.site(name)
        return site.xpos, site.xmat.reshape(3, 3)

    def in_base_frame(self, position: np.ndarray) -> np.ndarray:
        return position - self._base

    def pose(self, position: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        """A position in the robot's base frame, then an xyzw quaternion."""
        pose = np.empty(8)
        mujoco.mju_mat2Quat(pose[3:7], rotation.ravel())
        pose[7] = pose[3]
        pose[1:4] = self.in_base_frame(position)
        # A rotation has two quaternions; jumping between them would look like a large motion.
        pose[4:] *= -1 if pose[7] < 0 else 1
        return pose[1:]

    def joint_angles(self) -> np.ndarray:
        return (self.robot.angles + np.pi) % (2 * np.pi) - np.pi

    def annotate(self, scene: mujoco.MjvScene) -> None:
        """Add markers to a picture."""

    def draw(self) -> np.ndarray:
        if self._renderer is None:
            try:
                self._renderer = mujoco.Renderer(self.model, FRAME_HEIGHT, FRAME_WIDTH)
            except (mujoco.FatalError, RuntimeError) as error:
                raise ConfoundryError(
                    f"MuJoCo cannot render here ({error}). Without a display, set "
                    "MUJOCO_GL=egl, or install OSMesa and set MUJOCO_GL=osmesa."
                ) from error
        camera = mujoco.MjvCamera()
        camera.lookat, camera.distance, camera.azimuth, camera.elevation = self.camera
        mujoco.mj_camlight(self.model, self.data)
        self._renderer.update_scene(self.data, camera)
        self.annotate(self._renderer.scene)
        return self._renderer.render()

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None
