"""A new format is one module and one row of `FORMATS`. This file is such a module, for a format of one's own."""

import pickle
import sys

import numpy as np
import pytest

import anysize as az
from anysize.cli import main
from anysize.io.blueprint import Unfinished
from anysize.io.formats import FORMATS, Format
from anysize.io.handle import Handle
from anysize.io.raw import RawStore

MARK = b"TOY!"


def open_array(origin):
    """After the mark come the rows and columns, and then big-endian floats."""
    handle = Handle(origin.path, origin.name, origin.writable)
    shape = np.frombuffer(handle.read(4, 8), "<u4").tolist()
    return az.Array(RawStore(handle, 12, tuple(shape), np.dtype(">f4")))


def create(staging, blueprints):
    (blueprint,) = blueprints
    with staging.path.open("wb") as file:
        file.write(MARK + np.array(blueprint.shape, "<u4").tobytes())
        file.truncate(12 + blueprint.nbytes)
    handle = Handle(staging.path, staging.name, writable=True)
    return Unfinished([az.Array(RawStore(handle, 12, blueprint.shape, np.dtype(">f4")))])


@pytest.fixture(params=[(MARK,), ()], ids=["known by its mark", "known by its name"])
def toy(request, monkeypatch):
    monkeypatch.setitem(sys.modules, "anysize.io.toy", sys.modules[__name__])
    FORMATS.append(Format("Toy", "toy", "toy", (".toy",), request.param))
    yield
    FORMATS.pop()


def test_it_serves_arrays_ops_and_the_command(toy, interpreter, tmp_path):
    values = np.random.default_rng(0).random((6, 7), np.float32)
    with az.create(tmp_path / "a.toy", like=values) as written:
        written[...] = values
    opened = pickle.loads(pickle.dumps(az.open(tmp_path / "a.toy")))
    expected = az.ops.median_filter(values, 3)
    assert np.array_equal(az.ops.median_filter(opened, 3), expected)
    with pytest.raises(SystemExit, match="0"):
        main(["filter", "median:size=3", str(tmp_path / "a.toy"), str(tmp_path / "b.toy")])
    assert np.array_equal(np.fromfile(tmp_path / "b.toy", ">f4", offset=12), expected.ravel())
