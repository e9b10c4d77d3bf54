import itertools

import numpy as np
import pytest

from anysize.compiler.analysis.ranges import Range, operation_range
from anysize.compiler.ir.types import I64


@pytest.mark.parametrize(("name", "numpys"), [("reflect", "symmetric"), ("mirror", "reflect")])
def test_a_fold_has_a_tight_range_in_every_period(name, numpys):
    for length, low, width in itertools.product(range(1, 7), range(-40, 30), range(9)):
        folded = np.pad(np.arange(length), 40, numpys)[40 + low : 41 + low + width]
        found = operation_range(name, I64, [Range(low, low + width), Range(length, length)])
        exact = Range(folded.min(), folded.max())
        assert found == exact if width < length - 1 else exact.within(found)
