"""The furniture, the lights and the floor. The patient faces -y, with +x on their left."""

import mujoco

from confoundry.envs.assistive.builtin.scene import BOX, CYLINDER, Colour, Part, Scene, Vector

STEEL: Colour = (0.68, 0.7, 0.73, 1)
RUBBER: Colour = (0.1, 0.1, 0.11, 1)
UPHOLSTERY: Colour = (0.16, 0.22, 0.33, 1)
WOOD: Colour = (0.72, 0.56, 0.38, 1)
LINEN: Colour = (0.92, 0.94, 0.97, 1)
SEAT_HEIGHT = 0.46
MATTRESS_HEIGHT = 0.73
TABLE_HEIGHT = 0.72


def add_room(scene: Scene) -> None:
    """The decor, which only a picture needs."""
    if not scene.visible:
        return
    spec = scene.spec
    spec.add_texture(
        name="tiles",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=(0.78, 0.8, 0.8),
        rgb2=(0.72, 0.75, 0.76),
        width=64,
        height=64,
    )
    tiles = spec.add_material(name="tiles", texrepeat=(12, 12))
    tiles.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    scene.add(scene.world, Part.DECOR, (1, 1, 1, 1), type=plane, size=(5, 5, 1), material="tiles")
    for centre, size in [((0, 2, 1.5), (5, 0.02, 1.5)), ((-2.5, 0, 1.5), (0.02, 5, 1.5))]:
        _block(scene, Part.DECOR, (0.8, 0.87, 0.88, 1), centre, size)
    spec.visual.headlight.ambient = (0.38, 0.38, 0.38)
    spec.visual.headlight.diffuse = (0.35, 0.35, 0.35)
    spec.visual.headlight.specular = (0, 0, 0)
    # Shadows and multisampling are what make software rendering slow.
    spec.visual.quality.offsamples = 0
    scene.world.add_light(
        pos=(0.8, -1.5, 3.5), dir=(-0.25, 0.4, -1), diffuse=(0.45, 0.45, 0.43), castshadow=False
    )


def _block(scene: Scene, part: Part, colour: Colour, centre: Vector, size: Vector) -> None:
    scene.add(scene.world, part, colour, type=BOX, pos=centre, size=size)


def _tube(scene: Scene, start: Vector, end: Vector, radius: float = 0.013) -> None:
    scene.rod(scene.world, Part.DECOR, STEEL, (start, end), radius)


def add_wheelchair(scene: Scene) -> None:
    """A seat and a back that can be touched, and the rest as decor."""
    _block(scene, Part.FURNITURE, UPHOLSTERY, (0, -0.06, SEAT_HEIGHT - 0.03), (0.24, 0.26, 0.03))
    _block(scene, Part.FURNITURE, UPHOLSTERY, (0, 0.2, 0.76), (0.23, 0.02, 0.25))
    if not scene.visible:
        return
    for x in (-0.26, 0.26):
        _tube(scene, (x, 0.22, 0.3), (x, 0.22, 1.03))
        _tube(scene, (x, 0.22, 1.03), (x, 0.35, 1.03), 0.017)
        _tube(scene, (x, 0.22, 0.42), (x, -0.32, 0.42))
        _tube(scene, (x, -0.32, 0.42), (x, -0.36, 0.08))
        _tube(scene, (x, -0.2, 0.42), (x, -0.2, 0.6))
        _block(scene, Part.DECOR, RUBBER, (x, -0.01, 0.61), (0.025, 0.23, 0.012))
        caster = ((x - 0.015, -0.36, 0.07), (x + 0.015, -0.36, 0.07))
        scene.rod(scene.world, Part.DECOR, RUBBER, caster, 0.07, type=CYLINDER)
        hub = {"pos": (1.17 * x, 0.12, 0.3), "quat": (1, 0, 1, 0)}
        tyre = [(0.27, -0.014), (0.3, -0.014), (0.3, 0.014), (0.27, 0.014), (0.27, -0.014)]
        scene.lathe(scene.world, RUBBER, tyre, **hub)
        for y, z in [(0.27, 0), (0.19, 0.19), (0, 0.27), (-0.19, 0.19)]:
            _tube(scene, (1.17 * x, 0.12 - y, 0.3 - z), (1.17 * x, 0.12 + y, 0.3 + z), 0.004)


def add_table(scene: Scene) -> None:
    """A table in front of the chair, with a bowl on it."""
    _block(scene, Part.FURNITURE, WOOD, (0.1, -0.85, TABLE_HEIGHT - 0.02), (0.48, 0.28, 0.02))
    for x in (-0.34, 0.54):
        for y in (-1.09, -0.61):
            _tube(scene, (x, y, 0), (x, y, TABLE_HEIGHT - 0.04), 0.02)
    bowl = [(0, 0), (0.04, 0), (0.07, 0.025), (0.085, 0.06), (0.08, 0.06), (0.04, 0.01), (0, 0.01)]
    scene.lathe(scene.world, LINEN, bowl, pos=(-0.05, -0.7, TABLE_HEIGHT))


def add_bed(scene: Scene) -> None:
    """The patient's head lies toward +y."""
    mattress = (-0.2, -0.25, MATTRESS_HEIGHT - 0.09)
    scene.add(
        scene.world,
        Part.FURNITURE,
        LINEN,
        type=BOX,
        pos=mattress,
        size=(0.58, 1.15, 0.09),
        conaffinity=Part.PATIENT,
    )
    _block(scene, Part.DECOR, WOOD, (-0.2, -0.25, 0.5), (0.6, 1.17, 0.05))
    _block(scene, Part.DECOR, WOOD, (-0.2, 0.93, 0.52), (0.6, 0.02, 0.52))
    _block(scene, Part.DECOR, WOOD, (-0.2, -1.43, 0.42), (0.6, 0.02, 0.42))
    _block(scene, Part.DECOR, (0.7, 0.8, 0.92, 1), (-0.15, 0.62, 0.745), (0.28, 0.17, 0.025))


def add_stand(scene: Scene, top: Vector) -> None:
    """The column that carries the robot."""
    x, y, height = top
    for radius, upto in [(0.045, height), (0.17, 0.04)]:
        scene.rod(scene.world, Part.DECOR, STEEL, ((x, y, 0), (x, y, upto)), radius, type=CYLINDER)
