import pytest

from anysize.opkit import hardware
from anysize.ops.filters import correlation, line_plan, patches, ranks, running_patches, separable


@pytest.fixture(params=["small", "large", "large on a GPU"])
def route(request, monkeypatch, interpreter):
    """Sends tiny arrays the way that large ones go, in patches so small that there are several."""
    if request.param != "small":
        monkeypatch.setattr(line_plan, "LEAST_SPECIALISED", 0)
        monkeypatch.setattr(separable, "_MOST_CPU_TAPS", 3)
        monkeypatch.setattr(running_patches, "_ROW_BYTES", 192)
        monkeypatch.setattr(running_patches, "_USUAL_COLUMNS", 8)
        monkeypatch.setattr(running_patches, "_LEAST_PART", 2)
        monkeypatch.setattr(running_patches, "_MOST_ROWS", 6)
        monkeypatch.setattr(running_patches, "_SUFFIX_BYTES", 512)
        monkeypatch.setattr(patches, "_LEAST_ROWS", 1)
        monkeypatch.setattr(line_plan, "MEMORY_BYTES", (2**12, 2**14))
        monkeypatch.setattr(line_plan, "MOST_TAPS", (64,))
        monkeypatch.setattr(line_plan, "ROW_BYTES", 128)
        monkeypatch.setattr(line_plan, "_LEAST_ROWS", 4)
        monkeypatch.setattr(line_plan, "_USUAL_ROWS", 4)
        monkeypatch.setattr(correlation, "_STACKED", 2)
        monkeypatch.setattr(ranks, "_WIRE_BYTES", 16)
        monkeypatch.setattr(ranks, "_MOST_UNROLLED", 40)
        monkeypatch.setattr(ranks, "_MOST_UNROLLED_ON_GPU", 40)
        monkeypatch.setattr(ranks, "_ELEMENTS_PER_UNROLLED", 1)
    monkeypatch.setattr(hardware, "is_gpu", lambda: request.param == "large on a GPU")
