"""Work items that write one element give what some order of them gives, or an error that names the cure."""

import contextlib

import numpy as np
import pytest
from properties.cases import define

import anysize as az
from anysize.compiler.analysis.guards import has_guards
from anysize.compiler.passes import pipeline
from anysize.job import specialise

N = 3000


def kernel_of(lines, arrays, **options):
    body = "".join(f"    {line}\n" for line in ["i = az.index()", *lines.split("\n")])
    return az.kernel(**options)(define(f"def kernel({', '.join(arrays)}):\n{body}", az))


def run(lines, grid=N, **arrays):
    return kernel_of(lines, arrays)[grid](**arrays)


def is_serial(report):
    return "one after another" in str(report)


@pytest.fixture
def in_turn(device):
    if device.kind not in ("cpu", "python"):
        pytest.skip("only a CPU runs items one after another")


def keys(count, length=N):
    return np.random.default_rng(count).integers(0, count, length, np.int32)


@pytest.fixture
def as_on_a_gpu(monkeypatch, opencl):
    """Nothing may run an item at a time."""
    isolate = pipeline.isolate
    monkeypatch.setattr(pipeline, "isolate", lambda program, findings, _: isolate(program, findings, False))


@pytest.mark.parametrize("x", [[1, 5, 2, 0.5], np.random.default_rng(0).random(N)], ids=["short", "long"])
def test_a_tested_store_keeps_the_maximum(in_turn, x):
    x, o, at = np.array(x), np.zeros(1), np.zeros(1, np.int32)
    run("if x[i] > o[0]:\n    o[0] = x[i]", len(x), x=x, o=o)
    assert o[0] == x.max()
    run("if x[i] < o[0]:\n    o[0] = x[i]\n    at[0] = i", len(x), x=x, o=o, at=at)
    assert (o[0], at[0]) == (x.min(), x.argmin())


@pytest.mark.parametrize("step", ["count[c] += 1", "az.atomic_add(count, c, 1)"])
def test_filling_cells_loses_no_item(in_turn, step):
    cell, count, cells = keys(8, 600), np.zeros(8, np.int32), np.full((8, 120), -1, np.int32)
    run(f"c = cell[i]\nk = count[c]\n{step}\ncells[c, k] = i", 600, cell=cell, count=count, cells=cells)
    for c in range(8):
        assert sorted(cells[c, : count[c]]) == list(np.flatnonzero(cell == c))


def test_appending_loses_no_item(in_turn):
    x, o, n = np.arange(N, dtype=np.int32), np.zeros(N, np.int32), np.zeros(1, np.int32)
    run("o[n[0]] = x[i]\nn[0] += 1", x=x, o=o, n=n)
    assert n[0] == N and sorted(o) == list(x)


def test_a_limit_on_a_counter_holds(in_turn):
    k, count = keys(5), np.zeros(5, np.int32)
    run("if count[k[i]] < 7:\n    count[k[i]] += 1", k=k, count=count)
    assert (count == 7).all()


def test_swaps_that_overlap_lose_no_value(in_turn):
    a = np.random.default_rng(0).permutation(N + 1)
    run("if a[i] > a[i + 1]:\n    a[i], a[i + 1] = a[i + 1], a[i]", a=a)
    assert sorted(a) == list(range(N + 1))


def test_one_item_wins_all_the_channels_of_a_pixel(in_turn):
    place, picture = keys(50), np.zeros((50, 3), np.int32)
    report = run("picture[place[i]] = i, i, i", place=place, picture=picture)
    assert (picture == picture[:, :1]).all() and (place[picture[:, 0]] == np.arange(50)).all()
    assert report.device == "python" or (is_serial(report) and "az.atomic_max(owner" in str(report))


def test_a_grid_of_five_axes_runs_in_turn(in_turn):
    x, o = np.random.default_rng(0).random((3, 4, 5, 6, 7)), np.zeros(1)
    run("if x[i] > o[0]:\n    o[0] = x[i]", x.shape, x=x, o=o)
    assert o[0] == x.max()


def test_a_reduction_and_a_fused_block_keep_the_order(in_turn):
    k, seen = keys(40), np.zeros(40, np.int32)
    first = kernel_of("if seen[k[i]]:\n    return 0\nseen[k[i]] = 1\nreturn 1", ["k", "seen"])
    assert first[N].reduce("sum", k, seen) == 40
    x, doubled, o = np.random.default_rng(0).random(N), np.zeros(N), np.zeros(1)
    with az.fuse():
        run("doubled[i] = 2 * x[i]", x=x, doubled=doubled)
        run("if x[i] > o[0]:\n    o[0] = x[i]", x=doubled, o=o)
    assert o[0] == 2 * x.max()


def test_a_sum_spelled_out_names_the_atomic_that_fits(interpreter):
    count, out = np.zeros(1, np.int32), np.zeros(9, np.int32)
    with pytest.raises(az.KernelError, match=r"old = az.atomic_add\(count"):
        run("k = count[0]\ncount[0] = k + 1\nout[k] = i", 9, count=count, out=out)
    with pytest.raises(az.KernelError, match=r"az\.atomic_add"):
        run("count[0] += 1\nout[count[0] - 1] = i", 9, count=count, out=out)


