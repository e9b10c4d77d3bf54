"""`with az.fuse():` records launches, to run them together."""

from anysize.runtime.resident.allocation import Allocation


def is_fusing() -> bool:
    return False


def run_recorded() -> None:
    pass


def adopt(allocation: Allocation, problem: str) -> None:
    pass
