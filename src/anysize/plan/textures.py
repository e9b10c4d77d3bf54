"""Planning a launch in which some windows become images, for the device's sampler."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from anysize.compiler.analysis.footprint import lengths
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.nodes import Array, Body, Texture
from anysize.compiler.ir.textures import LONGEST_SIDE, sampled_arrays
from anysize.plan.problem import Problem, probes
from anysize.plan.windows import Window, packed


class _Textured(Problem):
    """Such a window is one packed buffer, no longer along any side than the device's images may be."""

    def __init__(self, plain: Problem, textures: Mapping[int, tuple[Texture, Shape]]) -> None:
        layouts = [
            replace(layout, mappable=False, texture=textures[k][0]) if k in textures else layout
            for k, layout in enumerate(plain.layouts)
        ]
        # Each image is a second copy of its window, so half the memory is left for them.
        super().__init__(plain.footprints, layouts, replace(plain.limits, memory=plain.limits.memory // 2))
        self.largest = list(plain.largest)
        self._sides = {k: sides for k, (_, sides) in textures.items()}

    def allow_segments(self, k: int, buffers: int) -> None:
        if k not in self._sides:
            super().allow_segments(k, buffers)

    def excess(self, windows: Sequence[Window]) -> float:
        return super().excess(windows) + sum(_overhang(windows[k], most) for k, most in self._sides.items())


def with_textures(problem: Problem, arrays: Sequence[Array], body: Body, box: Box) -> Problem | None:
    """None if every sample is to be emulated."""
    wanted = sampled_arrays(body) if any(array.texture for array in arrays) else ()
    textures = {
        k: (array.texture, sides)
        for k, array in enumerate(arrays)
        if array.texture and array in wanted and (sides := _usable_sides(problem, k, array.texture, box))
    }
    return _Textured(problem, textures) if textures else None


def _usable_sides(problem: Problem, k: int, texture: Texture, box: Box) -> Shape | None:
    footprint, layout, limits = problem.footprints[k], problem.layouts[k], problem.limits
    # Passes send the loads of an array that is written, or that shares its memory, to other windows.
    if footprint.is_written or not footprint.is_read or layout.family is not None:
        return None
    sides = tuple(min(side, LONGEST_SIDE) for side in limits.image_sides(texture))
    if not sides:
        return None
    least = [packed(layout, footprint.touch(item)) for item in probes(box, (1,) * len(box))]
    return None if any(_overhang(w, sides) or w.nbytes > limits.max_alloc for w in least) else sides


def _overhang(window: Window, sides: Shape) -> float:
    held = lengths(window.region or ())
    return sum(max(length / side - 1, 0) for length, side in zip(held, sides, strict=False))
