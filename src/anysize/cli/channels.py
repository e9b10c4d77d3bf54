"""Running a chain of filters over a picture, along some of its axes. Each page and channel is filtered alone."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.cli.alpha import Alpha, filter_with_alpha
from anysize.cli.gray import in_gray
from anysize.cli.steps import Step, between, marked
from anysize.io.picture import channels_last
from anysize.opkit.missing import Incomplete

_MOST_AXES = 5  # of a kernel


def filter_channels(
    steps: Sequence[Step], picture: Array, output: Array, roles: Sequence[Role], is_greyed: bool
) -> None:
    """Filter the picture into `output`, whose axes are in the same order, along those that have these roles."""
    if is_greyed or picture._metadata.alpha is not None:
        picture, output = channels_last(picture), channels_last(output)
    elif (picture._metadata.find(Role.X) or 0) < (picture._metadata.find(Role.Y) or 0):
        picture, output = picture.T, output.T  # such a file is stored with its first axis fastest
    own = [axis.role for axis in picture._metadata.axes]
    pages = [k for k, role in enumerate(own) if role not in (*roles, Role.SAMPLE)]
    # Axes of length 1 go, so that a grey picture is a plain 2-D array. Of the rest, the first may be too many.
    lone = [k for k, role in enumerate(own) if role not in roles and picture.shape[k] == 1]
    looped = [k for k in pages if k not in lone][: max(picture.ndim - len(lone) - _MOST_AXES, 0)]
    for positions in np.ndindex(*(picture.shape[k] for k in looped)):
        chosen = dict.fromkeys(lone, 0) | dict(zip(looped, positions, strict=True))
        index = tuple(chosen.get(k, slice(None)) for k in range(picture.ndim))
        _filter_part(steps, picture[index], output[index], roles, is_greyed)


def _filter_part(
    steps: Sequence[Step], picture: Array, output: Array, roles: Sequence[Role], is_greyed: bool
) -> None:
    metadata = picture._metadata
    axes = tuple(k for k in map(metadata.find, roles) if k is not None)
    alpha = metadata.alpha
    with az.fuse() if is_greyed or alpha is not None or len(steps) > 1 else nullcontext():
        values, valid = in_gray(picture) if is_greyed else (picture, None)
        if alpha is not None:
            valid = picture.valid if picture._declares_missing and not is_greyed else valid
            own = Alpha(1 if is_greyed else alpha, metadata.display.is_premultiplied)
            filter_with_alpha(steps, values, valid, output, axes, own)
        else:
            values = values if valid is None else Incomplete(values, mask=valid)
            _run_chain(steps, values, output.reshape(values.shape), axes, picture._declares_missing)


def _run_chain(
    steps: Sequence[Step], values: Any, output: Array, axes: tuple[int, ...], has_missing: bool
) -> None:
    for step in steps[:-1]:
        following = marked(between(output.shape, values.dtype), has_missing)
        step.operation(values, output=following, axes=axes)
        values = following
    steps[-1].operation(values, output=output, axes=axes)
