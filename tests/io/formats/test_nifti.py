import gzip
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from blurring import assert_blurred, noise
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az

VALUES = noise(30, 40, 5, 3)
SCANNER = np.array([[-1.6, 1.8, 0, 90], [1.2, 2.4, 0, -126], [0, 0, 4, -72], [0, 0, 0, 1]])
ATLAS = np.array([[1.1, 0.1, 0, 3], [0, 0.9, 0, 4], [0, 0, 1, 5], [0, 0, 0, 1]]) @ SCANNER


def save_scan(name, kind=nib.Nifti1Image, dtype="<i2"):
    image = kind(VALUES, None, kind.header_class(endianness=dtype[0]))
    image.set_data_dtype(dtype)
    image.set_qform(SCANNER, "scanner")
    image.set_sform(ATLAS, "mni")
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_zooms((2, 3, 4, 1.5))
    image.header["descrip"], image.header["slice_end"], image.header["cal_max"] = b"a scan", 4, 90
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a remark"))
    nib.save(image, name)
    return nib.load(name)


def assert_same_but_blurred(source, target):
    assert_blurred(np.asarray(target.dataobj), np.asarray(source.dataobj), axes=(0, 1))
    assert target.header.extensions == source.header.extensions
    changed = {"datatype", "bitpix", "magic", "scl_slope", "scl_inter", "vox_offset", "pixdim"}
    assert target.header.get_zooms() == source.header.get_zooms()
    assert_array_equal(target.get_qform(), source.get_qform())
    for key in set(source.header) - changed:
        assert_array_equal(target.header[key], source.header[key], key)


@pytest.mark.parametrize(
    ("name", "kind", "dtype"),
    [
        ("a.nii", nib.Nifti1Image, "<i2"),
        ("a.nii.gz", nib.Nifti1Image, ">f4"),
        ("a.nii", nib.Nifti2Image, ">i2"),
        ("a.hdr", nib.Nifti1Pair, "<f4"),
        ("a.img", nib.Nifti1Pair, "<u1"),
    ],
)
def test_a_scan_is_read_as_nibabel_reads_it_and_filtered(blur, tiling, name, kind, dtype):
    source, array = save_scan(name, kind, dtype), az.open(name)
    assert (array.axes, array.spacing, array.units) == (
        tuple("xyzt"),
        (2, 3, 4, 1.5),
        ("mm", "mm", "mm", "s"),
    )
    assert_array_equal(array, source.dataobj)
    blur(name, "b.nii.gz", *tiling)
    assert_same_but_blurred(source, nib.load("b.nii.gz"))


@pytest.mark.parametrize("name", ["functional.nii", "example_nifti2.nii.gz"])
def test_real_files(blur, field, tiling, name):
    blur(field(name), name, *tiling)
    assert_same_but_blurred(nib.load(field(name)), nib.load(name))


def test_a_view_moves_both_transforms():
    source = save_scan("a.nii")
    with az.create(
        "b.nii", like=(view := az.open("a.nii")[25:3:-2, 7:, ::2, 1:].transpose(1, 0, 2, 3))
    ) as out:
        out[...] = view
    target = nib.load("b.nii")
    indices = np.array([[0, -2, 0, 25], [1, 0, 0, 7], [0, 0, 2, 0], [0, 0, 0, 1]])
    assert_allclose(target.get_qform(), SCANNER @ indices, atol=1e-4)
    assert_allclose(target.get_sform(), ATLAS @ indices, atol=1e-4)
    assert_array_equal(target.dataobj, np.asarray(source.dataobj)[25:3:-2, 7:, ::2, 1:].transpose(1, 0, 2, 3))
    header = target.header
    assert (header.get_zooms(), header["toffset"], header["slice_end"]) == ((3, 4, 8, 1.5), 1.5, 0)
    assert (header["sform_code"], header["qform_code"], header["descrip"]) == (4, 1, b"a scan")


def test_a_slice_in_time_keeps_time_fourth_and_its_place():
    save_scan("a.nii")
    with az.create("b.nii", like=(view := az.open("a.nii")[:, 6]), dtype=np.float32) as out:
        out[...] = view
    target = nib.load("b.nii")
    assert (out.shape, target.shape, target.header["cal_max"]) == ((30, 5, 3), (30, 5, 1, 3), 0)
    assert_allclose(target.affine @ [2, 3, 0, 1], ATLAS @ [2, 6, 3, 1], atol=1e-4)
    assert_allclose(target.get_qform() @ [2, 3, 0, 1], SCANNER @ [2, 6, 3, 1], atol=1e-4)


def test_a_scan_keeps_its_place_through_other_formats(blur):
    save_scan("a.nii")
    for between in ("b.h5", "b.zarr", "b.nc"):
        blur("a.nii", between)
        blur(between, "c.nii", "--overwrite")
        assert_allclose(nib.load("c.nii").affine, ATLAS, atol=1e-4)


def test_colour_voxels(blur):
    colours = noise(30, 40, 2, 3, dtype=np.uint8)
    nib.save(nib.Nifti1Image(colours.view([(name, "u1") for name in "RGB"])[..., 0], np.eye(4)), "a.nii")
    blur("a.nii", "b.nii")
    assert_blurred(np.asarray(nib.load("b.nii").dataobj)["G"], colours[..., 1], axes=(0, 1))


def test_a_long_axis_needs_version_2():
    az.create("a.nii", (40000, 2), np.uint8).close()
    assert isinstance(image := nib.load("a.nii"), nib.Nifti2Image) and image.shape == (40000, 2)


def test_damage_that_only_the_checksum_shows_is_an_error():
    save_scan("a.nii")
    content = bytearray(gzip.compress(Path("a.nii").read_bytes(), 0))
    content[20000] ^= 1
    Path("a.nii.gz").write_bytes(content)
    with pytest.raises(az.Error, match="CRC"):
        az.open("a.nii.gz")[0, 0, 0, 0]
