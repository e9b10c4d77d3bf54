import pytest

dask = pytest.importorskip("dask")


@pytest.fixture
def never_computes():
    """A block in which no Dask graph may run."""

    def refuse(*_args, **_kwargs):
        raise AssertionError("a Dask graph was computed")

    return lambda: dask.config.set(scheduler=refuse)
