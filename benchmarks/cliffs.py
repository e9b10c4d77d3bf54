"""A search for cliffs: take each workload, vary one thing, and list the variations that cost over 1.5 times as much.

A variation's cost is its time for each byte that it spans, or for each operation, whichever is kinder to it.
Every result is checked against NumPy or SciPy.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

import cliffs_kernels
import cliffs_ops
from cliffs_cases import Case, Workload
from harness import SMALL, once, show_time

import anysize as az

CLIFF = 1.5
_REPEATS, _ENOUGH_SECONDS = 5, 0.3
WORKLOADS = {each.name: each for each in (*cliffs_kernels.WORKLOADS, *cliffs_ops.WORKLOADS)}


class Finding(NamedTuple):
    cost: float  # as a multiple of the plain workload's
    workload: str
    variation: str
    seconds: float

    def __str__(self) -> str:
        return f"| {self.workload} | {self.variation} | {show_time(self.seconds)} | {self.cost:.1f}× |"


def seconds_of(case: Case) -> float:
    """The least of a few runs, since other work on the machine only ever adds."""
    times = [once(case.run)]
    while len(times) < _REPEATS and sum(times) < _ENOUGH_SECONDS:
        times.append(once(case.run))
    return min(times)


def search(workload: Workload, only: str) -> Iterator[Finding]:
    plain = workload.case()
    plain.check()
    yield Finding(1, workload.name, "plain", seconds_of(plain))
    for title, changes in workload.variations.items():
        if only in title:
            case = workload.case(**changes)
            case.check()
            ours, usual = seconds_of(case), seconds_of(plain)
            size = max(case.nbytes / plain.nbytes, case.operations / plain.operations)
            yield Finding(ours / usual / size, workload.name, title, ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument("--only", default="", help="run the variations whose titles hold this text")
    parser.add_argument("--device", default="cpu", help="a selector, such as gpu")
    parser.add_argument("--small", action="store_true", help="only show that everything runs and agrees")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if arguments.small:
        os.environ[SMALL] = "1"
    findings = []
    with az.using(arguments.device):
        for name in arguments.workloads or WORKLOADS:
            for finding in search(WORKLOADS[name], arguments.only):
                print(finding, file=sys.stderr)
                findings.append(finding)
    cliffs = sorted((each for each in findings if each.cost > CLIFF), reverse=True)
    print(f"{len(cliffs)} of {len(findings)} cases cost over {CLIFF} times as much as their plain form.\n")
    print("| Workload | Variation | Time | Cost |", "|---|---|--:|--:|", *cliffs, sep="\n")


if __name__ == "__main__":
    main()
