"""What the simulation examples share: each is run whole, and on a device with a quarter of the memory that it needs."""

import anysize as az


def whole_and_tiled(check, nbytes):
    """`check` runs the program, compares it with NumPy or SciPy, and gives a line to print."""
    print(f"whole: {check()}")
    with az.using(az.device().limited(memory=nbytes // 4, staged=True)):
        print(f"in {nbytes // 4:,} bytes: {check()}")