PARALLEL = {
    "a claim": "if a[k[i]] < 0:\n    a[k[i]] = i",
    "a claim after a return": "v = k[i]\nif a[v] != -1:\n    return\na[v] = i\nb[0] = 1",
    "a mark beside a claim": "v = k[i]\nif a[v] < 0:\n    a[v] = 1\n    b[v] = i",
    "marks": "for d in range(3):\n    if a[k[i] + d] < 0:\n        a[k[i] + d] = 7\n        b[0] = 1",
    "one scatter": "a[k[i]] = i\nb[i] = i",
    "either of two scatters": "if k[i] > 9:\n    a[k[i]] = i\nelse:\n    b[k[i]] = -i",
    "one element twice": "v = k[i]\nfor j in range(v):\n    a[v] = j",
    "sums": "a[k[i]] += i\nb[k[i]] -= 1",
    "tickets": "t = az.atomic_add(k, 0, 1)\na[t] = i\nb[t] = -i",
    "a winner by compare-and-swap": "v = k[i]\nif az.atomic_cas(a, v, -1, i) == -1:\n    b[v] = i\n    b[v + 50] = i",
    "a test before an atomic": "if i > a[k[i]]:\n    az.atomic_max(a, k[i], i)\n    b[0] = 1",
    "a neighbour's mark": "if a[k[i]] < 0:\n    a[k[i + 1]] = 1",
    "a reversal by halves": "j = len(a) - 1 - i\nif i < j:\n    a[i], a[j] = a[j], a[i]",
    "pairs": "if i % 2 and a[i] > a[i + 1]:\n    a[i], a[i + 1] = a[i + 1], a[i]",
    "a symmetric matrix": "y, x = divmod(i, 10)\nif y <= x:\n    a[y * 10 + x] = i\n    a[x * 10 + y] = i",
    "clamped stretches": "for j in range(k[i]):\n    a[min(max(j, 3 * i), 3 * i + 2)] = j",
    "a bitonic step": "j = i ^ 4\nif j > i and (a[i] > a[j]) == (i & 8 == 0):\n    a[i], a[j] = a[j], a[i]",
    "a step of traffic": "if a[i] and not a[i + 1]:\n    a[i] = 0\n    a[i + 1] = 1",
    "a sandpile": "if a[i + 1] >= 2:\n    a[i + 1] -= 2\n    a[i] += 1\n    a[i + 2] += 1\n    b[0] = 1",
    "decay and deposit": "a[i] -= a[i] // 4\na[i + 1] += k[i]",
    "butterflies": "j = i // 8 * 16 + i % 8\nu, v = a[j], a[j + 8]\na[j], a[j + 8] = u + v, u - v",
}


@pytest.mark.parametrize("lines", PARALLEL.values(), ids=PARALLEL)
def test_harmless_races_run_on_all_cores(lines):
    arrays = {"k": keys(40, 101), "a": np.full(300, -1, np.int32), "b": np.zeros(300, np.int32)}
    call = kernel_of(lines, arrays)[100]._call((), arrays, az.device("python"), reducing=False)
    binding, _ = specialise.specialise(call, [], None, "gpu")
    assert not has_guards(binding.program.body)


def test_the_first_claim_stands(device):
    v, parent = keys(500), np.full(600, -1, np.int32)
    parent[::7] = N
    run("if parent[v[i]] < 0:\n    parent[v[i]] = i", v=v, parent=parent)
    assert (parent[::7] == N).all()
    for k in set(range(600)) - set(range(0, 600, 7)):
        assert v[parent[k]] == k if k in v else parent[k] == -1


def test_flows_between_neighbours_come_from_the_snapshot(device):
    u, v, a = keys(99, 400), keys(98, 400), np.arange(99) ** 2
    expected, flow = a.copy(), (a[u] - a[v]) // 16
    np.add.at(expected, u, -flow)
    np.add.at(expected, v, flow)
    run("f = (a[u[i]] - a[v[i]]) // 16\na[u[i]] -= f\na[v[i]] += f", 400, u=u, v=v, a=a)
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_an_automaton_takes_one_step_or_reports_a_clash(device, dtype):
    road = keys(2, N + 2).astype(dtype)
    expected, (moving,) = road.copy(), np.nonzero(road[:N] > road[1:-1])
    expected[moving], expected[moving + 1] = 0, 1
    run("if road[i] and not road[i + 1]:\n    road[i] = 0\n    road[i + 1] = 1", road=road)
    np.testing.assert_array_equal(road, expected)
    merging = "for j in (i + 1, i + 2):\n    if road[i] > road[j]:\n        road[i], road[j] = 0, 1"
    with pytest.raises(az.KernelError, match="write to another"):
        run(merging, 2, road=np.array([1, 1, 0, 0], np.uint8))


