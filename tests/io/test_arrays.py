"""`az.open` and `az.create` as arrays, against NumPy and each format's own library."""

import gc
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
import zarr
from folders import IMAGES
from numpy.testing import assert_array_equal
from open_files import files_are_closed_first  # noqa: F401
from PIL import Image

import anysize as az
from anysize.io import handle

VALUES = np.random.default_rng(0).integers(1, 60000, (3, 37, 50)).astype(np.uint16)
GREY = {"photometric": "minisblack"}


def save_zarr(**options):
    return lambda path: zarr.create_array(path, data=VALUES, **options)


def save_tiff(**options):
    return lambda path: tifffile.imwrite(path, VALUES, **options)


def save_pages_apart(path):
    with tifffile.TiffWriter(path) as tiff:
        for page in VALUES:
            tiff.write(page, metadata=None, contiguous=False)


SOURCES = {
    "c.npy": lambda path: np.save(path, VALUES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VALUES.astype(">u2"))),
    "plain.tif": save_tiff(**GREY, byteorder=">"),
    "apart.tif": save_pages_apart,
    "strips.tif": save_tiff(**GREY, compression="lzw", predictor=True, rowsperstrip=5),
    "big.tif": save_tiff(**GREY, bigtiff=True, tile=(16, 32)),
    "planar.tif": save_tiff(photometric="rgb", planarconfig="separate", tile=(16, 16), compression="zstd"),
    "volume.tif": save_tiff(**GREY, volumetric=True, tile=(2, 16, 16), compression="zlib"),
    "imagej.tif": save_tiff(imagej=True, truncate=True),
    "a.ome.tif": save_tiff(**GREY, tile=(16, 16), compression="zlib"),
    "two.zarr": save_zarr(zarr_format=2, chunks=(2, 20, 17), order="F"),
    "sharded.zarr": save_zarr(chunks=(2, 16, 16), shards=(2, 32, 32)),
}
OUTPUTS = {
    "a.npy": {},
    "strips.tif": {},
    "tiles.tif": {"chunks": (16, 32)},
    "lzw.tif": {"chunks": (1, 16, 16), "compression": "lzw"},
    "a.zarr": {"chunks": (2, 20, 17)},
}


def load(path):
    reader = {".npy": np.load, ".tif": tifffile.imread, ".zarr": lambda path: zarr.open_array(path)[...]}
    return reader[path.suffix](path)


def random_index(rng, shape):
    def item(n):
        if n and rng.random() < 0.15:
            return int(rng.integers(-n, n))
        low, high = sorted(rng.integers(0, n + 1, 2).tolist())
        step = int(rng.choice([1, 1, 1, 2, 7, -1, -3]))
        return (
            slice(None, None, step) if rng.random() < 0.4 else slice(*(low, high + 1)[:: np.sign(step)], step)
        )

    items = [item(n) for n in shape[: rng.integers(len(shape) + 1)]]
    if rng.random() < 0.2:
        items.insert(rng.integers(len(items) + 1), None)
    return (*items, ...)


def random_views(rng, *arrays):
    """The same view of each."""
    for _ in range(2):
        order = rng.permutation(arrays[0].ndim).tolist()
        index = random_index(rng, [arrays[0].shape[axis] for axis in order])
        arrays = [array.transpose(order)[index] for array in arrays]
    return arrays


@pytest.mark.parametrize("name", SOURCES)
def test_any_view_reads_as_numpy_would(tmp_path, name):
    SOURCES[name](tmp_path / name)
    rng = np.random.default_rng(1)
    with az.open(tmp_path / name) as array:
        assert_array_equal(np.asarray(array), VALUES, strict=True)
        assert array[1, -2, 3] == VALUES[1, -2, 3]
        assert_array_equal(np.asarray(pickle.loads(pickle.dumps(array[1:, ::-2]))), VALUES[1:, ::-2])
        for _ in range(25):
            view, expected = random_views(rng, array, VALUES)
            assert_array_equal(np.asarray(view), expected, strict=True)


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("host_memory", ["1GiB", "4KiB"])
def test_any_view_writes_as_numpy_would(tmp_path, name, host_memory):
    rng, expected = np.random.default_rng(2), np.zeros_like(VALUES)
    with az.using(host_memory=host_memory), az.create(tmp_path / name, like=VALUES, **OUTPUTS[name]) as array:
        for _ in range(15):
            view, part = random_views(rng, array, expected)
            view[...] = part[...] = rng.integers(0, 60000, part.shape)
        array[0, 3:9] = expected[0, 3:9] = 7
        assert_array_equal(np.asarray(array), expected)
        assert not (tmp_path / name).exists()
    assert os.listdir(tmp_path) == [name]
    assert_array_equal(load(tmp_path / name), expected, strict=True)
    assert_array_equal(np.asarray(array), expected)


