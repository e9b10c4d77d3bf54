"""The eigenvalues of a symmetric tridiagonal matrix, with SciPy's arguments."""

from typing import Any

import numpy as np

from anysize.opkit import BATCHED, op
from anysize.opkit.arrays import broadcast, with_views
from anysize.opkit.assignment import read_as, reshaped
from anysize.ops.bisection import Matrices

_SELECTIONS = {
    name: short
    for number, (short, long) in enumerate([("a", "all"), ("v", "value"), ("i", "index")])
    for name in (number, short, long)
}
_DRIVERS = ("auto", "stemr", "sterf", "stebz", "stev", "stevd")
_DRIVERS_WITHOUT_SELECTION = ("sterf", "stev", "stevd")


@op("d", "e", result=BATCHED, on_dask="anysize.ops.chunked.blocks:eigenvalues")
def eigvalsh_tridiagonal(
    d: Any,
    e: Any,
    select: str = "a",
    select_range: Any = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
) -> Any:
    """Find eigenvalues of a symmetric tridiagonal matrix, as `scipy.linalg.eigvalsh_tridiagonal` does.

    Parameters
    ----------
    d, e : array
        The diagonal, and the diagonal beside it, which is one shorter. Leading axes are a batch of
        matrices.
    select : str
        Which eigenvalues: "a" for all, "i" for those with the indices from `select_range[0]` to
        `select_range[1]`, or "v" for those above the one value and up to the other.
    select_range : pair of numbers, optional
        The ends of the selection.
    check_finite : bool
        Whether an inf or a NaN raises ValueError. Otherwise it raises LinAlgError.
    tol : float
        The error allowed. Each eigenvalue is bisected to its last bit, which meets any.
    lapack_driver : str
        It is checked as in SciPy, and changes nothing.

    Returns
    -------
    array
        The eigenvalues in ascending order.

    Examples
    --------
    >>> ops.eigvalsh_tridiagonal([2.0, 2.0], [1.0])
    array([1., 3.])
    """
    diagonal, beside, real = _checked_matrices(d, e)
    *batch, size = diagonal.shape
    selection = _checked_selection(select, lapack_driver)
    limits = _checked_range(selection, select_range, size)
    float(tol)
    count = diagonal.size // size
    matrices = Matrices(reshaped(diagonal, (count, size)), reshaped(beside, (count, size - 1)), real)
    if not matrices.are_finite:
        # Bisection would end all the same, on numbers that mean nothing.
        raise (ValueError if check_finite else np.linalg.LinAlgError)("array must not contain infs or NaNs")
    if selection == "v":
        first, stop = matrices.count_up_to(limits).T
    else:
        first, stop = (np.full(len(matrices), end) for end in (int(limits[0]), int(limits[1]) + 1))
    counts = np.maximum(stop - first, 0)
    if counts.min() != counts.max():
        raise ValueError("the matrices of the batch have different numbers of eigenvalues in select_range")
    return matrices.eigenvalues(first, int(counts[0])).reshape(*batch, counts[0])


def _checked_matrices(d: Any, e: Any) -> tuple[Any, Any, type]:
    """Both with one batch shape, and the type of their eigenvalues."""
    arrays = with_views(d), with_views(e)
    for array in arrays:
        if array.dtype.kind == "c":
            raise TypeError("Only real arrays currently supported")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"d and e must hold numbers, not {array.dtype}")
        if array.ndim == 0:
            raise ValueError("expected a 1-D array")
    sizes = [array.shape[-1] for array in arrays]
    if sizes[0] != sizes[1] + 1:
        raise ValueError(f"d ({sizes[0]}) must have one more element than e ({sizes[1]})")
    batch = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    if 0 in batch:
        raise ValueError("the batch must hold at least one matrix")
    real = (
        np.float32
        if all(np.can_cast(array.dtype, np.float32) for array in arrays if array.size)
        else np.float64
    )
    diagonal, beside = (broadcast(read_as(array, real), (*batch, array.shape[-1])) for array in arrays)
    return diagonal, beside, real


def _checked_selection(select: Any, driver: Any) -> str:
    selection = _SELECTIONS.get(select.lower() if isinstance(select, str) else select)
    if selection is None:
        raise ValueError(f'invalid argument for select: {select!r} is not "a", "v" or "i"')
    if not isinstance(driver, str):
        raise TypeError("lapack_driver must be str")
    if driver not in _DRIVERS:
        raise ValueError(f"lapack_driver must be one of {_DRIVERS}, got {driver}")
    if selection != "a" and driver in _DRIVERS_WITHOUT_SELECTION:
        raise ValueError(f'{driver} can only be used when select == "a"')
    return selection


def _checked_range(selection: str, select_range: Any, size: int) -> np.ndarray:
    if selection == "a":
        return np.array([0, size - 1])
    limits = np.asarray(select_range)
    if limits.shape != (2,) or not limits[0] <= limits[1]:
        raise ValueError("select_range must be a 2-element array-like in nondecreasing order")
    if selection == "v" and limits[0] == limits[1] and size > 1:
        raise ValueError("select_range is empty: it leaves out its lower end")
    if selection == "i":
        if limits.dtype.kind not in "iu":
            raise ValueError(f'when using select="i", select_range must contain integers, not {limits.dtype}')
        if limits[0] < 0 or limits[1] >= size:
            raise ValueError("select_range out of bounds")
    return limits
