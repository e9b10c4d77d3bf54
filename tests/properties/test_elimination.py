"""Stores that are proven to lie apart do so, for every pair of items."""

import itertools
import random

import numpy as np
from properties.cases import define
from properties.search import SCALE, SEED

import anysize as az
from anysize.compiler.analysis.elimination import proven_apart
from anysize.job.specialise import specialise

INDICES = [
    "y * 6 + x", "x * 6 + y", "y * 6 + 5 - x", "(y * 6 + x) ^ 4", "(y * 6 + x) ^ 3", "y * 8 + (x ^ 2)",
    "35 - y * 6 - x",
    "y * 6 + min(x, 4)", "min(max(x, y * 6), y * 6 + 5)", "y * 6 + (x + y) % 6", "y * 12 + x // 2 * 4 + x % 2",
    "y * 12 + x // 2 * 4 + x % 2 + 2", "max(y, x) * 6 + min(y, x)", "y * 6 + x + 1", "2 * (y * 6 + x)",
]  # fmt: skip
TESTS = ["True", "y <= x", "y < x", "x < 3", "x % 2", "(x + y) % 2 == 0", "{a} < {b}", "{a} < {b}", "x == y"]


def test_a_proof_that_stores_lie_apart_is_sound():
    rng, proofs = random.Random(f"elimination {SEED}"), 0
    for _ in range(60 * SCALE):
        a, b = (f"({rng.choice(INDICES)})" for _ in range(2))
        test = rng.choice(TESTS).format(a=a, b=b)
        source = (
            f"def kernel(o):\n    y, x = az.index()\n    if {test}:\n        o[{a}] = 1\n        o[{b}] = 1\n"
        )
        call = az.kernel(define(source, az))[6, 6]._call(
            (np.zeros(99),), {}, az.device("python"), reducing=False
        )
        _, findings = specialise(call, [], None)
        items = [{"y": y, "x": x} for y, x in np.ndindex(6, 6) if eval(test, {"y": y, "x": x})]
        stores = zip(findings.notes.sites, (a, b), strict=False)
        for (first, ours), (second, theirs) in itertools.combinations_with_replacement(stores, 2):
            if proven_apart(first, second, findings.items):
                proofs += 1
                left, right = ([eval(index, dict(item)) for item in items] for index in (ours, theirs))
                assert not any(
                    left[j] == right[k] for j, k in itertools.permutations(range(len(items)), 2)
                ), source
    assert proofs > 40 * SCALE