@pytest.mark.parametrize("name", OUTPUTS)
def test_threads_may_share_chunks(tmp_path, name):
    with az.create(tmp_path / name, like=VALUES, **OUTPUTS[name]) as array, ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda k: array.__setitem__((..., slice(k, None, 10)), VALUES[..., k::10]), range(10)))
    assert_array_equal(load(tmp_path / name), VALUES)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_pickled_output_writes_through(tmp_path, name):
    with az.create(tmp_path / name, like=VALUES, **OUTPUTS[name]) as array:
        array[:, :5] = VALUES[:, :5]
        pickled = pickle.dumps(array[:, 5:])
        pickle.loads(pickled)[...] = VALUES[:, 5:]
    assert_array_equal(load(tmp_path / name), VALUES)
    with pytest.raises(az.Error, match="has been closed"):
        pickle.loads(pickled)


def test_without_positional_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(handle, "_IS_POSITIONAL", False)
    with az.create(tmp_path / "a.tif", like=VALUES, chunks=(16, 16)) as array:
        array[...] = VALUES
    assert_array_equal(np.asarray(az.open(tmp_path / "a.tif")), VALUES)


@pytest.mark.parametrize("path", sorted(IMAGES.glob("tiff/*")), ids=lambda path: path.name)
def test_real_tiff_is_what_tifffile_reads(path):
    assert_array_equal(np.asarray(az.open(path)), tifffile.imread(path), strict=True)


def test_png_is_read_in_any_order(tmp_path):
    Image.fromarray(VALUES[0]).save(tmp_path / "a.png")
    assert_array_equal(np.asarray(az.open(tmp_path / "a.png")[::-1].T), VALUES[0, ::-1].T, strict=True)


@pytest.mark.parametrize("suffix", [".npy", ".zarr"])
@pytest.mark.parametrize(("shape", "dtype"), [((), "f8"), ((0, 4), "u1"), ((5,), "c8"), ((2, 1), "?")])
def test_unusual_arrays(tmp_path, suffix, shape, dtype):
    with az.create(tmp_path / f"a{suffix}", shape, dtype) as array:
        array[...] = 1
    assert_array_equal(load(tmp_path / f"a{suffix}"), np.ones(shape, dtype), strict=True)
    assert_array_equal(np.asarray(array), np.ones(shape, dtype), strict=True)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "shape", [(9, 1), (1, 9), (9, 7, 1), (9, 7, 2), (9, 7, 3), (2, 1, 9, 7, 4), (2, 3, 9, 7)]
)
def test_tiff_shapes(tmp_path, shape, compression):
    values = np.random.default_rng(0).random(shape, np.float32)
    with az.create(tmp_path / "a.tif", like=values, compression=compression) as array:
        array[...] = values
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), values, strict=True)
    assert_array_equal(np.asarray(array), values, strict=True)


@pytest.mark.parametrize(
    ("name", "compression"),
    [("a.tif", "zstd"), ("a.tif", "lzma"), ("a.zarr", "gzip"), ("a.zarr", "blosc"), ("a.zarr", "none")],
)
def test_compressions(tmp_path, name, compression):
    with az.create(tmp_path / name, (300, 300), np.float32, compression=compression) as array:
        array[...] = 5
    assert_array_equal(load(tmp_path / name), np.full((300, 300), 5))
    size = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert (size < 30000) == (compression != "none")


def test_tiles_that_span_the_last_axis_make_it_the_channels(tmp_path):
    az.create(tmp_path / "a.tif", (40, 50, 7), np.uint8, chunks=(16, 32, 7)).close()
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert [(page.shape, page.chunks) for page in tiff.pages] == [((40, 50, 7), (16, 32, 7))]


def test_like_keeps_a_tiffs_kind_and_resolution(tmp_path):
    options = {"photometric": "rgb", "planarconfig": "separate", "tile": (16, 32), "iccprofile": b"profile"}
    tifffile.imwrite(tmp_path / "a.tif", VALUES, resolution=(300, 150), **options)
    source = az.open(tmp_path / "a.tif")
    for name, like in {"whole": source, "band": source[1], "crop": source[:, 1:]}.items():
        az.create(tmp_path / f"{name}.tif", dtype=np.float32, like=like).close()
        with tifffile.TiffFile(tmp_path / f"{name}.tif") as tiff:
            (page,) = tiff.pages
            assert (page.shape, page.dtype, page.chunks) == (like.shape, np.float32, (16, 32))
            assert page.resolution == (300, 150)
            assert page.iccprofile == (None if name == "band" else b"profile")


