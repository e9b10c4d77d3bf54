"""The bounds that the manual states for the device's own functions."""

import math

import numpy as np

import anysize as az

ULPS = {
    2: (math.cbrt, math.log1p),
    3: (math.exp, math.exp2, math.expm1, math.log, math.log2, math.log10),
    4: (math.sin, math.cos, math.asin, math.acos, math.sinh, math.cosh, math.asinh),
    5: (math.tan, math.atan, math.tanh, math.atanh),
    16: (math.erf, math.erfc, math.gamma),
}
FUNCTIONS = tuple(function for functions in ULPS.values() for function in functions)


def test_float32_functions_are_within_their_stated_ulps(hardware):
    @az.kernel
    def table(x, out):
        i = az.index()
        for k, function in enumerate(FUNCTIONS):
            out[k, i] = function(x[i])

    x = np.random.default_rng(0).uniform(0.01, 0.99, 5000).astype(np.float32)
    out = np.zeros((len(FUNCTIONS), x.size), np.float32)
    with az.using(hardware):
        table[x.size](x, out)
    for most, functions in ULPS.items():
        for function in functions:
            exact = np.array([function(value) for value in x.tolist()])
            error = abs(out[FUNCTIONS.index(function)] - exact) / np.spacing(abs(exact).astype(np.float32))
            assert error.max() <= most, function
