"""The lines that every demo prints: what it runs, how long that took, and whether the answer is right."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

import anysize as az
from anysize.cli.summary import Summary
from anysize.cli.terminal import Bar, fail, progress_bar
from anysize.launch.dispatch import recording


def say(label: str, text: str) -> None:
    print(f"{label:9}{text}", flush=True)


@contextmanager
def timed(label: str) -> Iterator[Bar]:
    """Ends by printing the block's launches and time."""
    started = time.perf_counter()
    with progress_bar() as bar, recording() as reports:
        bar.begin(label)
        yield bar
    launches = Summary.of(reports) if reports else f"{az.device().name}, nothing to launch"
    say(label, f"{launches}, {time.perf_counter() - started:.2f} s")


def confirm(is_right: np.ndarray, things: str, answer: str) -> None:
    verdict(is_right.size - int(np.count_nonzero(is_right)), is_right.size, things, answer)


def verdict(wrong: int, total: int, things: str, answer: str) -> None:
    if wrong:
        fail(f"{wrong:,} of {total:,} {things} differ from {answer}. Run `anysize doctor`")
    say("Checked", f"all {total:,} {things} match {answer}")
