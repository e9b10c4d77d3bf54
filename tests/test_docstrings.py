"""The examples in the docstrings of public names, which the manual's API pages show."""

import doctest
import inspect
import re
import runpy

import numpy as np
import pytest

import anysize as az
from anysize import language, ndimage, ops

NAMED = [getattr(module, name) for module in (az, ops, ndimage) for name in module.__all__]
OURS = [
    each
    for each in {id(each): each for each in [*NAMED, language.VectorType]}.values()
    if (inspect.isfunction(each) or inspect.isclass(each)) and each.__module__.startswith("anysize.")
]
METHODS = [
    each
    for owner in OURS
    for name, each in vars(owner).items()
    if inspect.isfunction(each) and name[0] != "_"
]
WITH_EXAMPLES = [each for each in OURS + METHODS if re.search("```python|>>>", each.__doc__ or "")]


def test_the_kernel_language_and_the_ops_all_have_examples():
    named = [getattr(module, name) for module in (language, ops, ndimage) for name in module.__all__]
    assert [each for each in named if inspect.isfunction(each) and each not in WITH_EXAMPLES] == []


@pytest.mark.parametrize("documented", WITH_EXAMPLES, ids=lambda each: each.__qualname__)
def test_the_examples_run(documented, tmp_path, monkeypatch, interpreter, capsys):
    monkeypatch.chdir(tmp_path)
    text, names = inspect.getdoc(documented), {"az": az, "np": np, "ops": ops, "ndimage": ndimage}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        (script := tmp_path / "example.py").write_text(example, encoding="utf-8")
        runpy.run_path(str(script), names)
        assert bool(capsys.readouterr().out) == ("print(" in example)
    session = doctest.DocTestParser().get_doctest(text, names, documented.__qualname__, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(session).failed == 0
