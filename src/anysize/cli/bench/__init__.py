"""`anysize bench`: what a device can really do."""

from anysize.cli.bench.functions import math
from anysize.cli.bench.memory import bandwidth

__all__ = ["bandwidth", "math"]
