"""The examples in the manual and the README run, and print what they say. docs/development.md has the rules."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from types import ModuleType

import pytest
from conftest import HARDWARE
from folders import PROJECT

import anysize as az
from anysize import language
from anysize.cli import main
from anysize.io import formats

DOCS = PROJECT / "docs"
# The architecture page quotes the source, so its blocks are not programs.
PAGES = [PROJECT / "README.md", *sorted(set(DOCS.rglob("*.md")) - {DOCS / "architecture.md"})]
# The other pages run on the interpreter, which builds no programs.
ON_HARDWARE = {
    "README.md",
    "tutorial.md",
    "tutorial-cells.md",
    "indices-from-data.md",
    "speed.md",
    "several-devices.md",
}


@dataclass
class Block:
    language: str
    line: int
    text: str

    @property
    def is_run(self):
        """`./run` installs packages, and is what starts the tests."""
        return not self.text.startswith(("# Not run by the tests: ", "./run "))


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    found = re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    blocks = [Block(each[1], text.count("\n", 0, each.start(2)), each[2]) for each in found]
    return [block for block in blocks if block.language != "text"]


def check_syntax(block):
    if block.language == "python":
        compile(block.text, "example", "exec")
    else:
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)


def run_python(block, folder, variables, capsys):
    # A kernel needs its source in a file. The blank lines give errors the page's own line numbers.
    script = folder / f"line_{block.line}.py"
    script.write_text("\n" * block.line + block.text, encoding="utf-8")
    capsys.readouterr()
    exec(compile(script.read_text(encoding="utf-8"), script, "exec"), variables)
    printed = capsys.readouterr().out.splitlines()
    for promised in re.findall(r"^ *print\(.*\)  # (.*)$", block.text, re.MULTILINE):
        assert promised in printed, f"in the block at line {block.line}"
        del printed[: printed.index(promised) + 1]


def run_command(line, capsys):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "anysize"
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    printed = capsys.readouterr()
    assert stop.value.code == 0, printed.err
    return printed.out


@pytest.fixture(scope="module")
def sample_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    with chdir(folder):
        runpy.run_path(str(PROJECT / "examples" / "sample_files.py"), run_name="__main__")
    return folder


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: str(page.relative_to(PROJECT)))
def test_examples(page, sample_files, tmp_path, monkeypatch, capsys):
    shutil.copytree(sample_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYSIZE_DEVICE", HARDWARE if page.name in ON_HARDWARE else "python")
    example = ModuleType("__main__")
    # As if the page that adds a format had been saved where it says, and only for this test.
    monkeypatch.setitem(sys.modules, "anysize.io.pfm", example)
    monkeypatch.setattr(formats, "FORMATS", list(formats.FORMATS))
    for block in blocks_of(page):
        if not block.is_run:
            check_syntax(block)
        elif block.language == "python":
            run_python(block, tmp_path, vars(example), capsys)
        elif block.language == "console":
            command, promised = block.text.removeprefix("$ ").split("\n", 1)
            assert run_command(command, capsys) == promised
        else:
            assert block.language == "sh", f"the block at line {block.line} needs a language"
            for line in block.text.splitlines():
                run_command(line, capsys)


def test_the_api_page_has_every_public_name():
    page = (DOCS / "api" / "anysize.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: anysize\.(\w+)$", page, re.MULTILINE))
    assert listed == set(az.__all__) - set(language.__all__) - {"ops", "__version__"}


def test_the_readme_and_the_changelog_link_to_files_that_exist():
    """The manual's own links are checked when it is built."""
    text = "".join((PROJECT / name).read_text(encoding="utf-8") for name in ("README.md", "CHANGELOG.md"))
    targets = re.findall(r"\]\(([^):# ]+)[)#]", text)
    assert targets and [target for target in targets if not (PROJECT / target).exists()] == []
