"""`eigvalsh_tridiagonal` against SciPy, and against matrices whose eigenvalues are known."""

import numpy as np
import pytest
from numerical import same_under_limits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import anysize as az
from anysize.ops import eigvalsh_tridiagonal


@pytest.fixture(autouse=True)
def on_hardware(hardware):
    with az.using(hardware):
        yield


def random_matrix(size, *batch):
    rng = np.random.default_rng(size)
    return rng.normal(size=(*batch, size)), rng.normal(size=(*batch, size - 1))


def wilkinson(copies=1, glue=0.0):
    return np.tile(np.abs(np.arange(-10.0, 11)), copies), np.tile([*[1.0] * 20, glue], copies)[:-1]


@pytest.mark.parametrize("size", [1, 31, 257])
def test_all_eigenvalues(hardware, size):
    d, e = random_matrix(size)
    values = same_under_limits(hardware, lambda: eigvalsh_tridiagonal(d, e))
    assert_allclose(values, linalg.eigvalsh_tridiagonal(d, e, lapack_driver="stebz"), rtol=0, atol=4e-15)


def test_matrix_larger_than_the_device(hardware):
    d, e = random_matrix(2**15 + 1)
    values = same_under_limits(hardware, lambda: eigvalsh_tridiagonal(d, e, "i", (7, 9)))
    assert_allclose(values, linalg.eigvalsh_tridiagonal(d, e, "i", (7, 9)), rtol=1e-14)


def test_more_eigenvalues_than_a_buffer_holds(hardware):
    d, e = random_matrix(131)
    values = same_under_limits(hardware, lambda: eigvalsh_tridiagonal(d, e), max_alloc=1024)
    assert_allclose(values, linalg.eigvalsh_tridiagonal(d, e), atol=1e-13)


def test_the_interpreter_gives_the_same_bits():
    d, e = random_matrix(3)
    expected = eigvalsh_tridiagonal(d, e)
    with az.using("python"):
        assert_array_equal(eigvalsh_tridiagonal(d, e), expected)


@pytest.mark.parametrize(
    "matrix", [wilkinson(), wilkinson(7, 1e-9), wilkinson(7)], ids=["one", "glued", "split"]
)
def test_clusters_and_repeats(matrix):
    values = eigvalsh_tridiagonal(*matrix)
    assert_allclose(values, linalg.eigvalsh_tridiagonal(*matrix), rtol=0, atol=1e-13)
    assert (np.diff(values) >= 0).all()
    assert_array_equal(eigvalsh_tridiagonal(*matrix, "i", (17, 19)), values[17:20])


@pytest.mark.parametrize("scale", [1, 1e-300, 1e300, 1e306])
def test_clement_at_any_scale(scale):
    rows = np.arange(1, 101)
    values = eigvalsh_tridiagonal(np.zeros(101), scale * np.sqrt(rows * rows[::-1]))
    assert_allclose(values / scale, np.arange(-100, 101, 2), rtol=1e-14)


def test_tiny_entries_beside_huge_ones():
    values = eigvalsh_tridiagonal([1e300, 1e300, 2e-300, 2e-300, 1, 0], [5e299, 0, 1e-300, 0, 0])
    assert_allclose(values, [0, 1e-300, 3e-300, 1, 5e299, 1.5e300], rtol=1e-11)


@pytest.mark.parametrize("d", [[3, -1, 0, 3, 0.1], [0.0] * 5])
def test_diagonal_matrix_is_exact(d):
    assert_array_equal(eigvalsh_tridiagonal(d, np.zeros(4)), np.sort(d))


@pytest.mark.parametrize(
    ("limits", "expected"),
    [((1, 3), [2, 2, 3]), ((-np.inf, 1), [1]), ((3, np.inf), []), ((-1e308, 1.5), [1])],
)
def test_by_value_leaves_out_the_lower_end(limits, expected):
    assert eigvalsh_tridiagonal([2, 1, 3, 2], [0, 0, 0], "V", limits).tolist() == expected


@pytest.mark.parametrize("types", ["ff", "fd", "hh", "ii", "ee", (">f4", ">f4")])
def test_result_type_is_scipys(types):
    d, e = (np.asarray(9 * array, dtype) for array, dtype in zip(random_matrix(33), types, strict=True))
    values, expected = eigvalsh_tridiagonal(d, e), linalg.eigvalsh_tridiagonal(d, e)
    assert_allclose(values, expected, atol=300 * np.finfo(expected.dtype).eps, strict=True)


def test_batches_broadcast():
    (d, _), (_, e) = random_matrix(5, 2, 3), random_matrix(5, 3)
    d[0] *= 1e-200
    for selection in [(), ("i", (1, 2)), ("v", (-99, 99))]:
        expected = linalg.eigvalsh_tridiagonal(d, e, *selection)
        assert_allclose(eigvalsh_tridiagonal(d, e, *selection), expected, atol=1e-14, strict=True)


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, {"d": [], "e": []}),
        (ValueError, {"d": 1.0}),
        (ValueError, {"e": [1.0]}),
        (ValueError, {"e": [1, np.nan]}),
        (ValueError, {"d": np.ones((0, 3))}),
        (TypeError, {"e": [1j, 1]}),
        (ValueError, {"select": "x"}),
        (ValueError, {"select": "i"}),
        (ValueError, {"select": "i", "select_range": (0, 3)}),
        (ValueError, {"select": "i", "select_range": (0.0, 1.0)}),
        (ValueError, {"select": "v", "select_range": (2, 1)}),
        (ValueError, {"select": "v", "select_range": (1, 1)}),
        (ValueError, {"d": [[1, 2, 3], [7, 8, 9]], "select": "v", "select_range": (0, 5)}),
        (ValueError, {"select": "i", "select_range": (0, 1), "lapack_driver": "sterf"}),
        (ValueError, {"lapack_driver": "fast"}),
        (TypeError, {"lapack_driver": 1}),
    ],
)
@pytest.mark.parametrize(
    "function", [eigvalsh_tridiagonal, linalg.eigvalsh_tridiagonal], ids=["ours", "scipy"]
)
def test_bad_arguments(function, error, arguments):
    with pytest.raises(error):
        function(**{"d": [1.0, 2, 3], "e": [1.0, 1]} | arguments)


def test_unchecked_nan_gives_no_answer():
    with pytest.raises(np.linalg.LinAlgError):
        eigvalsh_tridiagonal([1, np.nan], [1], check_finite=False)


def test_masked_entry_is_refused():
    with pytest.raises(ValueError, match="masked"):
        eigvalsh_tridiagonal(np.ma.array([1.0, 2], mask=[0, 1]), [1])
