"""The examples in the docstrings of the kernel language, the errors and the reports."""

import inspect
import re
import runpy

import numpy as np
import pytest

import anysize as az
from anysize import language
from anysize.report.reports import Plan, Report

DOCUMENTED = [
    *filter(inspect.isfunction, (getattr(language, name) for name in language.__all__)),
    *(language.VectorType, az.kernel, az.opencl_kernel, az.LocalMemory, Plan, Report),
    *(az.Error, az.KernelError, az.DeviceError, az.TooLargeError),
]


@pytest.mark.parametrize("documented", DOCUMENTED, ids=lambda each: each.__name__)
def test_the_example_runs(documented, tmp_path, interpreter, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", inspect.getdoc(documented), re.DOTALL)
    (script := tmp_path / "example.py").write_text(example)
    runpy.run_path(str(script), {"az": az, "np": np})
    assert bool(capsys.readouterr().out) == ("print(" in example)
