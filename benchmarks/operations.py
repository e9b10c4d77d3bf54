"""The ready-made operations beside their peers: `python operations.py` on the CPU, or with `gpu` on a card."""

import sys

import ops_arrays
import ops_filters
import ops_numerical
from harness import Scoreboard

import anysize as az


def main() -> int:
    with az.using(sys.argv[1] if len(sys.argv) > 1 else "cpu") as device:
        board = Scoreboard(f"{device.name}, driver {device.driver}")
        try:
            for family in (ops_filters, ops_arrays, ops_numerical):
                (family.gpu_rows if device.kind == "gpu" else family.cpu_rows)(board)
        finally:  # the rows so far took minutes
            board.print()
    return board.missed


if __name__ == "__main__":
    sys.exit(main())
