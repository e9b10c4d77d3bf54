"""Drawing kernels and launches with Hypothesis, and counting what the checks really covered."""

import os
import random
import time
from collections import Counter

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from properties.launches import draw_case
from properties.reference import is_checked
from properties.shrinking import shrink

SCALE = int(os.environ.get("ANYSIZE_FUZZ_SCALE", "1"))
SEED = int(os.environ.get("ANYSIZE_FUZZ_SEED", "0"))


def search(title, draw_kernel, check, kernels, launches=1):
    """Check `launches` launches of each kernel, and give the share of launches that got each label."""
    labels, sources, started = Counter(), set(), time.perf_counter()

    # Hypothesis draws only a number. Its own shrinking would run the check hundreds of times, with a build
    # each time, and dropping lines gets further in a few.
    @seed(SEED)
    @settings(
        max_examples=kernels * SCALE,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**64))
    def check_kernel(number):
        rng = random.Random(f"{title} {SEED} {number}")
        kernel = draw_kernel(rng)
        sources.add(hash(kernel.source))
        for _ in range(launches):
            case = draw_case(rng, kernel)
            labels.update(
                {"checked as it runs"} if is_checked(case) else _checked(check, case) | {"launches"}
            )

    check_kernel()
    counts = ", ".join(f"{count} {label}" for label, count in labels.most_common())
    print(f"\n{title}: {len(sources)} kernels in {time.perf_counter() - started:.0f} s; {counts}")
    return Counter({label: count / labels["launches"] for label, count in labels.items()})


def _checked(check, case):
    try:
        return check(case)
    except Exception as error:
        outline = _outline(error)
        short = shrink(case, lambda other: _outline_of_failure(check, other) == outline)
        error.add_note(f"It fails in the same way with:\n\n{short.source}\n{short!r}")
        raise


def _outline_of_failure(check, case):
    try:
        check(case)
    except Exception as error:
        return _outline(error)
    return None


def _outline(error):
    """The type of an error, and the line that raised it."""
    frame = error.__traceback__
    while frame.tb_next:
        frame = frame.tb_next
    return type(error), frame.tb_frame.f_code, frame.tb_lineno
