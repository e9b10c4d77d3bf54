"""Random NumPy programs, which run on NumPy's arrays and on ours side by side."""

import operator
import sys

import numpy as np
from numpy.testing import assert_array_equal

import anysize as az

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefdFD"]
# Those whose results are exact, or rounded alike by every implementation.
UNARY = [
    np.negative,
    np.abs,
    np.sign,
    np.invert,
    np.logical_not,
    np.floor,
    np.square,
    np.isnan,
    np.conj,
    np.sqrt,
]
BINARY = [
    np.add, np.subtract, np.multiply, np.true_divide, np.floor_divide, np.remainder, np.maximum, np.minimum, np.less,
    np.greater_equal, np.equal, np.bitwise_and, np.bitwise_xor, np.left_shift, np.right_shift, np.logical_or,
]  # fmt: skip
INEXACT_IF_COMPLEX = [np.abs, np.sign, np.square, np.sqrt, np.multiply, np.true_divide]
IN_PLACE = [operator.iadd, operator.isub, operator.ixor, operator.ifloordiv]


def check_program(seed, steps=25, longest=6):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, longest + 1, rng.integers(1, 4)))
    theirs = [(rng.normal(size=shape) * 9).astype(int).astype(pick(rng, DTYPES)) for _ in range(3)]
    ours = [az.asarray(each.copy(), copy=bool(rng.integers(4))) for each in theirs]
    for _ in range(steps):
        step, chosen = pick(rng, STEPS), rng.integers(len(theirs), size=3)
        action = step(rng, *(theirs[k] for k in chosen))
        try:
            with np.errstate(all="ignore"):
                expected = action(*(theirs[k] for k in chosen))
        except (TypeError, ValueError, OverflowError, IndexError) as error:
            kind = next(
                each for each in (TypeError, ValueError, OverflowError, IndexError) if isinstance(error, each)
            )
            allowed = (kind, ValueError) if step is in_place else kind  # its shapes may be wrong too
            try:
                action(*(ours[k] for k in chosen))
            except allowed:
                continue
            raise AssertionError(f"{step.__name__} did not raise {error!r}") from None
        result = action(*(ours[k] for k in chosen))
        if isinstance(expected, np.ndarray):
            theirs.append(expected)
            ours.append(result)
        if rng.integers(8) == 0:
            assert_array_equal(ours[chosen[0]].numpy(), theirs[chosen[0]], strict=True)
        if len(theirs) > 3 and rng.integers(4) == 0:
            del theirs[chosen[1]], ours[chosen[1]]
        del result
    for result, expected in zip(ours, theirs, strict=True):
        assert_array_equal(result.numpy(), expected, strict=True)


def pick(rng, options):
    return options[rng.integers(len(options))]


def some_slice(rng, length):
    step, (start, stop) = pick(rng, [1, 1, 1, 2, -1]), sorted(rng.integers(0, length + 1, 2))
    return slice(start, stop + 1, step) if step > 0 else slice(stop, None, step)


def basic_index(rng, shape):
    kinds = [
        lambda n: slice(None),
        lambda n: some_slice(rng, n),
        lambda n: int(rng.integers(-n, n)) if n else slice(0),
    ]
    return (*[None] * int(rng.integers(6) == 0), *(pick(rng, kinds)(n) for n in shape), ...)


def usable(rng, functions, *arrays):
    is_complex = any(each.dtype.kind == "c" for each in arrays)
    return pick(rng, [each for each in functions if not (is_complex and each in INEXACT_IF_COMPLEX)])


# Each of these looks at NumPy's arrays, and gives what is then done to both kinds.


def unary(rng, a, *_):
    function = usable(rng, UNARY, a)
    return lambda a, *_: function(a)


def binary(rng, a, b, _):
    function = usable(rng, BINARY, a, b)
    # The sign of the greater of two zeros depends on NumPy's build.
    return lambda a, b, _: function(a, b) + False if function in (np.maximum, np.minimum) else function(a, b)


def with_number(rng, a, *_):
    function = usable(rng, [each for each in BINARY if each not in (np.maximum, np.minimum)], a)
    number = pick(rng, [3, -2, 300, 0.25, True, np.int16(5), np.float32(1.5), np.uint64(2)])
    return pick(rng, [lambda a, *_: function(a, number), lambda a, *_: function(number, a)])


def choice(*_):
    return lambda a, b, c: np.where(a, b, c)


def cast(rng, a, *_):
    # A float that an integer cannot hold has no defined result.
    dtype = pick(
        rng, [each for each in DTYPES if each.kind in {"f": "bfc", "c": "bc"}.get(a.dtype.kind, "biufc")]
    )
    return lambda a, *_: a.astype(dtype)


def view(rng, a, *_):
    index, order = basic_index(rng, a.shape), rng.permutation(a.ndim).tolist()
    return pick(rng, [lambda a, *_: a[index], lambda a, *_: a.transpose(order), lambda a, *_: a.flatten()])


def stencil(rng, *_):
    return pick(
        rng, [lambda a, *_: a[1:] + a[:-1], lambda a, *_: np.roll(a, 2, -1) + a, lambda a, *_: a[::-1] + a]
    )


def gather(rng, a, *_):
    index = rng.integers(-2, 2, rng.integers(4))
    return pick(rng, [lambda a, *_: a[..., index], lambda a, b, _: a[b != 0]])


def reduction(rng, a, *_):
    function, axis = pick(rng, [np.sum, np.max, np.argmin, np.cumsum]), int(rng.integers(-1, 2))
    return (
        (lambda a, *_: function(a, axis))
        if a.dtype.kind in "biu" and a.ndim
        else lambda a, *_: np.any(a[None], 0)
    )


def assignment(rng, a, b, _):
    index, number = basic_index(rng, a.shape), int(rng.integers(9))
    is_safe = np.can_cast(b.dtype, a.dtype, "same_kind")
    actions = [
        lambda a, b, c: operator.setitem(a, index, b[index] if is_safe else number),
        lambda a, b, c: operator.setitem(a, slice(1, None), a[:-1] + a[1:]),
        lambda a, b, c: operator.setitem(a, c != 0, number),
        lambda a, b, c: operator.setitem(a, [0, -1, 0], a[[-1, 0, -1]]),
    ]
    return pick(rng, actions)


def in_place(rng, *_):
    function = pick(rng, IN_PLACE)

    def shifted(a, *_):
        a[1:] = function(a[1:], a[:-1])

    def with_another(a, b, _):
        function(a, b)

    return pick(rng, [shifted, with_another])


STEPS = [
    unary,
    binary,
    binary,
    with_number,
    choice,
    cast,
    view,
    view,
    stencil,
    gather,
    reduction,
    assignment,
    in_place,
]


if __name__ == "__main__":
    count, selector, *limit = sys.argv[1:]
    with az.using(az.device(selector).limited(max_alloc=limit[0]) if limit else selector):
        for seed in range(int(count)):
            print(seed, end="\r", flush=True)
            check_program(seed, longest=14 if limit else 6)
