"""Painting the fluid demo's frames, and writing them as a GIF."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from anysize.files.atomic import replacing
from anysize.files.errors import Unsuitable, failing_to

_LONGEST_SIDE = 960
_MILLISECONDS_A_FRAME = 50
# From clockwise, through still, to anticlockwise. Few shades keep the file small.
_TINTS = np.array([(20, 70, 170), (110, 170, 220), (250, 250, 248), (245, 150, 100), (180, 20, 40)])
_SHADES = np.stack([np.interp(np.linspace(0, 4, 63), range(5), tint) for tint in _TINTS.T], 1).astype(
    np.uint8
)
_SOLID = (40, 40, 40)


def paint_vorticity(velocity: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """An upright RGB picture. `velocity` is in units of the inflow."""
    ux, uy = np.pad(velocity, ((0, 0), (1, 1), (1, 1)), "edge")
    curl = (uy[1:-1, 2:] - uy[1:-1, :-2] - ux[2:, 1:-1] + ux[:-2, 1:-1]) / 2
    every = -(-max(solid.shape) // _LONGEST_SIDE)
    # Eddies grow with the lattice, and turn more slowly.
    strength = np.tanh(curl[::-every, ::every] * max(solid.shape) / 40)
    frame: np.ndarray = _SHADES[np.rint((strength + 1) * (len(_SHADES) // 2)).astype(int)]
    frame[solid[::-every, ::every]] = _SOLID
    return frame


@contextmanager
def create(path: Path) -> Iterator[list[np.ndarray]]:
    """A list for the frames, which are written on a clean exit. What would stop that is refused on entry."""
    with failing_to("write", path):
        if path.suffix.lower() != ".gif":
            raise Unsuitable("the animation is a GIF, so its name must end in .gif")
        import pyvips
    frames: list[np.ndarray] = []
    with replacing(path) as unfinished:
        yield frames
        with failing_to("write", path):
            film = pyvips.Image.new_from_array(np.concatenate(frames), interpretation="srgb").copy()
            film.set_type(pyvips.GValue.gint_type, "page-height", len(frames[0]))
            film.set_type(pyvips.GValue.array_int_type, "delay", [_MILLISECONDS_A_FRAME] * len(frames))
            unfinished.write_bytes(film.gifsave_buffer(dither=0, effort=1))
