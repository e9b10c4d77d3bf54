"""Finding the source of a kernel, wherever it was defined."""

import ast
import linecache
import runpy
import subprocess
import sys

import numpy as np
import pytest
from compiler.python.harness import run

from anysize import language as az
from anysize.compiler.frontend.python.binder import Binder
from anysize.errors import KernelError

MODULE = "def helper():\n    return 1\n\ndef kernel(out):\n    out[0] = helper() + 2\n"
SCRIPT = """
import numpy as np
from anysize.compiler.frontend.python.binder import Binder
def kernel(out):
    out[0] = 1
print(Binder(kernel).bind((1,), (np.zeros(1),), {}, False).program.name)
"""


def test_a_file_edited_after_the_kernel_was_defined_does_not_matter(tmp_path):
    path, out = tmp_path / "edited.py", np.zeros(1)
    path.write_text(MODULE)
    binder = Binder(runpy.run_path(str(path))["kernel"])
    path.write_text(MODULE.replace("1", "100").replace("+", "-"))
    run(binder, 1, out)
    assert out[0] == 3


def test_a_file_edited_before_the_kernel_was_defined_is_refused(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(MODULE)
    function = runpy.run_path(str(path))["kernel"]
    path.write_text(MODULE.replace("+", "-"))
    with pytest.raises(KernelError, match="has been edited"):
        run(function, 1, np.zeros(1))


def test_lambdas_on_one_line_and_methods():
    class Line:
        slope = 3

        def at(self, x):
            return self.slope * x

    double, adder, line = (lambda x: 2 * x), (lambda n: lambda x: x + n), Line()
    add_ten = adder(10)

    def kernel(out):
        out[az.index()] = line.at(add_ten(double(az.index())))

    out = np.zeros(2)
    run(kernel, 2, out)
    assert out.tolist() == [30, 36]


def test_python_dash_c_works_and_standard_input_is_explained():
    given = subprocess.run([sys.executable, "-c", SCRIPT, "extra"], capture_output=True, text=True)
    assert given.stdout == "kernel\n"
    piped = subprocess.run([sys.executable], input=SCRIPT, capture_output=True, text=True)
    assert "the source of 'kernel' cannot be found" in piped.stderr


def test_a_notebook_cell_that_is_compiled_one_statement_at_a_time():
    # Python compiles `math.floor(...)` differently when it can see the import.
    text, file, names = "import math\ndef kernel(out):\n    out[0] = math.floor(2.5)\n", "<notebook cell>", {}
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), file, "exec"), names)
    out = np.zeros(1)
    run(names["kernel"], 1, out)
    assert out[0] == 2
