"""A kernel arrives in another process with all that it needs."""

import linecache
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np

import anysize as az

CELL = """
import anysize as az
TABLE = (5, 7)

def helper(value):
    return value * TABLE[value % 2]

def make(offset):
    @az.kernel(floats=az.float64)
    def fill(out, extra=1):
        out[az.index()] = helper(az.index()) + offset + extra / 3
    return fill
"""
WORKER = """
import pickle, sys, numpy as np, anysize as az
results = []
with az.using("python"):
    for data in pickle.load(sys.stdin.buffer):
        results.append(np.zeros(3))
        pickle.loads(data)[3](results[-1])
pickle.dump(results, sys.stdout.buffer)
"""


def test_kernels_of_a_notebook_and_of_opencl_c_run_where_their_source_is_absent(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(CELL), None, CELL.splitlines(True), "<cell>"))
    cell = {"__name__": "__main__"}
    exec(compile(CELL, "<cell>", "exec"), cell)
    in_c = az.opencl_kernel("kernel void f(global double* d) { d[get_global_id(0)] = K; }", "f", "-DK=4")
    sent = [module.dumps(kernel) for kernel in (cell["make"](100), in_c) for module in (pickle, cloudpickle)]
    worker = subprocess.run([sys.executable, "-c", WORKER], input=pickle.dumps(sent), stdout=subprocess.PIPE)
    filled = np.array([100, 107, 110]) + 1 / 3
    assert np.array_equal(pickle.loads(worker.stdout), [filled, filled, [4] * 3, [4] * 3])


def test_an_op_pickles_by_its_name():
    assert pickle.loads(pickle.dumps(az.ops.sobel)) is az.ops.sobel
