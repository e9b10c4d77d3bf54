"""Launches on Dask arrays. Importing this package imports Dask.

The client analyses a launch once, with its global shapes. Each task then runs some boxes of the grid, through
the one planner and executor, on arrays of which only the parts that those boxes touch are at hand.
"""

from anysize.distribute.cluster.chunking import as_dask
from anysize.distribute.cluster.deferred import Deferred
from anysize.distribute.cluster.entry import lazy, reduce, run
from anysize.distribute.cluster.outputs import write
from anysize.distribute.cluster.placement import placed

__all__ = ["Deferred", "as_dask", "lazy", "placed", "reduce", "run", "write"]
