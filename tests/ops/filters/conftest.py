import pytest

from anysize.opkit import hardware
from anysize.ops.filters import patches, running_patches, separable, weighted_patches


@pytest.fixture(params=["small", "large", "large on a GPU"])
def route(request, monkeypatch, interpreter):
    """Sends tiny arrays the way that large ones go, in patches so small that there are several."""
    if request.param != "small":
        monkeypatch.setattr(separable, "LEAST_SPECIALISED", 0)
        monkeypatch.setattr(running_patches, "_ROW_BYTES", 192)
        monkeypatch.setattr(running_patches, "_USUAL_COLUMNS", 8)
        monkeypatch.setattr(running_patches, "_LEAST_PART", 2)
        monkeypatch.setattr(running_patches, "_MOST_ROWS", 6)
        monkeypatch.setattr(running_patches, "_SUFFIX_BYTES", 512)
        monkeypatch.setattr(patches, "_LEAST_ROWS", 1)
        monkeypatch.setattr(weighted_patches, "_MOST_WIDTH", 32)
        monkeypatch.setattr(weighted_patches, "_SMALL_RING_BYTES", 1024)
        monkeypatch.setattr(weighted_patches, "_RING_BYTES", 8192)
    monkeypatch.setattr(hardware, "is_gpu", lambda: request.param == "large on a GPU")
