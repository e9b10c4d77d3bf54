"""What is on the disk is not lost, shown to others, or mixed into a new result."""

import json
import os
import stat
import sys

import numpy as np
import pytest
import tifffile
from open_files import files_are_closed_first  # noqa: F401

import anysize as az

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
VALUES = np.arange(600, dtype=np.float32).reshape(20, 30)


def test_a_pattern_that_matches_two_files_replaces_neither(anysize):
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(name, VALUES)
    assert "--overwrite" in anysize("filter", "sobel", "a.tif", "b.tif").error
    assert "--overwrite" in anysize("filter", "sobel", "a.tif", "a.tif").error
    outcome = anysize("filter", "sobel", "a.tif", "b.tif", ".", "--json")
    assert [json.loads(line)["output"] for line in outcome.out.splitlines()] == [None, None]
    assert all((tifffile.imread(name) == VALUES).all() for name in ("a.tif", "b.tif"))
    assert anysize("filter", "sobel", "a.tif", "b.tif", "--overwrite").status == 0
    assert (tifffile.imread("b.tif") != VALUES).any()


@posix
@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.zarr"])
def test_data_is_synced_before_it_gets_its_name_and_the_folder_after(tmp_path, monkeypatch, name):
    path, synced, fsync = tmp_path / name, {}, os.fsync
    az.create(path, like=VALUES).close()
    old = path.stat().st_ino

    def noting(descriptor):
        synced[os.fstat(descriptor).st_ino] = path.stat().st_ino != old
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    with az.create(path, like=VALUES) as array:
        array[...] = VALUES
    assert [synced.get(each.stat().st_ino) for each in (path, *path.rglob("*"))].count(False) == 1 + len(
        list(path.rglob("*"))
    )
    assert synced[tmp_path.stat().st_ino]


@posix
@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.zarr"])
def test_a_private_file_is_private_throughout(tmp_path, name):
    path = tmp_path / name
    az.create(path, like=VALUES).close()
    mode = 0o700 if path.is_dir() else 0o600
    path.chmod(mode)
    with az.create(path, like=VALUES) as array:
        array[...] = VALUES
        assert [each.stat().st_mode & 0o077 for each in tmp_path.iterdir()] == [0, 0]
    assert stat.S_IMODE(path.stat().st_mode) == mode
