"""Translating and interpreting kernels without a device."""

import cmath
import itertools
import linecache
import math
import textwrap

import numpy as np

from anysize import language
from anysize.compiler.frontend.python.binder import Binder
from anysize.compiler.ir.interpret import interpret

_cells = itertools.count()


def define(text, name="kernel", **names):
    """A function from source text, defined as a notebook defines it."""
    text, file = textwrap.dedent(text).lstrip("\n"), f"<cell {next(_cells)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names |= {"az": language, "np": np, "math": math, "cmath": cmath}
    exec(compile(text, file, "exec"), names)
    return names[name]


def bind(function, grid, *args, reducing=False, **kwargs):
    binder = function if isinstance(function, Binder) else Binder(function)
    return binder.bind(grid if isinstance(grid, tuple) else (grid,), args, kwargs, reducing)


def run(function, grid, *args, group=None, **kwargs):
    interpret(bind(function, grid, *args, **kwargs), group)
