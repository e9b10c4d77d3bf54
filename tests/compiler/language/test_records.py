"""Arrays of records, and of float16."""

from typing import NamedTuple

import h5py
import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields

import anysize as az

FIELDS = [
    ("pos", "f4", 3),
    ("mass", "f8"),
    ("tag", "U2"),
    ("state", [("hits", "i4"), ("alive", "?")]),
    ("F", "f4", (2, 2)),
]
PAIR = np.dtype([("x", "f4"), ("count", ">i2")])
KINDS = np.array([(0.5, 1), (2.0, 3)], PAIR)


class Pair(NamedTuple):
    count: int
    x: float


def particles(count, align):
    p, random = np.zeros(count, np.dtype(FIELDS, align=align)), np.random.default_rng(0)
    p["pos"], p["mass"], p["F"] = (random.random(p[name].shape) for name in ("pos", "mass", "F"))
    p["tag"], p["state"]["alive"] = "ab", np.arange(count) % 3
    return p


def push(q, dt):
    q.pos += dt * q.mass
    q.F = q.F @ q.F.T


@az.kernel
def step(p, dt):
    i = az.index()
    q = p[i]
    if q.state.alive:
        push(q, dt)
        p[i]["mass"] *= 2
    p.state["hits"][i % 4] += 1


def stepped(p, dt):
    p, alive = p.copy(), p["state"]["alive"]
    p["pos"][alive] += dt * p["mass"][alive, None]
    p["F"][alive] = p["F"][alive] @ p["F"][alive].transpose(0, 2, 1)
    p["mass"][alive] *= 2
    p["state"]["hits"][:4] += np.bincount(np.arange(len(p)) % 4)
    return p


def assert_same_records(found, expected):
    for name in ("pos", "mass", "F"):
        np.testing.assert_allclose(found[name], expected[name], 1e-6)
    for name in ("tag", "state"):
        np.testing.assert_array_equal(found[name], expected[name])


@pytest.mark.parametrize("align", [False, True], ids=["packed", "aligned"])
def test_fields_are_read_and_changed_in_place(device, align):
    p = particles(500, align)
    expected = stepped(p, 0.5)
    step[len(p)](p.view(np.recarray), 0.5)
    assert_same_records(p, expected)


@pytest.mark.parametrize("align", [False, True], ids=["packed", "aligned"])
def test_records_may_be_resident_or_in_a_file(opencl, align, tmp_path):
    p = particles(500, align)
    expected, resident = stepped(p, 0.5), az.asarray(p)
    step[len(p)](resident, 0.5)
    assert_same_records(resident.numpy(), expected)
    assert float(resident["mass"].max()) == expected["mass"].max()
    with h5py.File(tmp_path / "p.h5", "w") as file:
        stored = file.create_dataset("p", data=repack_fields(p[["pos", "mass", "state", "F"]]), chunks=(64,))
        step[len(p)](stored, 0.5)
        np.testing.assert_array_equal(stored["mass"], expected["mass"])
        np.testing.assert_array_equal(stored["state"], expected["state"])


@pytest.mark.usefixtures("interpreter")
def test_whole_records_are_copied_built_unpacked_and_looped_over():
    @az.kernel
    def shuffle(a, out, one):
        y, x = az.index()
        old = a[y, x].copy()
        size, count = a[y][x]
        best = a[y, 0]
        for each in a[y, 1:]:
            if each.x > best.x:
                best = each
        a[y, x] = 0
        out[0, y, x] = best
        out[1, y, x] = Pair(x=old.x + size, count=count + len(a) * a.shape[1])
        out[2, y, x] = one.x * KINDS[x % 2].x, KINDS[1]["count"]

    a, out = np.zeros((2, 3), PAIR), np.zeros((3, 2, 3), PAIR)
    a["x"], a["count"] = [[1, 5, 2], [7, 3, 4]], np.arange(6).reshape(2, 3)
    shuffle[2, 3](a.copy(), out, KINDS[1])
    # The item that holds the best record has cleared it by the time that it copies it.
    assert out[0].tolist() == [[(5, 1), (0, 0), (5, 1)], [(0, 0), (7, 3), (7, 3)]]
    assert out[1].tolist() == [[(2 * x, count + 6) for x, count in row] for row in a.tolist()]
    assert out[2].tolist() == [[(1, 3), (4, 3), (1, 3)]] * 2


def test_float16_is_computed_in_float32_and_rounded_as_numpy_rounds(device):
    @az.kernel
    def scale(a, wide, out, factor):
        i = az.index()
        wide[i] = a[i]
        out[i, :2] = a[i] * factor, np.float16(a[i] / 3.0) * np.float64(3)
        out[i, 2] += a[i]

    a = np.arange(2**16, dtype=np.uint16).view(np.float16)[:: 61 if device.kind == "python" else 1]
    wide, out = np.zeros(len(a), np.float32), np.ones((len(a), 3), ">f2")
    scale[len(a)](a, wide, out, np.float16(1.7))
    with np.errstate(all="ignore"):
        single = a.astype(np.float32)
        expected = single * np.float16(1.7), (single / 3).astype(np.float16) * np.float64(3), single + 1
        np.testing.assert_array_equal(wide, single)
        np.testing.assert_array_equal(out.T, [each.astype(np.float16) for each in expected])


def test_float16_items_may_add_to_one_element(device):
    @az.kernel
    def count(keys, counts):
        counts[keys[az.index()]] += 0.5

    keys, counts = np.arange(900) % 7, np.zeros(7, np.float16)
    count[len(keys)](keys, counts)
    np.testing.assert_array_equal(counts, np.bincount(keys) / 2)
