from pathlib import Path

import h5py
import numpy as np
import pytest
from blurring import assert_blurred, noise
from numpy.testing import assert_array_equal

import anysize as az

VALUES = noise(70, 90)
STORAGE = {
    "contiguous": {},
    "big-endian": {"dtype": ">f4", "chunks": (32, 32), "compression": "gzip", "shuffle": True},
    "chunks": {"chunks": (32, 32)},
    "tiny chunks": {"chunks": (1, 1)},
    "gzip": {"chunks": (32, 32), "compression": "gzip"},
    "lzf": {"chunks": (32, 32), "compression": "lzf", "fletcher32": True},
    "scale-offset": {"chunks": (32, 32), "scaleoffset": 1},
    "external": {"external": [("values.bin", 0, VALUES.nbytes)]},
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("user_block", [0, 512])
def test_every_kind_of_storage_is_read_and_filtered(blur, storage, user_block):
    with h5py.File("a.h5", "w", userblock_size=user_block) as file:
        file.create_dataset("entry/data", data=VALUES, **STORAGE[storage])
    with h5py.File("a.h5") as file:
        stored = file["entry/data"][:]
    assert_array_equal(az.open("a.h5")[::-2, 3::5], stored[::-2, 3::5])
    blur("a.h5", "b.h5")
    with h5py.File("a.h5") as source, h5py.File("b.h5") as target:
        assert_array_equal(source["entry/data"], stored)
        assert_blurred(target["entry/data"][:], stored)
        assert target["entry/data"].chunks == source["entry/data"].chunks


@pytest.mark.parametrize("chunks", [None, (32, 32)])
def test_what_was_never_written_is_the_fill_value(chunks):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("empty", (70, 90), "i2", chunks=chunks, fillvalue=7)
        file.create_dataset("part", (70, 90), "i2", chunks=chunks, fillvalue=7)[0, 0] = 8
    assert [np.asarray(az.open("a.h5", name)).sum() for name in ("empty", "/part")] == [
        7 * 6300,
        7 * 6300 + 1,
    ]


def test_the_command_keeps_scales_links_references_and_attributes(blur, tiling):
    with h5py.File("a.h5", "w") as file:
        file.attrs["instrument"] = np.bytes_("beamline")
        data = file.create_dataset("entry/data", data=np.stack([VALUES, VALUES + 5]).astype("u2"))
        data.attrs.update(units="counts", valid_max=50, exposure=0.5)
        for axis, name in enumerate(["time", "y", "x"]):
            file[name] = np.arange(data.shape[axis]) * 0.25
            file[name].attrs["units"] = "mm" if axis else "s"
            data.dims[axis].attach_scale(file[name])
        file["soft"], file["hard"], file.attrs["default"] = h5py.SoftLink("/entry/data"), data, data.ref
        file["points"], file["phase"] = VALUES[:, :3], VALUES * 1j
        file["log"] = np.array([(1, b"a")], "i4,S3")
    array = az.open("a.h5")
    assert (array.axes, array.spacing, array.units) == (("time", "y", "x"), (0.25,) * 3, ("s", "mm", "mm"))
    blur("a.h5", "b.h5", *tiling)
    with h5py.File("b.h5") as file:
        data = file[file.attrs["default"]]
        assert_blurred(data[:], np.asarray(array))
        assert_array_equal(file["points"], VALUES[:, :3])
        assert data == file["soft"] == file["hard"]
        assert (data.dims[1][0].name, data.attrs["units"], data.attrs["exposure"]) == ("/y", "counts", 0.5)
        assert "valid_max" not in data.attrs and file["log"][0][1] == b"a"


def test_fijis_voxel_size_moves_with_a_view():
    with h5py.File("a.h5", "w") as file:
        file["stack"] = noise(4, 20, 30)
        file["stack"].attrs["element_size_um"] = np.float32([2, 0.1, 0.1])
    stack = az.open("a.h5")
    assert (stack.axes, stack.spacing) == (("z", "y", "x"), (2, 0.1, 0.1))
    az.create("b.h5", like=stack[:, ::2]).close()
    with h5py.File("b.h5") as file:
        assert list(file["stack"].attrs["element_size_um"]) == [2, 0.2, 0.1]


def test_a_virtual_dataset_leaves_its_source_alone_and_needs_it(blur):
    with h5py.File("source.h5", "w") as file:
        layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
        layout[:] = h5py.VirtualSource(file.create_dataset("data", data=VALUES))
    with h5py.File("a.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    blur("a.h5", "b.h5")
    assert_array_equal(az.open("source.h5"), VALUES)
    Path("source.h5").unlink()
    assert_blurred(np.asarray(az.open("b.h5")), VALUES)
    with pytest.raises(az.Error, match=r"source\.h5, which is missing"):
        az.open("a.h5")


def test_a_dataset_behind_a_link_is_found(blur):
    with h5py.File("frames.h5", "w") as file:
        file["data"] = VALUES
    with h5py.File("a.h5", "w") as file:
        file["entry/frames"] = h5py.ExternalLink("frames.h5", "data")
        file["raw"] = VALUES + 1
        file["entry/soft"] = h5py.SoftLink("/raw")
    assert_array_equal(az.open("a.h5", "entry/frames"), VALUES)
    assert_array_equal(az.open("a.h5", "entry/soft"), VALUES + 1)
    blur("a.h5", "b.h5")
    assert_blurred(np.asarray(az.open("b.h5", "frames")), VALUES)
    assert_array_equal(az.open("frames.h5"), VALUES)


def test_a_damaged_chunk_is_an_error():
    with h5py.File("a.h5", "w") as file:
        chunk = file.create_dataset("data", data=VALUES, **STORAGE["gzip"]).id.get_chunk_info(1)
    with open("a.h5", "r+b") as file:
        file.seek(chunk.byte_offset + chunk.size // 2)
        file.write(b"spoiled")
    with pytest.raises(az.Error, match=r"damaged.*\[0:32, 32:64\]"):
        np.asarray(az.open("a.h5"))


@pytest.mark.parametrize("dtype", [bool, np.float16, np.complex64, np.uint64])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_h5py_reads_every_type_that_we_write(dtype, compression):
    with az.create("a.h5", VALUES.shape, dtype, compression=compression) as out:
        out[...] = VALUES.astype(dtype)
    with h5py.File("a.h5", "r+") as file:
        assert_array_equal(file["data"][:], VALUES.astype(dtype), strict=True)


@pytest.mark.parametrize("storage", ["contiguous", "gzip"])
def test_what_another_writer_changed_is_read_again(storage):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=np.ones_like(VALUES), **STORAGE[storage])
    array = az.open("a.h5")
    assert array[0, 0] == 1
    with h5py.File("a.h5", "r+") as file:
        file["data"][...] = VALUES
    assert_array_equal(array, VALUES)


def test_chunks_that_are_large_for_the_limit_are_not_followed():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", (2, 4096, 4096), "f4", chunks=(1, 4096, 4096))
    for limit, chunks in (("2GiB", (1, 4096, 4096)), ("256MiB", (1, 512, 512))):
        with (
            az.using(host_memory=limit),
            pytest.raises(KeyError),
            az.create("b.h5", like=az.open("a.h5")) as out,
        ):
            raise KeyError  # so that nothing is written
        assert out.chunks == chunks
