"""Grids, groups, bounds and stated footprints."""

import numpy as np
import pytest

import anysize as az


def kernel(body, attributes="", **keywords):
    return az.opencl_kernel(
        f"kernel {attributes} void k(global int *a, global int *b) {{\n{body}\n}}", "k", **keywords
    )


def zeros(*shape):
    return np.zeros(shape, np.int32)


def test_the_first_number_of_a_grid_is_dimension_zero(interpreter):
    a, b = zeros(2, 3), zeros(12)
    report = kernel("""
        a[get_global_id(1) * get_global_size(0) + get_global_id(0)] = 10 * get_group_id(1) + get_local_id(0);
        if (get_global_id(0) + get_global_id(1) == 0)
            for (int d = 0; d < 4; d++) {
                b[d] = get_global_size(d);
                b[4 + d] = get_num_groups(d) + get_global_offset(d) + get_global_id(d);
                b[8 + d] = get_local_size(d) * get_work_dim();
            }""")[3, 2].with_group((3, 1))(a, b)
    assert a.tolist() == [[0, 1, 2], [10, 11, 12]]
    assert b.tolist() == [3, 2, 1, 1, 1, 2, 1, 1, 6, 2, 2, 2]
    assert report.group == (3, 1)


@pytest.mark.parametrize(
    "body",
    [
        "a[get_local_id(0) + get_local_size(0) * get_group_id(0)] = get_local_size(0) * get_num_groups(0);",
        "int t = get_local_id(0), g = get_group_id(0), n = get_local_size(0); a[g * n + 1 + t - 1] = 7;",
        "uint first = mul24((uint)get_group_id(0), (uint)get_local_size(0)); a[first + get_local_id(0)] = 7;",
        "int unused = get_local_id(0); for (int i = 0; i < 2; i++) a[get_global_id(0)] = 7;",
        "a += get_group_id(0) * get_local_size(0); a[get_local_id(0)] = 7;",
    ],
)
def test_a_global_id_spelt_with_the_group_needs_no_group(body, interpreter):
    a = zeros(7)
    kernel(body)[7](a, None)
    assert a.tolist() == [7] * 7


@pytest.mark.parametrize(
    "body",
    [
        "a[get_group_id(0) * 4 + get_local_id(0)] = 1;",
        "a[get_group_id(0) * get_local_size(0) + get_local_id(0)] = get_local_id(0);",
        "int t = get_local_id(0); if (b[0]) t = 0; a[get_group_id(0) * get_local_size(0) + t] = 1;",
        "uchar t = get_local_id(0); a[get_group_id(0) * get_local_size(0) + t] = 1;",
    ],
)
def test_any_other_use_of_the_group_needs_one(body, interpreter):
    with pytest.raises(az.KernelError, match="group"):
        kernel(body)[8](zeros(8), zeros(1))


def test_the_required_group_is_used(interpreter):
    fixed = kernel(
        "a[get_global_id(1) * 4 + get_global_id(0)] = get_local_id(0) + 2 * get_local_id(1);",
        "__attribute__((reqd_work_group_size(2, 3, 1)))",
    )
    a = zeros(3, 4)
    assert fixed[4, 3](a, None).group == (2, 3)
    assert a.tolist() == [[0, 1, 0, 1], [2, 3, 2, 3], [4, 5, 4, 5]]
    with pytest.raises(az.KernelError, match=r"reqd_work_group_size\(2, 3, 1\) does not suit"):
        fixed[4](a, None)


def test_an_index_out_of_range_names_the_line(device):
    with pytest.raises(IndexError, match="<k>:2: index -1 is out of range for 'b', of length 5"):
        kernel("a[get_global_id(0)] = b[get_global_id(0) - 1];")[5](zeros(5), zeros(5))


def test_a_loop_that_cannot_end_is_an_error(interpreter):
    with pytest.raises(az.KernelError, match="never ends, since its step is 0"):
        kernel("int step = b[0]; for (int i = 0; i < 3; i += step) a[0]++;")[1](zeros(1), zeros(1))
    with pytest.raises(az.KernelError, match="never ends, since it starts past its end"):
        kernel("int end = b[0]; for (int i = 1; i != end; i++) a[0]++;")[1](zeros(1), zeros(1))


def test_a_stated_footprint_tiles_and_is_checked():
    body = "int i = get_global_id(1) * 50 + get_global_id(0); a[i] = b[i + a[i]];"
    near, b = np.arange(3000, dtype=np.int32) % 3, np.arange(3002, dtype=np.int32)

    def rows(margin):
        return {"b": lambda box: slice(box[1].start * 50, box[1].stop * 50 + margin)}

    with az.using(az.device("cpu").limited(max_alloc=4096, staged=True)):
        a = near.copy()
        report = kernel(body, access=rows(2))[50, 60](a, b)
        assert report.strategy == "tiled" and np.array_equal(a, b[:3000] + near)
        with pytest.raises(IndexError, match="'b'"):
            kernel(body, access=rows(0))[50, 60](near.copy(), b)


def test_a_stated_footprint_must_name_a_pointer(interpreter):
    with pytest.raises(az.KernelError, match="Those are: a, b"):
        kernel("", access={"c": lambda box: slice(0, 1)})
