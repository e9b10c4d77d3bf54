"""Spheres on a floor, drawn by stepping along each ray as far as the nearest surface allows.

python examples/ray_marcher.py [pixels along an edge]
"""

import sys
from typing import NamedTuple

import numpy as np
from checking import whole_and_tiled

import anysize as az

STEPS, NEAR, FAR = 64, 1e-3, 20.0


class Scene(NamedTuple):
    eye: np.ndarray
    light: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    colours: np.ndarray  # the floor's is the last


class Hit(NamedTuple):
    distance: float
    thing: int


@az.func
def unit(v):
    return v / np.linalg.norm(v)


@az.func
def nearest(scene, point):
    hit = Hit(point[1], -1)
    for k in range(len(scene.radii)):
        distance = np.linalg.norm(point - scene.centres[k]) - scene.radii[k]
        if distance < hit.distance:
            hit = Hit(distance, k)
    return hit


@az.func
def march(scene, direction):
    travelled = np.float32(0)
    for _ in range(STEPS):
        hit = nearest(scene, scene.eye + travelled * direction)
        travelled += hit.distance
        if hit.distance < NEAR or travelled > FAR:
            break
    return Hit(travelled, hit.thing)


@az.kernel
def render(scene, picture):
    y, x = az.index()
    size = len(picture)
    direction = unit(np.array((x - size / 2, size / 2 - y, size / 1), np.float32))
    hit = march(scene, direction)
    if hit.distance > FAR:
        picture[y, x] = 0.1
    elif hit.thing < 0:
        picture[y, x] = scene.colours[-1] * scene.light[1]
    else:
        normal = unit(scene.eye + hit.distance * direction - scene.centres[hit.thing])
        picture[y, x] = scene.colours[hit.thing] * max(normal @ scene.light, 0.1)


def draw(scene, picture):
    render[picture.shape[:2]](scene, picture)


def spheres(count=6):
    random = np.random.default_rng(3)
    radii = random.uniform(0.4, 0.9, count)
    centres = np.stack([np.linspace(-3, 3, count), radii, random.uniform(5, 9, count)], axis=1)
    parts = (0, 1.5, 0), np.array((1, 2, -2)) / 3, centres, radii, random.random((count + 1, 3))
    return Scene(*(np.array(part, np.float32) for part in parts))


def render_by_numpy(scene, size):
    y, x = np.indices((size, size))
    direction = np.stack([x - size / 2, size / 2 - y, np.full_like(x, size)], axis=-1)
    direction /= np.linalg.norm(direction, axis=-1, keepdims=True)
    travelled, thing, is_moving = np.zeros((size, size)), np.zeros_like(x), np.ones_like(x, bool)
    for _ in range(STEPS):
        point = scene.eye + travelled[is_moving, None] * direction[is_moving]
        gaps = np.c_[np.linalg.norm(point[:, None] - scene.centres, axis=-1) - scene.radii, point[:, 1]]
        travelled[is_moving] += gaps.min(axis=1)
        thing[is_moving] = gaps.argmin(axis=1)
        is_moving[is_moving] = (gaps.min(axis=1) >= NEAR) & (travelled[is_moving] <= FAR)
    normal = scene.eye + travelled[..., None] * direction - scene.centres.take(thing, axis=0, mode="clip")
    normal[thing == len(scene.radii)] = 0, 1, 0
    brightness = np.maximum(normal @ scene.light / np.linalg.norm(normal, axis=-1), 0.1)
    return np.where(travelled[..., None] > FAR, 0.1, scene.colours[thing] * brightness[..., None])


if __name__ == "__main__":
    edge, world = int(sys.argv[1]) if len(sys.argv) > 1 else 512, spheres()
    expected = render_by_numpy(world, edge)

    def check():
        picture = np.empty((edge, edge, 3), np.float32)
        draw(world, picture)
        # A ray that grazes a surface may go either way.
        assert (abs(picture - expected) > 1e-2).mean() < 1e-3
        return f"{edge}×{edge} pixels, with a mean brightness of {picture.mean():.4f}"

    whole_and_tiled(check, 12 * edge * edge)
