"""The results of the functions that, as in SciPy, take an array as `output` and ignore a dtype."""

from dataclasses import replace
from typing import Any

from anysize.opkit import like_input
from anysize.opkit.arrays import is_array, without_tensor
from anysize.opkit.labels import Arguments
from anysize.opkit.missing import PLAIN, marking_of, values_of
from anysize.opkit.results import Result


def of_fixed_type(dtype: Any = None, *paired: str) -> Result:
    """As `like_input`. The `paired` parameters may hold arrays that go with the input, element by element."""
    usual = like_input(dtype)

    def prepare(names: tuple[str, ...], arguments: Arguments) -> Arguments:
        assert usual.prepare
        output = arguments["output"]
        # A no-data value may need a wider type than bool.
        counts = is_array(without_tensor(values_of(output))) or marking_of(arguments[names[0]]) is not PLAIN
        return usual.prepare(names, arguments | {"output": output if counts else None})

    return replace(usual, paired=(*usual.paired, *paired), prepare=prepare)
