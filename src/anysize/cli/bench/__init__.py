"""`anysize bench`: what a device can really do."""

from anysize.cli.bench.memory import bandwidth
from anysize.cli.bench.functions import math

__all__ = ["bandwidth", "math"]
