"""OME-TIFF, ImageJ and the other kinds of TIFF through `like=`, against what tifffile reads."""

import pickle
import uuid

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az
from anysize.io.tiff import long_strips

VALUES = np.random.default_rng(0).integers(0, 60000, (2, 3, 5, 32, 48)).astype(np.uint16)
OME = {
    "axes": "TCZYX",
    "Name": "embryo 1",
    "PhysicalSizeX": 0.5,
    "PhysicalSizeY": 0.25,
    "PhysicalSizeZ": 2000,
    "PhysicalSizeZUnit": "nm",
    "TimeIncrement": 1.5,
    "Channel": {
        "Name": ["DAPI", 'a & <b> "é"', "Cy5"],
        "EmissionWavelength": [461, 509, 670],
    },
    "Description": "fixed",
}


def copy(source, path, **options):
    with az.create(path, like=source, **options) as result:
        result[...] = source
    assert_array_equal(tifffile.imread(path), np.asarray(source))
    return tifffile.TiffFile(path)


def ome_image(tiff):
    return tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]


@pytest.fixture
def embryo(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", VALUES, photometric="minisblack", metadata=dict(OME))
    return az.open(tmp_path / "a.ome.tif", "embryo 1")


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_the_whole_of_an_ome_tiff_keeps_its_description(tmp_path, embryo, compression):
    assert (embryo.axes, embryo.spacing) == (tuple("tczyx"), (1.5, None, 2000, 0.25, 0.5))
    assert embryo.units == ("s", None, "nm", "µm", "µm")
    with copy(embryo, tmp_path / "b.tif", compression=compression) as new:
        image = ome_image(new)
        assert (new.series[0].axes, image["Name"], image["Description"]) == ("TCZYX", "embryo 1", "fixed")
        assert [each["Name"] for each in image["Pixels"]["Channel"]] == ["DAPI", 'a & <b> "é"', "Cy5"]
    assert az.open(tmp_path / "b.tif").spacing == embryo.spacing


def test_a_view_of_an_ome_tiff(tmp_path, embryo):
    with copy(embryo[1, 1:, ::2, 4:, ::3], tmp_path / "b.tif") as new:
        pixels = ome_image(new)["Pixels"]
        assert new.series[0].axes == "CZYX"
        assert [pixels[f"PhysicalSize{axis}"] for axis in "ZYX"] == [4000, 0.25, 1.5]
        assert [(each["Name"], each["EmissionWavelength"]) for each in pixels["Channel"]] == [
            ('a & <b> "é"', 509),
            ("Cy5", 670),
        ]
        assert (pixels["Plane"][0]["PositionY"], pixels["Plane"][0]["PositionYUnit"]) == (1, "µm")


def test_another_dtype_keeps_the_sizes_and_not_the_channels_names(tmp_path, embryo):
    with copy(embryo, tmp_path / "b.tif", dtype=np.float32) as new:
        pixels = ome_image(new)["Pixels"]
        assert (pixels["Type"], pixels["PhysicalSizeX"], "Name" in pixels["Channel"][0]) == (
            "float",
            0.5,
            False,
        )


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif"])
def test_a_pyramid_is_made_anew(tmp_path, name, compression):
    stack, options = VALUES[0, :2, 0], {"tile": (16, 16), "compression": compression}
    with tifffile.TiffWriter(tmp_path / name) as tiff:
        tiff.write(stack, subifds=2, metadata={"axes": "CYX"}, **options)
        for factor in (2, 4):
            tiff.write(stack[:, ::factor, ::factor] * 0, subfiletype=1, **options)
    with copy(az.open(tmp_path / name), tmp_path / "b.tif") as new:
        for level, factor in zip(new.series[0].levels, (1, 2, 4), strict=True):
            assert_array_equal(level.asarray(), stack[:, ::factor, ::factor])
            assert level.keyframe.compression == (8 if compression else 1)


@pytest.mark.parametrize("has_companion", [False, True])
def test_an_ome_series_in_several_files(tmp_path, has_companion):
    planes, ids = VALUES[0, 0], [f"urn:uuid:{uuid.UUID(int=k)}" for k in range(5)]
    start = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">'
    data = "".join(
        f'<TiffData FirstZ="{k}" PlaneCount="1"><UUID FileName="z{k}.ome.tif">{ids[k]}</UUID></TiffData>'
        for k in range(5)
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="48" SizeY="32" '
        f'SizeZ="5" SizeC="1" SizeT="1" PhysicalSizeZ="3"><Channel ID="Channel:0:0"/>{data}</Pixels></Image></OME>'
    )
    (tmp_path / "z.companion.ome").write_text(start.format("urn:uuid:0") + image)
    rest = '<BinaryOnly MetadataFile="z.companion.ome" UUID="urn:uuid:0"/></OME>' if has_companion else image
    for k, plane in enumerate(planes):
        tifffile.imwrite(
            tmp_path / f"z{k}.ome.tif",
            plane,
            description=start.format(ids[k]) + rest,
            metadata=None,
            ome=False,
        )
    source = az.open(tmp_path / "z2.ome.tif")
    assert_array_equal(np.asarray(source), planes)
    with copy(source, tmp_path / "b.tif") as new:
        assert (new.series[0].is_multifile, ome_image(new)["Pixels"]["PhysicalSizeZ"]) == (False, 3)
    (tmp_path / "z4.ome.tif").unlink()
    with pytest.raises(az.Error, match="1 of the 5 pages"):
        az.open(tmp_path / "z2.ome.tif")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_imagej(tmp_path, compression):
    fields = {
        "axes": "TZCYX",
        "unit": "micron",
        "spacing": 3,
        "finterval": 0.5,
        "mode": "composite",
        "max": 9.0,
    }
    options = {"resolution": (4, 2), "metadata": fields, "compression": compression}
    tifffile.imwrite(tmp_path / "a.tif", VALUES, imagej=True, **options)
    source = az.open(tmp_path / "a.tif")
    assert (source.axes, source.spacing) == (tuple("tzcyx"), (0.5, 3, None, 0.5, 0.25))
    assert source.units == ("s", "µm", None, "µm", "µm")
    with tifffile.TiffFile(tmp_path / "a.tif") as old, copy(source, tmp_path / "b.tif") as new:
        assert (new.imagej_metadata, new.pages[0].resolution) == (old.imagej_metadata, (4, 2))
        assert (new.pages[0].is_tiled, new.pages[0].compression) == (False, old.pages[0].compression)
    with copy(source[0, ::2, 1, :, 8::2], tmp_path / "c.tif") as new:
        assert (new.series[0].axes, new.pages[0].resolution) == ("ZYX", (2, 2))
        assert [new.imagej_metadata.get(key) for key in ("spacing", "xorigin", "max")] == [6, -4, None]


@pytest.mark.parametrize(
    ("shape", "axes", "spacing", "units"),
    [
        ((32, 48), "yx", (0.5, 0.25), ("µm", "µm")),
        ((32, 48), None, (0.5, 0.25), (None, None)),
        ((5, 32, 3), "zyx", (2, 0.5, 0.25), ("Å", "Å", "Å")),
        ((1, 5, 32, 48), "tzyx", (None, 2, 1, 1), (None, "mm", "mm", "mm")),
        ((5, 32, 48), "zyx", (2, 1, 1), (None, None, None)),
        ((5, 32, 48), ("angle", "row", "column"), (2, 1, 1), ("degree", "nm", "nm")),
        ((5, 32, 48), "xyz", (2, 1, 3), ("mm", "mm", "mm")),
        ((5, 32, 3), "yxc", (1, 2, None), ("m", "m", None)),
    ],
    ids=str,
)
def test_axes_that_are_given_come_back(tmp_path, shape, axes, spacing, units):
    az.create(tmp_path / "a.tif", shape, np.uint8, axes=axes, spacing=spacing, units=units).close()
    array = az.open(tmp_path / "a.tif")
    assert (array.shape, array.axes, array.spacing, array.units) == (
        shape,
        tuple(axes or "yx"),
        spacing,
        units,
    )


def test_a_named_stack_is_one_that_microscopes_programs_read(tmp_path):
    az.create(
        tmp_path / "a.tif", (5, 8, 9), "u1", axes="zyx", spacing={"z": 2, "y": 1, "x": 1}, units="um"
    ).close()
    az.create(tmp_path / "b.ome.tif", (5, 8, 9), "u1").close()
    with tifffile.TiffFile(tmp_path / "a.tif") as named, tifffile.TiffFile(tmp_path / "b.ome.tif") as bare:
        assert (ome_image(named)["Pixels"]["PhysicalSizeZ"], bare.series[0].axes) == (2, "ZYX")
        assert_allclose(named.pages[0].get_resolution("micrometer"), (1, 1))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((32, 48), {"photometric": "miniswhite"}),
        ((32, 48), {"photometric": "palette", "colormap": VALUES.ravel()[:768].reshape(3, 256)}),
        ((32, 12, 4), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        ((32, 16, 3), {"photometric": "cielab"}),
        (
            (32, 48),
            {"compression": "lzw", "predictor": True, "extratags": [(274, "H", 1, 6), (315, "s", 0, "lab")]},
        ),
    ],
    ids=["min-is-white", "palette", "premultiplied", "Lab", "turned"],
)
def test_like_shows_the_same_picture(tmp_path, shape, options):
    tifffile.imwrite(tmp_path / "a.tif", VALUES[0, 0, 0].astype(np.uint8).reshape(shape), **options)
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as old,
        copy(az.open(tmp_path / "a.tif"), tmp_path / "b.tif") as new,
    ):
        for tag in (259, 262, 274, 315, 317, 320, 338):
            assert_array_equal(new.pages[0].tags.valueof(tag), old.pages[0].tags.valueof(tag))


