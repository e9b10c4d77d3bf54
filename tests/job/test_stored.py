"""What is kept on disk: built programs, and the results of tuning."""

import hashlib
import subprocess
import sys

import numpy as np
import pytest
from kernels import double, numbers

import anysize as az
from anysize.job.cache import forget_jobs
from anysize.launch import tuning
from anysize.runtime import disk
from anysize.runtime.opencl import programs


@pytest.fixture
def cache(tmp_path, monkeypatch, hardware):
    monkeypatch.setenv("ANYSIZE_CACHE", str(tmp_path))
    monkeypatch.setattr(programs, "_unsaved", [])
    as_in_a_new_process()
    with az.using(hardware):
        yield tmp_path
    as_in_a_new_process()


def as_in_a_new_process():
    programs.save_binaries()
    forget_jobs()
    programs._build.cache_clear()


def doubles_rightly():
    dst = np.zeros(100, np.int32)
    double[100](numbers(100), dst)
    return np.array_equal(dst, 2 * numbers(100))


def test_a_later_process_builds_nothing(cache, monkeypatch):
    assert doubles_rightly()
    as_in_a_new_process()
    monkeypatch.delattr(programs, "from_source")
    assert doubles_rightly()


def test_a_process_leaves_its_first_program_behind(cache):
    subprocess.run(
        [sys.executable, "-c", "import anysize; anysize.ops.sobel_magnitude([1.0, 2.0])"], check=True
    )
    (entry,) = (cache / "programs").iterdir()
    assert disk.read("programs", entry.name)


def test_a_damaged_program_is_rebuilt(cache):
    assert doubles_rightly()
    programs.save_binaries()
    (entry,) = (cache / "programs").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    as_in_a_new_process()
    assert doubles_rightly()
    programs.save_binaries()
    assert disk.read("programs", entry.name)


def test_a_cache_that_cannot_be_written_only_costs_time(cache):
    (cache / "programs").write_text("in the way")
    assert doubles_rightly()


def test_format_version_1_stays_readable(cache):
    record = b'{"group": [64]}'
    (cache / "tuning").mkdir()
    (cache / "tuning" / "name").write_bytes(b"anysize tuning 1\n" + hashlib.sha256(record).digest() + record)
    assert disk.read("tuning", "name") == record


@pytest.mark.parametrize("staged", [False, True])
def test_tuning_changes_no_array(cache, hardware, staged):
    @az.kernel
    def bump(a):
        a[az.index()] += 1

    a = numbers(200)
    with az.using(hardware.limited(max_group=64, staged=staged)):
        winner = bump[200].tune(a).group
        np.testing.assert_array_equal(a, numbers(200))
        assert bump[200](a).group == winner
    np.testing.assert_array_equal(a, numbers(200) + 1)


def test_later_processes_use_the_winner_where_it_is_legal(cache, hardware, monkeypatch):
    monkeypatch.setattr(tuning, "seconds_per_item", lambda call, device, group: 1 if group == (64,) else 2)
    src, dst = numbers(100), np.zeros(100, np.int32)
    double[100].tune(src, dst)
    as_in_a_new_process()
    assert double[100](src, dst).group == (64,)
    with az.using(hardware.limited(max_group=16)):
        assert double[100](src, dst).group <= (16,)
    np.testing.assert_array_equal(dst, 2 * src)


def test_builds_print_nothing_whichever_declarations_they_need(cache, capfd):
    @az.kernel
    def plain(a):
        i = az.index()
        a[i] = az.fma(a[i], a[i], min(a[i], 2.5))

    @az.kernel
    def counting(a, count):
        az.atomic_max(count, 0, int(a[az.index()]))

    a, count = np.arange(4.0), np.zeros(1, np.int32)
    plain[4](a)
    counting[4](a, count)
    assert a.tolist() == [0, 2, 6, 11.5] and count[0] == 11
    assert capfd.readouterr() == ("", "")
