"""The host's memory, as a container sees it."""

import pytest

from anysize.errors import TooLargeError
from anysize.io import memory

GIB = 2**30


@pytest.fixture
def container(tmp_path, monkeypatch):
    def container(membership, limits):
        (tmp_path / "membership").write_text(membership)
        for name, limit in limits.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{limit}\n")

    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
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
        memory.require_memory(GIB, "a scan")


def test_without_a_limit_the_host_decides(container):
    container("0::/\n", {"memory.max": "max"})
    assert 2**20 < memory.available_memory() <= memory.psutil.virtual_memory().total
