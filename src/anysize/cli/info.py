"""`anysize info`: what a file says of its arrays."""

import json
import math
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from anysize.array.array import Array
from anysize.array.axes import Band
from anysize.io.formats import format_of_content
from anysize.io.members import chosen
from anysize.io.origin import Origin
from anysize.sizes import format_size

Facts = dict[str, Any]


def run(
    path: Annotated[Path, typer.Argument(metavar="FILE", readable=False)],
    array: Annotated[str | None, typer.Option(help="Only this variable, dataset, series or level.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Print the shape, type, axes, spacing, place, no-data and chunks of a file's arrays."""
    with Origin.of_finished(path).members() as members:
        main = [each for each in members if each.is_main and array is None] or [chosen(members, array)]
        arrays = [_facts(each.name, each.open()) for each in main]
    others = [each.name for each in members if each not in main and array is None]
    format = format_of_content(path).name
    if as_json:
        print(
            json.dumps({"file": str(path), "format": format, **arrays[0], "arrays": arrays, "others": others})
        )
        return
    print(f"{path}: {format}")
    for facts in arrays:
        if len(members) > 1:
            print(f"\n{facts['name']!r}" + (f", or {facts['title']!r}" if facts["title"] else ""))
        for label, text in _lines(facts).items():
            print(f"  {label:9}{_printable(text)}")
    if others:
        print(f"\nAlso, by name: {', '.join(map(repr, others))}")


def _facts(name: str, array: Array) -> Facts:
    metadata, nodata, title = array._metadata, array.nodata, array._description.name
    place = metadata.place and {"matrix": metadata.place.matrix.tolist(), "crs": metadata.place.crs}
    return {
        "name": name,
        "title": None if title == name else title,
        "shape": array.shape,
        "dtype": str(array.dtype),
        "nbytes": array.nbytes,
        "axes": array.axes,
        "spacing": array.spacing,
        "units": array.units,
        "origin": [axis.origin for axis in metadata.axes],
        "place": place,
        "control_points": len(metadata.sensor.points) if metadata.sensor else 0,
        # JSON has no number for NaN.
        "nodata": nodata if nodata is None or math.isfinite(nodata) else str(nodata),
        "mask": array._mask_band is not None,
        "bands": [_band_facts(band) for band in metadata.bands],
        "chunks": array.chunks,
    }


def _band_facts(band: Band) -> Facts:
    scale, offset = float(band.scale), float(band.offset)
    return {"name": band.name, "colour": band.colour, "unit": band.unit, "scale": scale, "offset": offset}


def _lines(facts: Facts) -> dict[str, str]:
    bands = [_band_text(each) for each in facts["bands"]]
    lines = {
        "shape": f"{_product(facts['shape'])} ({format_size(facts['nbytes'])})",
        "type": facts["dtype"],
        "axes": ", ".join(name or "?" for name in facts["axes"]) if facts["axes"] else "not named",
        "spacing": _measures(facts["spacing"], facts["units"]) or "none",
        "origin": _measures(facts["origin"], facts["units"]),
        "place": _place_text(facts),
        "no-data": "none" if facts["nodata"] is None else str(facts["nodata"]),
        "mask": "yes" * facts["mask"],
        "values": "; ".join(each or "-" for each in bands) * any(bands),
        "chunks": _product(facts["chunks"]) if facts["chunks"] else "none",
    }
    return {label: text for label, text in lines.items() if text}


def _product(sizes: tuple[int, ...]) -> str:
    return " × ".join(map(str, sizes)) or "one number"


def _measures(values: list[float | None], units: list[str | None]) -> str:
    texts = (
        "-" if value is None else f"{value:.10g} {unit or ''}".strip()
        for value, unit in zip(values, units, strict=True)
    )
    return ", ".join(texts) if any(value is not None for value in values) else ""


def _place_text(facts: Facts) -> str:
    if not (place := facts["place"]):
        return f"by {facts['control_points']} control points" if facts["control_points"] else ""
    if len(place["matrix"]) == 3:
        return "in a scanner's coordinates"
    # A coordinate system's text begins with its name.
    name = re.search('"([^"]*)"', place["crs"] or "")
    return f"on a map, in {name[1]}" if name else "on a map with no coordinate system"


def _band_text(band: Facts) -> str:
    packing = f"stored × {band['scale']:g} + {band['offset']:g}" * ((band["scale"], band["offset"]) != (1, 0))
    return ", ".join(
        filter(None, (band["name"] or band["colour"], packing, band["unit"] and f"in {band['unit']}"))
    )


def _printable(text: str) -> str:
    """A file's own text must not be able to steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
