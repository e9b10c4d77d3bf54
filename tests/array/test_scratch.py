"""Working arrays that pass `host_memory`."""

import math
import os
import sys

import numpy as np
import psutil
import pytest

import anysize as az
from anysize.runtime.scratch import Scratch, copy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
SHAPE = (1024, 1024)
VALUES = np.random.default_rng(0).integers(0, 100, SHAPE).astype(np.int32)


@az.kernel
def add_neighbour(a):
    y, x = az.index()
    a[y, x] += az.at(a, (y + 1, x), "wrap")


@az.kernel
def flip(a, out):
    y, x = az.index()
    out[y, x] = a[x, y]


def mapped_in(folder):
    return [each for each in psutil.Process().memory_maps() if each.path.startswith(str(folder))]


@pytest.mark.parametrize("staged", [False, True])
def test_a_loop_runs_on_a_scratch_file_and_leaves_nothing(hardware, tmp_path, staged):
    expected = VALUES.copy()
    with az.using(hardware.limited(staged=staged, memory="2MiB"), host_memory="1MiB", scratch=tmp_path):
        a = az.asarray(VALUES)
        for _ in range(2):
            add_neighbour[SHAPE](a)
            expected += np.roll(expected, -1, 0)
        assert np.array_equal(a.T[::-3].numpy(), expected.T[::-3])
        (mapped,) = mapped_in(tmp_path)
        assert mapped.rss == 0 and not os.listdir(tmp_path)
        del a
    assert not mapped_in(tmp_path)


def test_arrays_share_the_limit(tmp_path):
    with az.using("python", host_memory="1GiB", scratch=tmp_path):
        arrays = [az.zeros(400 * 2**20, np.uint8) for _ in range(3)]
        assert len(mapped_in(tmp_path)) == 1
        del arrays[0]
        arrays.append(az.zeros(400 * 2**20, np.uint8))
        assert len(mapped_in(tmp_path)) == 1


def test_what_fits_a_gpu_or_free_memory_stays_off_the_disk(hardware, tmp_path):
    with az.using(scratch=tmp_path):
        arrays = [az.zeros(2**26, np.uint8)]
        with az.using(hardware.limited(staged=True), host_memory="1MiB"):
            arrays.append(az.asarray(VALUES))
        assert not mapped_in(tmp_path)


def test_a_temporary_that_must_be_whole_goes_to_disk(hardware, tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    with az.using(hardware, host_memory="1MiB"), az.create(tmp_path / "b.npy", like=VALUES) as out, az.fuse():
        between = az.temporary(SHAPE, np.int32)
        flip[SHAPE](az.open(tmp_path / "a.npy"), between)
        az.synchronize()
        flip[SHAPE](between, out)
    assert np.array_equal(np.load(tmp_path / "b.npy"), VALUES)


def test_a_disk_without_room_is_refused_with_a_cure(tmp_path):
    with (
        az.using(scratch=tmp_path),
        pytest.raises(az.TooLargeError, match=r"(?s)scratch file in .*scratch=folder"),
    ):
        az.zeros(psutil.disk_usage(str(tmp_path)).total + psutil.virtual_memory().total + 2**38, np.uint8)
    with pytest.raises(NotADirectoryError, match="make it first"), az.using(scratch=tmp_path / "absent"):
        pass


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("has_calls", [True, False])
def test_any_view_is_copied_as_numpy_copies_it(tmp_path, monkeypatch, seed, has_calls):
    if not has_calls:
        monkeypatch.delattr(os, "preadv")
    rng, shape = np.random.default_rng(seed), (6, 2**16 if seed % 2 else 80, 12)
    dtype = np.dtype(rng.choice(["u1", "<i4", ">f8", "c8"]))
    scratch = Scratch(math.prod(shape) * dtype.itemsize, str(tmp_path))
    scratch.reserve()
    mapped, plain = np.frombuffer(scratch, dtype).reshape(shape), np.zeros(shape, dtype)
    parts = [
        np.s_[1, 2, 3, ...],
        np.s_[::-1, 7],
        np.s_[2:4],
        np.s_[:, 5:9, 2:],
        np.s_[1, :70, :2],
        np.s_[..., :40, 3],
    ]
    for part in parts:
        for change in (lambda view: view), np.transpose:
            ours, theirs = change(mapped[part]), change(plain[part])
            values = rng.integers(0, 99, ours.shape[seed % 3 :], np.uint8).astype(
                rng.choice([dtype, np.uint8])
            )
            copy(ours, np.asarray(values))
            theirs[...] = values
            copy(back := np.empty(ours.shape, dtype, rng.choice(["C", "F"])), ours)
            np.testing.assert_array_equal(back, theirs)
    assert mapped.tobytes() == plain.tobytes()
