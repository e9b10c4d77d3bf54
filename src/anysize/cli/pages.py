"""Running a filter that needs a whole image, on each page and channel of a picture alone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.cli.filter_calls import Call
from anysize.cli.steps import copy_rounded
from anysize.io.composed import redescribed


def filter_pages(call: Call, picture: Array, output: Array, roles: Sequence[Role]) -> None:
    """`output` has its axes in the same order."""
    keeps_units = call.keeps_units
    for key, array in call.paired.items():
        if array.shape != picture.shape:
            raise az.Error(
                f"{call.filter.name}: {key} has the shape {array.shape}, and the image has {picture.shape}"
            )
    order = page_order(picture, roles)
    paired = {key: array.transpose(order) for key, array in call.paired.items()}
    picture, output = picture.transpose(order), output.transpose(order)
    for index in page_indices(picture, len(roles)):
        page, target = picture[index], output[index]
        more: dict[str, Any] = {key: array[index] for key, array in paired.items()}
        if call.filter.takes("reshape"):  # a rotation, whose `axes` are its plane
            more["axes"] = (-2, -1)
        if call.filter.takes("output") and (keeps_units or not page._declares_missing):
            call(page, **more, output=target)
            continue
        result = call(page, **more)
        if keeps_units:
            copy_rounded(result, target)
        else:  # what is missing is background
            target[...] = result.filled(0) if result._declares_missing else result


def with_roles(picture: Array, roles: Sequence[Role]) -> Array:
    """With an axis for each role. The pages of a stack that the file does not explain can be the one it lacks."""
    metadata = picture._metadata
    lacking = [role for role in roles if metadata.find(role) is None]
    unknown = [k for k, axis in enumerate(metadata.axes) if axis.role is None]
    if not lacking:
        return picture
    if len(lacking) == len(unknown) == 1:
        return redescribed(picture, metadata.with_axis(unknown[0], role=lacking[0]))
    own = "".join(axis.role.value.replace("s", "c") if axis.role else "?" for axis in metadata.axes)
    raise az.Error(
        f"cannot filter {picture._store.name} along {lacking[0].value}: the axes of {picture.shape} are {own}. "
        "Change --axes, or say what they are with --layout"
    )


def page_order(picture: Array, roles: Sequence[Role]) -> list[int]:
    """The transposition that puts the axes with these roles last."""
    axes = [k for k in map(picture._metadata.find, roles) if k is not None]
    return [k for k in range(picture.ndim) if k not in axes] + axes


def page_indices(array: Array, rank: int) -> Iterator[tuple[int, ...]]:
    return np.ndindex(array.shape[: array.ndim - rank])


def cuts_chunks(array: Array, roles: Sequence[Role]) -> bool:
    """Whether a chunk holds parts of several pages, and so would be decoded or encoded again for each."""
    chunks = array.chunks
    others = page_order(array, roles)[: -len(roles)]
    return any(min(chunks[k], array.shape[k]) > 1 for k in others if chunks)
