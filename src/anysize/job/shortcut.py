"""Which launches may skip the general executor."""

from anysize.report.arrangement import Arrangement
from anysize.runtime.devices import Device
from anysize.runtime.in_place import InPlace

# A larger launch takes its turn at the device's memory, and would not notice the saving.
_MOST_BYTES = 2**22


def shortcut_for(arrangement: Arrangement, device: Device) -> InPlace | None:
    tiling, views = arrangement.tiling, arrangement.binding.views
    assert device._hardware
    if tiling.strategy != "whole" or len(tiling.tiles) > 1 or tiling.peak_bytes > _MOST_BYTES:
        return None
    (tile,) = tiling.tiles
    is_plain = all(
        layout.mappable
        and (window.direct or window.region is None)
        and layout.family is None
        and not view.reshaped
        and view.copied is None
        for window, layout, view in zip(tile.windows, arrangement.problem.layouts, views, strict=True)
    )
    if not (is_plain and device._hardware.is_pocl_cpu):
        return None
    return InPlace(device._hardware, tile, [view.argument for view in views])
