"""SciPy's `ndimage`, and a few functions of scikit-image, for arrays of any size and of every kind."""

from anysize.ndimage import filtering, interpolation, measurements, morphology, segmentation
from anysize.ndimage.filtering import *  # noqa: F403
from anysize.ndimage.interpolation import *  # noqa: F403
from anysize.ndimage.measurements import *  # noqa: F403
from anysize.ndimage.morphology import *  # noqa: F403
from anysize.ndimage.segmentation import *  # noqa: F403

__all__: list[str] = []
__all__ += filtering.__all__
__all__ += interpolation.__all__
__all__ += measurements.__all__
__all__ += morphology.__all__
__all__ += segmentation.__all__
