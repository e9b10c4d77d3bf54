import pytest
from folders import FIELDS

from anysize.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[(), ("--max-alloc", "4KiB")], ids=["whole", "tiled"])
def tiling(request):
    return request.param


@pytest.fixture
def blur(capsys):
    """Runs a Gaussian of sigma 1 from the command line, and gives what it printed."""

    def run(source, target, *options, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["filter", "gaussian:sigma=1", str(source), str(target), *options])
        printed = " ".join("".join(capsys.readouterr()).split())
        assert stop.value.code == status, printed
        return printed

    return run


@pytest.fixture
def field():
    def find(name):
        if not (FIELDS / name).exists():
            pytest.skip(f"{name} is not here")
        return FIELDS / name

    return find
