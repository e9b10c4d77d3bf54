"""`--resume`: whether an unfinished run was doing the same work."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import anysize as az
from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.cli.filter_settings import Settings
from anysize.io.journal import Fingerprint
from anysize.io.origin import change_time, content_stamp
from anysize.io.output import Output

_TIME, _METHOD, _ARRAY = "the input's time of change", "the method", "the setting of --array"


def fingerprint_of(settings: Settings, source: Path, picture: Array) -> Fingerprint:
    """All that the result's bits depend on. Limits only change how it is cut."""
    metadata, changed = picture._metadata, change_time(source)
    axes = [metadata.find(role) for role in settings.roles]
    method = _method(axes, is_weighted=picture._declares_missing or metadata.alpha is not None)
    job = {
        "the input": content_stamp(source),
        "the filter": ",".join([*map(str, settings.chain), *map(content_stamp, settings.files)]),
        "the setting of --gray": str(settings.gray),
        _ARRAY: str(settings.array),
        "the device": az.device().name,
    }

    def assumed(began: int) -> Mapping[str, str]:
        """The first journals do not record these. Their runs filtered the rows and columns of a picture, of an
        array that ends in y and x, or else the two axes before an array's last, and weighted nothing."""
        is_picture = picture.axes is not None and {"y", "x"} <= {str(name).lower() for name in picture.axes}
        plane = [metadata.find(Role.Y), metadata.find(Role.X)]
        first = max(picture.ndim - 3, 0)
        earlier = _method(plane if is_picture else [first, first + 1], is_weighted=False)
        return {_ARRAY: "None", _METHOD: earlier, _TIME: str(changed if changed <= began else began)}

    return Fingerprint(job, {_TIME: str(changed), _METHOD: method}, assumed)


def _method(axes: list[int | None], is_weighted: bool) -> str:
    return f"axes {axes}, {'weighted' if is_weighted else 'plain'}"


def resume_notes(settings: Settings, can_resume: bool, output: Output) -> Iterator[str]:
    if output.is_resumed:
        yield "this carried on from an unfinished run"
    elif output.changed:
        yield f"{' and '.join(output.changed)} changed since the unfinished run began, so this run started again"
    elif settings.resume and can_resume:
        yield "no earlier run left any finished tiles, so this run did them all"
    elif settings.resume:
        yield "only .npy and Zarr results of one array can be resumed, so this run did all the tiles"