@pytest.mark.parametrize("dtype", ["<u2", ">i2", "<f4", ">f4"])
@pytest.mark.parametrize("compression", ["zlib", "lzw", "zstd", "packbits"])
@pytest.mark.parametrize(
    "layout", [{"rowsperstrip": 32}, {"rowsperstrip": 20, "planarconfig": "separate"}], ids=str
)
def test_long_strips_are_read_in_parts(tmp_path, monkeypatch, dtype, compression, layout):
    monkeypatch.setattr(long_strips, "_LONG_BYTES", 1000)
    monkeypatch.setattr(long_strips, "_CHUNK_BYTES", 700)
    values = (VALUES[0, :, 0] if "planarconfig" in layout else np.moveaxis(VALUES[0, :, 0], 0, -1)).astype(
        dtype
    )
    options = {"compression": compression, "predictor": compression != "packbits", "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "a.tif", values, **options, **layout)
    array = az.open(tmp_path / "a.tif")
    assert np.prod(array.chunks) * array.itemsize <= 700
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(array))[::-1]), values[::-1])


@pytest.mark.parametrize("axes", ["TEYX", "CHYX", "ZCYX"])
def test_an_ome_tiff_keeps_its_further_axes_and_their_order(tmp_path, axes):
    tifffile.imwrite(tmp_path / "a.ome.tif", VALUES[0], photometric="minisblack", metadata={"axes": axes})
    with copy(az.open(tmp_path / "a.ome.tif"), tmp_path / "b.tif") as new:
        assert (new.series[0].kind, new.series[0].axes) == ("ome", axes)
