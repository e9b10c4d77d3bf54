"""Kernels that the front end refuses and the driver builds: they run whole, as they are written."""

import h5py
import numpy as np
import pytest

import anysize as az
from anysize.launch.dispatch import recording

# Every kernel jumps into a nested statement. One program serves all the tests, since each costs a build.
SOURCE = """
#define JUMP goto inside; if (get_global_id(0) == -1) { inside:; }
typedef struct { char tag; float3 scale; long shift; } Recipe;

kernel void axpy(global const float *x, global float *y, float a) {
    JUMP size_t i = get_global_id(0) + get_global_id(1) * get_global_size(0);
    y[i] += a * x[i] + OFFSET;
}
kernel void twice(global float *first, global float *second) {
    JUMP size_t i = get_global_id(0);
    if (first) first[i] += 1;
    second[i] = 2 * second[i] + 1;
}
__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void reverse(global int *a, local int *scratch, Recipe recipe, int2 pair) {
    JUMP scratch[get_local_id(0)] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    a[get_global_id(0)] = scratch[3 - get_local_id(0)] * recipe.scale.z + recipe.shift + pair.y;
}
"""


@pytest.fixture(scope="module")
def kernels():
    return {
        name: az.opencl_kernel(SOURCE, name, '-D "OFFSET=(1 + 2)"') for name in ("axpy", "twice", "reverse")
    }


@pytest.fixture(autouse=True)
def on_hardware(hardware):
    with az.using(hardware):
        yield


def floats(n=35):
    return np.arange(n, dtype=np.float32)


def test_it_runs_whole_and_the_plan_says_why(kernels):
    x, y, steps = floats().reshape(5, 7), np.ones((5, 7), np.float32), []
    launch = kernels["axpy"][7, 5]
    plan = launch.plan(x, y, a=2)
    assert (y == 1).all()
    assert "the driver's own build of the source" in str(plan)
    assert "<axpy>:6: this jumps into the middle of another statement" in str(plan)
    with recording() as reports, az.using(progress=lambda *step: steps.append(step)):
        report = launch(x, y, a=2)
    np.testing.assert_array_equal(y, 2 * x + 4)
    for each in (plan, report):
        assert (each.strategy, each.tiles, each.group, each.bytes_in, each.bytes_out) == (
            "whole",
            1,
            (7, 5),
            280,
            140,
        )
    assert (reports, steps) == ([report], [(35, 35)])
    assert SOURCE in launch.source(x, y, 2)
    assert kernels["axpy"][0](x[:0], y[:0], 2).tiles == 0


def test_groups_local_memory_structs_and_vectors(kernels, hardware):
    a, rest = np.arange(8, dtype=np.int32), ((7, (0, 0, 2), 100), (0, 10))
    assert kernels["reverse"][8](a, az.LocalMemory(16), *rest).group == (4,)
    assert a.tolist() == [116, 114, 112, 110, 124, 122, 120, 118]
    with pytest.raises(az.KernelError, match="do not divide the grid"):
        kernels["reverse"][6](a, az.LocalMemory(16), *rest)
    with pytest.raises(az.KernelError, match="reqd_work_group_size"):
        kernels["reverse"][8].with_group(8)(a, az.LocalMemory(16), *rest)
    with pytest.raises(az.DeviceError, match="of local memory"):
        kernels["reverse"][8](a, az.LocalMemory(2**28), *rest)
    with az.using(hardware.limited(max_group=2)), pytest.raises(az.DeviceError, match="allows 2 items"):
        kernels["reverse"][8](a, az.LocalMemory(16), *rest)


@pytest.mark.parametrize(
    ("limits", "problem"),
    [({"max_alloc": 4096}, "'x' takes 7.812 KiB"), ({"memory": 10_000}, "its arrays take 15.62 KiB")],
)
def test_what_does_not_fit_is_refused_with_the_line_to_change(kernels, hardware, limits, problem):
    y = floats(2000)
    with az.using(hardware.limited(**limits)), pytest.raises(az.TooLargeError) as caught:
        kernels["axpy"][2000](floats(2000), y, 1)
    assert problem in str(caught.value) and "<axpy>:6: this jumps" in str(caught.value)
    np.testing.assert_array_equal(y, floats(2000))


