"""How blood and a turning head change a picture, after the skin model of Wang et al. 2017 (IEEE TBME 64:1479).

Coordinates are in face widths from the middle of the face: x to the right, y down, z toward the camera.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.pulse.blood import BLOOD_RGB
from rppg_engine.nodes.signal.arrays import Floats

# Red and blue against green. Lamps and cameras move them well away from the usual colour.
_COLOUR_FACTORS = ((0.6, 1.0, 0.65), (1.5, 1.0, 1.3))
_MAX_DELAY_SECONDS = 0.04
RECOIL_LEAD_SECONDS = 0.1
"""The head moves with the heart's stroke, about this long before the blood reaches the skin."""
_SURFACE_REFLECTANCE = 0.04
_GAMMA = 2.2
_AMBIENT = 0.6
_HIGHLIGHT_LEVELS, _SHININESS = 12.0, 8.0
# The lamp is warmer than the ambient light, so shading is not colourless.
_LAMP_RGB = np.array([1.03, 1.0, 0.96])


def blood_colour(random: np.random.Generator) -> NDArray[np.float64]:
    """(3,): a pulse's strength in R, G and B against green, for some person, lamp and camera."""
    return np.asarray(BLOOD_RGB * random.uniform(*_COLOUR_FACTORS))


def pulse_colour(skin_rgb: Floats, random: np.random.Generator) -> NDArray[np.float64]:
    """(3,): relative darkening per unit of blood volume, different for each person and camera.

    Light reflected at the surface meets no blood. The darker the skin, the larger its share, most of all in blue.
    """
    linear = (skin_rgb / 255.0) ** _GAMMA
    return np.asarray(blood_colour(random) * linear / (linear + _SURFACE_REFLECTANCE))


def blob(x: Floats, y: Floats, centre: Floats, radius: float) -> Floats:
    return np.asarray(np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (2 * radius**2)))


def perfusion(x: Floats, y: Floats, peaks: Floats, random: np.random.Generator) -> Floats:
    """The pulse's relative strength: about 1 at the `peaks` (n, 2), half that on the neck, and blotchy."""
    blotches = cv2.resize(random.uniform(0.75, 1.25, (10, 8)), x.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray((0.5 + 0.5 * np.max([blob(x, y, peak, 0.22) for peak in peaks], axis=0)) * blotches)


def pulse_delay(x: Floats, y: Floats, random: np.random.Generator) -> Floats:
    """Seconds by which the pulse is late: a slope across the face in some direction, and blotches."""
    blotches = cv2.resize(random.uniform(-0.5, 0.5, (6, 5)), x.shape[::-1], interpolation=cv2.INTER_CUBIC)
    across, down = random.uniform(-1, 1, 2)
    return np.asarray(_MAX_DELAY_SECONDS * np.clip(across * x + down * y + blotches, -1, 1))


def head_depth(x: Floats, y: Floats, nose: Floats) -> Floats:
    """A rounded head with a nose, measured from the axis on which it turns."""
    return np.asarray(0.5 * np.exp(-(((x / 0.52) ** 2 + (y / 0.85) ** 2) ** 1.5)) + 0.1 * blob(x, y, nose, 0.09))


def head_share(x: Floats, y: Floats) -> Floats:
    """How much of the head's motion each point follows: all of it on the head, none beyond the neck."""
    ramp = np.clip((1.65 - np.hypot(x / 0.75, y)) / 0.65, 0, 1)
    return np.asarray(ramp * ramp * (3 - 2 * ramp))


def shading(picture: Floats, skin: Floats, depth: Floats, random: np.random.Generator) -> list[Floats]:
    """The change of `picture` per radian of yaw and of pitch: matt reflection, and a white highlight on the skin.

    `depth` is in pixels. The lamp stands somewhere above and in front of the head.
    """
    down, across = np.gradient(depth)
    normal = np.dstack([-across, -down, np.ones_like(depth)])
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    lamp = np.array([random.uniform(-0.7, 0.7), random.uniform(-0.7, -0.2), 1.0])
    lamp /= np.linalg.norm(lamp)
    halfway = (lamp + np.array([0, 0, 1])) / np.sqrt(2 + 2 * lamp[2])
    highlight = _HIGHLIGHT_LEVELS * _SHININESS * skin * np.exp(_SHININESS * (normal @ halfway - 1))
    changes = []
    for axis in ([0, 1, 0], [-1, 0, 0]):
        turned = np.cross(axis, normal)
        matt = turned @ lamp / (_AMBIENT + np.maximum(normal @ lamp, 0)) / _GAMMA
        changes.append(picture * matt[..., None] * _LAMP_RGB + (highlight * (turned @ halfway))[..., None])
    return changes
