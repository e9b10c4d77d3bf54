"""`anysize measure`, and the demo of the whole job."""

import csv

import numpy as np
import pytest
import tifffile
from PIL import Image

import anysize as az
from anysize.cli.demo import cells

LABELS = np.zeros((2, 5, 6), np.int32)
LABELS[:, 1:3, 1:4], LABELS[1, 4, 5] = 1, 7
IMAGE = np.arange(60, dtype=np.uint16).reshape(LABELS.shape)


@pytest.fixture
def measured(anysize, interpreter):
    def run(*arguments):
        outcome = anysize("measure", *arguments, "out.csv", "--overwrite")
        assert outcome.status == 0, outcome.err
        with open("out.csv", encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file)
        return {name: [row[k] for row in rows] for k, name in enumerate(header)}

    return run


def save(name, values, **meaning):
    with az.create(name, values.shape, values.dtype, **meaning) as file:
        file[...] = values
    return name


def numbers(column):
    return pytest.approx(list(map(float, column)))


def test_lengths_are_in_the_unit_of_the_columns(measured):
    save("labels.ome.tif", LABELS, axes="zyx", spacing=(2000, 0.5, 0.5), units=("nm", "µm", "µm"))
    table = measured("labels.ome.tif", save("image.npy", IMAGE))
    assert (table["label"], table["unit"], table["bbox-5"]) == (["1", "7"], ["µm"] * 2, ["4", "6"])
    assert numbers(table["area"]) == [6, 0.5]
    assert numbers(table["centroid-0"]) == [1, 2]
    assert numbers(table["intensity_mean"]) == [IMAGE[LABELS == 1].mean(), 59]


def test_the_spacing_may_come_from_the_image_or_the_option(measured):
    save("labels.npy", LABELS)
    save("image.nii", IMAGE.T, axes="xyz", spacing=(1, 2, 3), units="mm")
    table = measured("labels.npy", "image.nii", "--properties", "Area, intensity_max")
    assert (numbers(table["area"]), numbers(table["intensity_max"])) == ([72, 6], [45, 59])
    assert numbers(measured("labels.npy", "--spacing", "2x1x1", "--properties", "area")["area"]) == [24, 2]


@pytest.mark.parametrize(("dots", "unit"), [(72, "pixels"), (600, "in")])
def test_a_screens_resolution_is_no_spacing(measured, dots, unit):
    tifffile.imwrite("labels.tif", LABELS[0], resolution=(dots, dots), resolutionunit="inch")
    assert measured("labels.tif", "--properties", "area")["unit"] == [unit]


def test_each_plane_alone(measured):
    table = measured(save("labels.npy", LABELS), "--axes", "yx", "--properties", "area")
    assert list(table) == ["z", "label", "area", "unit"]
    assert (table["z"], table["label"], table["unit"][0]) == (["0", "1", "1"], ["1", "1", "7"], "pixels")


def test_each_channel_gets_columns(measured):
    channels = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("image.ome.tif", IMAGE, metadata=channels)
    table = measured(save("labels.npy", LABELS[1]), "image.ome.tif", "--properties", "intensity_min")
    assert (numbers(table["intensity_min-DAPI"]), numbers(table["intensity_min-GFP"])) == ([7, 29], [37, 59])


def test_text_from_a_file_stays_text_in_a_spreadsheet(measured):
    save("labels.nc", LABELS, axes=("A1+B1", "y", "x"), spacing=(1, 2, 2), units=(None, "=1+1", "=1+1"))
    assert set(measured("labels.nc", "--properties", "area")["unit"]) == {"'=1+1"}


def test_no_objects_give_a_header(measured):
    assert measured(save("labels.npy", 0 * LABELS), "--properties", "area") == {
        "label": [],
        "area": [],
        "unit": [],
    }


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["labels.npy", "image.npy"], 2, "ends in .csv"),
        (["labels.npy", "old.csv"], 1, "--overwrite"),
        (["image.npy", "out.csv"], 1, "labels are whole numbers"),
        (["labels.npy", "image.npy", "out.csv"], 1, "they must match"),
        (["labels.npy", "out.csv", "--properties", "intensity_mean"], 1, "needs an IMAGE"),
        (["labels.npy", "out.csv", "--properties", "beauty"], 1, "beauty"),
        (["labels.npy", "out.csv", "--spacing", "1x2"], 2, "3 axes"),
    ],
)
def test_mistakes_leave_no_file(anysize, interpreter, tmp_path, arguments, status, cause):
    np.save("labels.npy", LABELS)
    np.save("image.npy", np.ones((4, 4)))
    (tmp_path / "old.csv").touch()
    outcome = anysize("measure", *arguments)
    assert (outcome.status, cause in outcome.err) == (status, True), outcome.err
    assert sorted(each.name for each in tmp_path.iterdir()) == ["image.npy", "labels.npy", "old.csv"]


def test_the_demo_finds_its_cells_and_draws_them(anysize, monkeypatch):
    outcome = anysize("demo", "cells", "--size", 96)
    assert outcome.status == 0 and "Checked  all" in outcome.out, outcome.err
    picture = Image.open("anysize-cells.png")
    assert (picture.mode, picture.size) == ("RGB", (3 * 96 + 16, 96))

    monkeypatch.setattr(cells, "segment", lambda volume: (None, az.asarray(np.ones(volume.shape, np.int32))))
    assert "cells differ" in anysize("demo", "cells", "--size", 96).error