@pytest.mark.parametrize(
    ("lines", "cure"),
    [
        ("if i >= a[k[i]]:\n    a[k[i]] = i + 1", r"az.atomic_max\(a"),
        ("b[i] = a[k[i]]\na[k[i]] += 1", r"az.atomic_add\(a"),
        ("a[k[i]] = i + 1\nb[k[i]] = 0", None),
        ("a[k[i]] = i + 1\nb[k[i]] = i + 1", r"az.atomic_max\(owner"),
    ],
)
def test_a_gpu_checks_what_it_cannot_run_in_turn(as_on_a_gpu, lines, cure):
    k, a, b = np.random.default_rng(0).permutation(300).astype(np.int32), *np.zeros((2, 300), np.int32)
    assert not is_serial(run(lines, 300, k=k, a=a, b=b))
    assert (a[k] == (1 if "+=" in lines else np.arange(1, 301))).all()
    k[7], a[:], b[:] = k[200], 0, 0
    with pytest.raises(az.KernelError, match=cure) if cure else contextlib.nullcontext():
        run(lines, 300, k=k, a=a, b=b)


def test_a_gpu_lets_any_value_claim_that_ends_the_test(as_on_a_gpu):
    u, v, parent = keys(90, 300), keys(91, 300), np.full(91, -1, np.int32)
    run("if parent[v[i]] < 0:\n    parent[v[i]] = u[i]", 300, u=u, v=v, parent=parent)
    assert all(parent[k] in u[v == k] for k in v)


def test_items_in_groups_are_checked(device):
    x, o = np.arange(1.0, 9.0), np.zeros(1)
    in_groups = kernel_of("az.barrier()\nif x[i] > o[0]:\n    o[0] = x[i]", ["x", "o"], group=4)
    with pytest.raises(az.KernelError, match=r"az.atomic_max\(o"):
        in_groups[8](x, o)


def in_c(body):
    arrays = ", ".join(f"__global int *{name}" for name in "kab")
    return az.opencl_kernel(f"__kernel void f({arrays}) {{ int i = get_global_id(0); {body} }}", "f")


def test_opencl_c_loses_no_update_on_a_cpu(in_turn):
    k, count, top = keys(7), np.zeros(7, np.int32), np.zeros(1, np.int32)
    in_c("a[k[i]]++; if (k[i] * i > b[0]) b[0] = k[i] * i;")[N](k, count, top)
    assert count.tolist() == np.bincount(k).tolist() and top[0] == (k * np.arange(N)).max()


@pytest.mark.parametrize(
    "body",
    [
        "a[i] += k[i];",
        "if (a[k[i]] < 0) { a[k[i]] = i; *b = 1; }",
        "if (i > *a) atomic_max(a, i);",
        "int j = i ^ 16; if (j > i && a[i] > a[j]) { int t = a[i]; a[i] = a[j]; a[j] = t; }",
        "int l = i % 4 + i / 4 * 8, x = a[l], y = a[l + 4]; a[l] = min(x, y); a[l + 4] = max(x, y);",
    ],
)
def test_harmless_opencl_c_runs_on_all_cores(body):
    call = in_c(body)[64]._call(
        (keys(9, 64), keys(9, 128), keys(9, 1)), {}, az.device("python"), reducing=False
    )
    assert not specialise.specialise(call, [], None)[0].program.serial


@pytest.mark.parametrize(
    "lines",
    [
        "h = k[i]\nwhile a[h] >= 0:\n    h = (h + 1) % len(a)\na[h] = i",
        "j = 0\nwhile a[k[i] * 100 + j] >= 0:\n    j += 1\na[k[i] * 100 + j] = i",
        "c = k[i]\nt = b[c]\nif c >= 0:\n    b[c] += 1\n    a[c * 100 + t] = i",
        "t = az.at(b, k[i], mode='nearest')\nb[k[i]] += 1\na[k[i] * 100 + t] = i",
        "j = 0 if b[0] < b[1] else 1\na[j * 300 + min(b[0], b[1])] = i\nb[j] += 1",
    ],
    ids=["probing", "first free slot", "under a test", "by az.at", "the shorter queue"],
)
def test_every_item_finds_a_place_of_its_own(in_turn, lines):
    a = np.full(600, -1, np.int32)
    run(lines, 200, k=keys(6, 200), a=a, b=np.zeros(6, np.int32))
    assert sorted(a[a >= 0]) == list(range(200))


def test_a_limit_holds_between_neighbours(in_turn):
    a = np.zeros(N + 1, np.int32)
    run("u, v = a[i], a[i + 1]\nif u < 1:\n    a[i] += 1\nif v < 1:\n    a[i + 1] += 1", a=a)
    assert (a == 1).all()


def test_the_results_of_a_reduction_conflict_with_nothing(as_on_a_gpu, monkeypatch):
    monkeypatch.setattr("anysize.launch.reduce._LEAST_FOLDED_ITEMS", 100)
    k, a = keys(40, 20_000), np.zeros(40, np.int32)
    assert kernel_of("a[k[i]] = i\nreturn k[i]", ["k", "a"])[k.size].reduce("sum", k, a) == k.sum()
    assert (k[a] == np.arange(40)).all()