def test_like_keeps_a_zarrs_version_chunks_and_attributes(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(1, 8, 9), zarr_format=2, attributes={"nm": 4})
    az.create(tmp_path / "b.zarr", like=az.open(tmp_path / "a.zarr")).close()
    result = zarr.open_array(tmp_path / "b.zarr")
    assert (result.metadata.zarr_format, result.chunks, dict(result.attrs)) == (2, (1, 8, 9), {"nm": 4})


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_may_replace_its_input_and_a_failure_replaces_nothing(tmp_path, name):
    path = tmp_path / name
    with az.create(path, like=VALUES, **OUTPUTS[name]) as array:
        array[...] = VALUES
    with pytest.raises(KeyError), az.create(path, like=VALUES) as array:
        array[...] = 0
        raise KeyError
    source = az.open(path)
    pickled = pickle.dumps(source)
    with az.create(path, (3, 50, 37), np.uint16) as array:
        array[...] = source.transpose(0, 2, 1)
    assert_array_equal(load(path), VALUES.transpose(0, 2, 1))
    assert os.listdir(tmp_path) == [name]
    with pytest.raises(az.Error, match="has changed since it was opened"):
        pickle.loads(pickled)


def test_a_zarr_that_was_replaced_is_not_read_as_the_old_one(tmp_path):
    SOURCES["two.zarr"](tmp_path / "a.zarr")
    old = az.open(tmp_path / "a.zarr")
    az.create(tmp_path / "a.zarr", like=old).close()
    with pytest.raises(az.Error, match="has been replaced"):
        np.asarray(old)


def test_the_later_of_two_writers_wins_and_the_other_is_told(tmp_path):
    first = az.create(tmp_path / "a.npy", 4, int)
    with az.create(tmp_path / "a.npy", 5, int), pytest.raises(az.Error, match="another run"):
        first.close()
    assert np.load(tmp_path / "a.npy").shape == (5,)


def test_a_file_that_is_never_closed_is_not_lost_in_silence(tmp_path):
    with pytest.warns(RuntimeWarning, match="never closed"):
        az.create(tmp_path / "a.npy", 4, int)
        gc.collect()
    assert not os.listdir(tmp_path)


def test_a_group_gives_its_one_array_and_is_not_replaced(tmp_path):
    zarr.create_group(tmp_path / "a.zarr").create_array("level/0", data=VALUES)
    assert_array_equal(az.open(tmp_path / "a.zarr"), VALUES)
    with pytest.raises(az.Error, match="is a Zarr group that holds level, level/0, which would be lost"):
        az.create(tmp_path / "a.zarr", like=VALUES)
    assert_array_equal(np.asarray(az.open(tmp_path / "a.zarr/level/0")), VALUES)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.png", {}, r"must end in \.tif, .*\.zarr"),
        ("a.npy", {"chunks": (1, 8, 8)}, "neither chunks nor compression"),
        ("a.tif", {"chunks": (10, 10)}, "multiples of 16"),
        ("a.tif", {"compression": "jpeg"}, "no compression 'jpeg'.*zstd"),
        ("a.tif", {"shape": 5}, "needs rows and columns"),
        ("a.zarr", {"chunks": (8, 8)}, "one side for each axis"),
        ("absent/a.zarr", {}, "no folder"),
    ],
)
def test_refused_outputs(tmp_path, name, options, cause):
    with pytest.raises(az.Error, match=cause):
        az.create(tmp_path / name, like=VALUES, **options)
    assert not os.listdir(tmp_path)


def test_misuse(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    with az.open(tmp_path / "a.npy") as array:
        with pytest.raises(az.Error, match="open for reading"):
            array[0] = 1
        with pytest.raises(IndexError, match="valid indices"):
            array["x"]
        with pytest.raises(IndexError, match="out of bounds for axis 1"):
            array[0, 37]
    with pytest.raises(az.Error, match="has been closed"):
        np.asarray(array)


def test_damage_is_placed(tmp_path):
    SOURCES["a.ome.tif"](tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff, (tmp_path / "a.tif").open("r+b") as file:
        file.seek(tiff.pages[2].dataoffsets[6])
        file.write(bytes(20))
    with pytest.raises(
        az.Error, match=r"a\.tif: .*damaged.*tile 6 of page 2, at rows 16:32 and columns 32:48"
    ):
        np.asarray(az.open(tmp_path / "a.tif"))
    zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(3, 20, 20))
    (tmp_path / "a.zarr/c/0/1/2").write_text("spoiled")
    with pytest.raises(az.Error, match=r"a\.zarr: .*damaged.*c/0/1/2, at \[0:3, 20:37, 40:50\]"):
        np.asarray(az.open(tmp_path / "a.zarr"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("name", ["a.npy", "tiles.tif", "a.zarr"])
def test_a_write_that_fails_is_placed(tmp_path, name):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    failing = pytest.raises(az.Error, match=rf"cannot write .*{name}: file too large, .*\d+:\d+")
    try:
        with failing, az.create(tmp_path / name, like=VALUES, **OUTPUTS[name]) as array:
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
            array[...] = VALUES
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not os.listdir(tmp_path)


def test_missing_zarr_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "anysize.io.zarr.write", raising=False)
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(az.Error, match=r"anysize\[zarr\]"):
        az.create(tmp_path / "a.zarr", like=VALUES)
