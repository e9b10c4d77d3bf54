import io

import mrcfile
import numpy as np
import pytest
from blurring import assert_blurred, noise
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az

VALUES = noise(6, 30, 40)
STATISTICS = ("dmin", "dmax", "dmean", "rms")


def save_map(name, values=VALUES, compression=None, **fields):
    with mrcfile.new(name, values, compression) as file:
        file.voxel_size = (1.5, 2, 4)
        file.set_extended_header(np.frombuffer(b"tilt" * 20, "V1"))
        file.header.exttyp = b"SERI"
        for key, value in fields.items():
            file.header[key] = value


def assert_same_but_blurred(source, target):
    with mrcfile.open(source) as before, mrcfile.open(target) as after:
        assert_blurred(after.data, before.data)
        assert after.extended_header.tobytes() == before.extended_header.tobytes()
        for key in set(before.header.dtype.names) - {*STATISTICS, "machst"}:
            assert_array_equal(after.header[key], before.header[key], key)
        values = after.data.astype(float)
        expected = values.min(), values.max(), values.mean(), values.std()
        assert_allclose([after.header[key] for key in STATISTICS], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "values", "fields"),
    [
        ("a.mrc", VALUES, {"origin": (10, 20, 30)}),
        ("a.mrc", VALUES.astype(">i2"), {"nystart": -5}),
        ("a.map.gz", VALUES.astype("i1"), {"compression": "gzip"}),
        ("a.mrcs", VALUES.astype("u2"), {"ispg": 0, "mz": 1}),
        ("a.mrc", VALUES[0], {}),
        ("a.mrc", VALUES.reshape(2, 3, 30, 40), {}),
    ],
)
def test_a_map_is_read_as_mrcfile_reads_it_and_filtered(blur, tiling, name, values, fields):
    save_map(name, values, **fields)
    array = az.open(name)
    assert (array.axes[-2:], array.spacing[-2:], array.units[-1]) == (("y", "x"), (2, 1.5), "Å")
    assert_array_equal(array, values)
    blur(name, f"b{name}", *tiling)
    assert_same_but_blurred(name, f"b{name}")


def test_a_real_file(blur, field, tiling):
    blur(field("EMD-3197.map"), "b.map", *tiling)
    assert_same_but_blurred(field("EMD-3197.map"), "b.map")


@pytest.mark.parametrize(
    ("fields", "index", "origin", "start"),
    [
        ({"origin": (10, 20, 30)}, np.s_[1:, 4::2, 8:], (22, 28, 34), (0, 0, 0)),
        ({"nxstart": -20}, np.s_[1:, 4::2, 8:], (0, 0, 0), (-12, 2, 1)),
        ({"nxstart": -20}, np.s_[1:, 3::2, 8:], (-18, 6, 4), (0, 0, 0)),
    ],
)
def test_a_crop_moves_the_origin(fields, index, origin, start):
    save_map("a.mrc", **fields)
    with az.create("b.mrc", like=az.open("a.mrc")[index]) as out:
        out[...] = VALUES[index]
    with mrcfile.open("b.mrc") as file:
        assert (file.header.origin.item(), file.nstart.item(), file.voxel_size.item()) == (
            origin,
            start,
            (1.5, 4, 4),
        )
    assert mrcfile.validate("b.mrc", io.StringIO())


def test_the_header_says_along_which_axis_the_columns_run():
    save_map("a.mrc", origin=(10, 20, 30))
    az.create("b.mrc", like=az.open("a.mrc").T).close()
    with mrcfile.open("b.mrc") as file:
        assert (file.header.mapc, file.header.maps, file.voxel_size.item()) == (3, 1, (1.5, 2, 4))
        assert file.header.origin.item() == (10, 20, 30)
    assert (az.open("b.mrc").axes, az.open("b.mrc").spacing) == (("x", "y", "z"), (1.5, 2, 4))


def test_bytes_are_widened_and_nan_leaves_the_statistics_undetermined():
    with az.create("a.mrc", (4, 5), np.uint8) as out, az.create("b.mrc", (4, 5), np.float32) as other:
        out[...], other[0, 0] = 200, np.nan
    assert (mrcfile.read("a.mrc") == 200).all()
    with mrcfile.open("b.mrc") as file:
        assert file.header.dmax < file.header.dmin and file.header.rms < 0


def test_an_old_file_has_no_signature():
    save_map("a.mrc", map=b"", machst=0)
    assert_array_equal(az.open("a.mrc"), VALUES)
