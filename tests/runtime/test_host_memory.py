"""The host's memory, as a container sees it."""

import psutil
import pytest

import anysize as az
from anysize.errors import TooLargeError
from anysize.runtime import host
from anysize.runtime.allocator import working_memory

GIB = 2**30


@pytest.fixture
def container(tmp_path, monkeypatch):
    def container(membership, limits):
        (tmp_path / "membership").write_text(membership)
        for name, limit in limits.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{limit}\n")

    monkeypatch.setattr(host, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(host, "_CGROUPS", tmp_path)
    return container


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/\n", {"memory.max": GIB}),
        ("0::/jobs/mine\n", {"jobs/mine/memory.max": "max", "jobs/memory.max": GIB}),
        ("4:memory:/docker/1f\n1:cpu:/\n", {"memory/memory.limit_in_bytes": GIB}),
    ],
)
def test_container_limit_counts(container, membership, limits):
    container(membership, limits)
    with pytest.raises(TooLargeError, match="a scan is too large: it needs 1 GiB"):
        host.require_memory(GIB, "a scan")


def test_without_a_limit_the_host_decides(container):
    container("0::/\n", {"memory.max": "max"})
    assert 2**20 < host.available_memory() <= psutil.virtual_memory().total


def test_streaming_takes_a_share_of_the_container_unless_told(container):
    container("0::/\n", {"memory.max": 2 * GIB})
    host._default_limit.cache_clear()
    assert 2**20 <= host.host_memory_limit() <= GIB // 2
    with az.using(host_memory="3GiB"):
        assert host.host_memory_limit() == 3 * GIB


@pytest.mark.parametrize(("held", "left"), [(16, 512), (200, 256), (400, 128)])
def test_streaming_has_what_working_arrays_leave(held, left):
    with az.using(host_memory="512MiB"):
        array = working_memory(held * 2**20)
        assert host.host_memory_limit() == left * 2**20
        del array
        assert host.host_memory_limit() == 512 * 2**20
