"""One unwrapped face as it might look under another light, behind a hand, or through a worse camera."""

from functools import cache

import cv2
import numpy as np
from scipy.spatial import Delaunay

from rppg_engine.nodes.face.atlas import atlas, pose_of
from rppg_engine.nodes.face.signature import SIDE, Unwrapped, unit
from rppg_engine.nodes.signal.arrays import Floats

_GAMMA = 2.2


def depth_of(landmarks: Floats) -> Floats:
    """(SIDE, SIDE): how far each texel lies from the camera, in texels."""
    corners, shares = _triangles()
    depth = (landmarks[corners, 2] * shares).sum(axis=1).reshape(SIDE, SIDE)
    depth *= SIDE / pose_of(atlas().shape(landmarks))[2]
    return np.asarray(cv2.GaussianBlur(np.nan_to_num(depth, nan=np.nanmax(depth)), (0, 0), 1), np.float32)


def vary(face: Unwrapped, depth: Floats, random: np.random.Generator) -> Unwrapped:
    rgb = _relit(face.rgb, depth, random) if random.random() < 0.7 else face.rgb
    if random.random() < 0.25:
        rgb = _covered(rgb, random)
    if random.random() < 0.1:
        rgb = rgb.mean(axis=2, keepdims=True).repeat(3, axis=2)
    noisy = rgb + random.normal(0, random.uniform(0, 3), rgb.shape)
    blurred = cv2.GaussianBlur(noisy, (0, 0), random.uniform(0.3, 1.6))
    return Unwrapped(np.clip(blurred, 0, 255).astype(np.float32), face.seen)


def _relit(rgb: Floats, depth: Floats, random: np.random.Generator) -> Floats:
    """Two lamps and a glint on the face's own relief, a new exposure and white balance, and a new background."""
    down, across = np.gradient(depth)
    normals = unit(np.stack([across, down, np.ones_like(depth)], axis=-1))
    lamps = unit(random.normal([0, 0, 0.5], [0.8, 0.8, 0.5], (2, 3)).astype(np.float32))
    shade = random.uniform(0.1, 0.6) + np.maximum(normals @ lamps.T, 0) @ random.uniform(0, 1, 2)
    shade *= normals[..., 2] ** random.uniform(-0.6, 1)
    shade *= np.exp(random.normal(0, 0.05) * (cv2.GaussianBlur(depth, (0, 0), 5) - depth))
    linear = (rgb / 255) ** _GAMMA * (shade / np.median(shade))[..., None]
    glint = np.maximum(normals @ unit(lamps[0] + np.array([0, 0, 1], np.float32)), 0) ** 20
    linear += glint[..., None] * random.uniform(0, 0.5) * linear.mean()
    gain = np.exp(random.uniform(-1.6, 0.1) + random.normal(0, 0.1, 3))
    lit = 255 * linear ** (random.uniform(0.8, 1.3) / _GAMMA) * gain
    inside = cv2.GaussianBlur(cv2.resize(atlas().face_area, (SIDE, SIDE)), (0, 0), 1.5)[..., None]
    behind = cv2.resize(random.uniform(0, 255 * random.random(), (3, 3, 3)), (SIDE, SIDE))
    return np.asarray(lit * inside + behind * (1 - inside), np.float32)


def _covered(rgb: Floats, random: np.random.Generator) -> Floats:
    """A few fingers of about the face's own colour, reaching up from below."""
    covered, skin = rgb.copy(), np.median(rgb, axis=(0, 1)) * random.uniform(0.8, 1.3)
    tip, lean = random.uniform([0, 0.3 * SIDE], [SIDE, 0.9 * SIDE]), random.normal(0, 0.8)
    along, across = np.array([np.sin(lean), np.cos(lean)]), np.array([np.cos(lean), -np.sin(lean)])
    for finger in range(random.integers(2, 5)):
        start = tip + 8 * finger * across + random.normal(0, 3) * along
        ends = [np.round(point).astype(int).tolist() for point in (start, start + SIDE * along)]
        for thickness, shade in ((9, 0.7), (6, 1)):
            cv2.line(covered, ends[0], ends[1], (skin * shade).tolist(), thickness)
    return covered


@cache
def _triangles() -> tuple[np.ndarray, np.ndarray]:
    """For each texel, the three landmarks around it and their shares, which are NaN outside the face."""
    mesh = Delaunay(atlas().places)
    texels = (np.indices((SIDE, SIDE))[::-1].reshape(2, -1).T + 0.5) / SIDE
    found = mesh.find_simplex(texels)
    two = np.einsum("nij,nj->ni", mesh.transform[found, :2], texels - mesh.transform[found, 2])
    return mesh.simplices[found], np.where(found[:, None] < 0, np.nan, np.c_[two, 1 - two.sum(axis=1)])
