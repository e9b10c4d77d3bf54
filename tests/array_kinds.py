"""The kinds of array that every op takes, and the kind of result that each gets."""

import dask.array as da
import h5py
import numpy as np
from numpy.testing import assert_array_equal

import anysize as az

KINDS = ["numpy", "resident", "file", "foreign", "dask"]


def as_kind(kind, array, path):
    chunks = tuple(length // 2 + 1 for length in array.shape)
    match kind:
        case "resident":
            return az.asarray(array)
        case "expression":
            return az.asarray(array) | False if array.dtype == bool else az.asarray(array) * 1
        case "file":
            np.save(path.with_suffix(".npy"), array)
            return az.open(path.with_suffix(".npy"))
        case "foreign":
            return h5py.File(path, "w").create_dataset("data", data=array, chunks=chunks)
        case "dask":
            return da.from_array(array, chunks)
    return array


def assert_same_bits(results, expected, kind):
    """`expected` is what NumPy arrays gave. With no `kind`, the results may be of any."""
    if isinstance(expected, dict):
        assert results.keys() == expected.keys()
        results, expected = tuple(results.values()), tuple(expected.values())
    for result, wanted in zip(_listed(results), _listed(expected), strict=True):
        if kind == "dask":
            assert isinstance(result, da.Array) and result.dtype == np.asarray(wanted).dtype
            result = result.compute(scheduler="synchronous")
        elif kind in ("resident", "expression", "file") and type(wanted) is np.ndarray:
            assert type(result) is az.Array
        elif kind:
            assert type(result) is type(wanted)
        assert_array_equal(np.asarray(result), wanted, strict=True)


def _listed(results):
    return results if isinstance(results, tuple) else (results,)
