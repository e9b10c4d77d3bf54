"""Where the elements of an `xarray.DataArray` are. It follows the same conventions as a file."""

from dataclasses import replace
from typing import Any

import numpy as np

from anysize.array.axes import Band
from anysize.array.metadata import Metadata
from anysize.io.cf.read import metadata_of
from anysize.io.cf.tree import Tree, Variable

_EPOCH, _SECOND = np.datetime64("1970-01-01"), np.timedelta64(1, "s")


def metadata_of_xarray(array: Any) -> Metadata:
    tree = Tree()
    for name, coordinate in array.coords.items():
        values, attributes = coordinate.variable, dict(coordinate.attrs)
        if coordinate.dtype.kind == "M" and coordinate.dims == (name,):
            values, attributes["units"] = (coordinate.values - _EPOCH) / _SECOND, f"seconds since {_EPOCH}"
        tree.add(Variable(str(name), coordinate.dims, coordinate.shape, values.dtype, attributes, values))
    own = {"coordinates": " ".join(tree.variables)}
    own["grid_mapping"] = (
        array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping") or "spatial_ref"
    )
    variable = Variable("", array.dims, array.shape, array.dtype, own)
    return replace(metadata_of(tree, variable, Band()), native={})
