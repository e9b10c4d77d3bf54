"""Launches on Dask arrays. Importing this package imports Dask.

The client analyses a launch once, with its global shapes. Each task then runs some boxes of the grid, through
the one planner and executor, on arrays of which only the parts that those boxes touch are at hand.
"""

from anysize.distribute.cluster.chunking import as_dask
from anysize.distribute.cluster.outputs import write
from anysize.distribute.cluster.placement import DaskArray, Placeholder, lazy
from anysize.distribute.cluster.staging import staged_if_large
from anysize.distribute.cluster.worker_device import placed

__all__ = ["DaskArray", "Placeholder", "as_dask", "lazy", "placed", "staged_if_large", "write"]
