"""Random arithmetic with branches: wherever the guards hold, the traced function gives what the code itself does."""

import math
import operator
import random

from anysize.symbolic.function import Tracing
from anysize.symbolic.numbers import call, gcd

STEPS = [
    operator.add,
    operator.sub,
    operator.mul,
    min,
    max,
    lambda a, b: a // b if b else a,
    lambda a, b: a % b if b else -a,
    lambda a, b: (a + 2**31) % 2**32 - 2**31,
    lambda a, b: abs(a) + (a == b) - 2 * (a > b + 1) + 3 * (a <= math.inf),
    lambda a, b: math.floor(a / 3 + 0.5 * b) if a < 7.5 else b,
    lambda a, b: a.bit_length() + (b & 3),
    lambda a, b: gcd(a, b),
    lambda a, b: call(divmod, a, 5)[1],
    lambda a, b: len(range(a % 3)) + b,
]


def test_a_traced_function_agrees_with_its_code():
    rng, served = random.Random(0), 0
    for _ in range(300):
        steps = [(rng.choice(STEPS), rng.randrange(5 + k), rng.randrange(5 + k)) for k in range(6)]

        def run(inputs, steps=steps):
            values = [*inputs, 4, -2]
            for step, a, b in steps:
                values.append(step(values[a], values[b]))
            return values

        first, second, *others = (tuple(rng.randrange(-6, 13) for _ in range(3)) for _ in range(60))
        with Tracing(second, [first]) as tracing:
            traced = tracing.function(run(tracing.inputs))
        assert traced(second) == run(second)
        for inputs in others:
            served += (result := traced(inputs)) is not None
            assert result in (None, run(inputs))
    assert served > 1500
