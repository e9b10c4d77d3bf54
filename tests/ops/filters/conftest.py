import pytest

import anysize as az
from anysize.ops.filters import separable


@pytest.fixture
def interpreter():
    """For breadth: it builds nothing."""
    with az.using("python"):
        yield


@pytest.fixture(params=["small", "large", "large on a card"])
def route(request, monkeypatch, interpreter):
    """Sends tiny arrays the way that large ones go."""
    if request.param != "small":
        monkeypatch.setattr(separable, "LEAST_SPECIALISED", 0)
    monkeypatch.setattr(separable, "is_gpu", lambda: request.param == "large on a card")
