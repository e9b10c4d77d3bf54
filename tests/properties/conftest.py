import pytest


@pytest.fixture
def eager_compiler(monkeypatch, tmp_path):
    """Small launches take the paths of large ones, and run in lockstep, in patches or in groups wherever they may."""
    # Thousands of programs that nobody will run again do not belong in the user's cache.
    monkeypatch.setenv("ANYSIZE_CACHE", str(tmp_path))
    monkeypatch.setattr("anysize.job.compile.LEAST_NON_TEMPORAL_BYTES", 0)
    monkeypatch.setattr("anysize.compiler.codegen.simd.statements._LEAST_NON_TEMPORAL_STRETCH", 0)
    monkeypatch.setattr("anysize.compiler.codegen.vectorising._LEAST_GAIN", 0)
    monkeypatch.setattr("anysize.job.compile._LONG_WORK", 0)
    monkeypatch.setattr("anysize.plan.patches._LEAST_ITEMS", 0)
    monkeypatch.setattr("anysize.plan.patches._WARP", 2)
    monkeypatch.setattr("anysize.compiler.codegen.cooperative.choice.LEAST_WORK", 0)
    monkeypatch.setattr("anysize.compiler.codegen.cooperative.trips.LEAST_TRIPS", 2)
    monkeypatch.setattr("anysize.compiler.codegen.cooperative.sharing._LEAST_THREADS", 4)
    monkeypatch.setattr("anysize.compiler.codegen.cooperative.collisions._LEAST_STRETCHES", 16)
    monkeypatch.setattr("anysize.compiler.codegen.cooperative.tables._ITEMS_PER_ELEMENT", 0)
    monkeypatch.setattr("anysize.compiler.codegen.vectorising._LEAST_STACKED_HEIGHT", 1)
    monkeypatch.setattr("anysize.compiler.codegen.vectorising._MOST_STATEMENTS_PER_ROW", 1000)
    monkeypatch.setattr("anysize.compiler.codegen.loops._LEAST_STACKED_ROW", 1)
