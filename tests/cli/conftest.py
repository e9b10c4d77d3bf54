from dataclasses import dataclass

import pytest

from anysize.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The message of a clean failure."""
        assert self.status == 1
        assert self.err.startswith("error: ")
        return self.err


@pytest.fixture
def anysize(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