def test_pointers_to_the_same_array_and_to_nothing(kernels):
    a = floats()
    kernels["twice"][35](a, a)
    np.testing.assert_array_equal(a, 2 * floats() + 3)
    kernels["twice"][35](None, a)
    np.testing.assert_array_equal(a, 4 * floats() + 7)
    with pytest.raises(az.KernelError, match="overlap in part"):
        kernels["twice"][35](a, a[1:])


def test_arrays_of_other_kinds(kernels, tmp_path):
    swapped, fixed = floats().astype(">f4"), floats()
    fixed.flags.writeable = False
    kernels["axpy"][35](fixed, swapped, 1)
    np.testing.assert_array_equal(swapped, 2 * floats() + 3)
    with pytest.raises(ValueError, match="'second', which is read-only"):
        kernels["twice"][35](swapped, fixed)
    np.testing.assert_array_equal(swapped, 2 * floats() + 3)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        stored = file.create_dataset("y", data=floats())
        kernels["twice"][35](stored, stored)
        np.testing.assert_array_equal(stored, 2 * floats() + 3)


@pytest.mark.parametrize("staged", [False, True])
def test_resident_arrays(kernels, hardware, staged):
    with az.using(hardware.limited(staged=staged)):
        x, y = az.asarray(floats().reshape(5, 7)), az.asarray(floats())
        kernels["axpy"][35](x.T, y, 1)  # a pointer sees memory order
        kernels["twice"][30](y[5:], y[5:])
        np.testing.assert_array_equal(y.numpy(), np.where(floats() < 5, 2 * floats() + 3, 4 * floats() + 9))
        with pytest.raises(az.KernelError, match=r"outside az\.fuse"), az.fuse():
            kernels["axpy"][35](x, y, 1)


def test_arguments_are_still_checked(kernels):
    with pytest.raises(TypeError, match=r"'x' is a float\*, but was given an array of float64"):
        kernels["axpy"][35](np.ones(35), floats(), 1)


def test_what_clang_rejects_and_the_driver_accepts():
    """Only the driver defines the macro, as only a vendor's compiler knows its built-ins."""
    if not az.device("cpu")._hardware.is_pocl_cpu:
        pytest.skip("the macro is PoCL's")
    source = """
        #ifdef POCL_DEVICE_ADDRESS_BITS
        int vendors_own(int x) { return x + 1; }
        #endif
        kernel void first(global int *a) { %s }
        kernel void k(global int *a) { *a = vendors_own(*a); }"""
    a = np.array([41], np.int32)
    with az.using("cpu"):
        report = az.opencl_kernel(source % ("vendors_own(1);" * 9), "k")[1](a)
    assert a[0] == 42 and "vendors_own" in str(report)


def test_a_chain_too_deep_to_translate():
    chain = "".join(f"if (*a == {i}) *a = {3 * i}; else " for i in range(200))
    a = np.array([190], np.int32)
    az.opencl_kernel(f"kernel void k(global int *a) {{ {chain} *a = -1; }}", "k")[1](a)
    assert a[0] == 570


def test_what_would_crash_a_driver_or_escape_a_limit_is_still_refused(kernels, hardware):
    recursive = "int f(int n) { return n ? f(n - 1) : 0; } kernel void k(global int *a) { *a = f(*a); }"
    with pytest.raises(az.KernelError, match="calls itself"):
        az.opencl_kernel(recursive, "k")[1](np.ones(1, np.int32))
    with az.using(hardware.limited(fp64=False)), pytest.raises(az.KernelError, match="double"):
        az.opencl_kernel("kernel void k(global double *a) { *a = 1; }", "k")[1](np.ones(1))
    with az.using("python"), pytest.raises(az.KernelError, match="jumps into the middle"):
        kernels["twice"][35](floats(), floats())
