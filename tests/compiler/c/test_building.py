"""Options, headers and macros; and sources that are refused."""

import random
import re

import numpy as np
import pytest
from compiler.c.reference import KERNELS

import anysize as az
from anysize.compiler.frontend.c.options import read_options
from anysize.compiler.frontend.c.parse import parse_kernel
from anysize.compiler.frontend.c.prelude import TYPICAL_DEVICE
from anysize.compiler.frontend.c.source import Source
from anysize.compiler.frontend.c.translate import translate


def result(body, before="", dtype=np.int32, device="python", **keywords):
    pointee = "int" if dtype == np.int32 else "float"
    out = np.zeros(1, dtype)
    with az.using(device):
        source = f"{before}\n__kernel void k(__global {pointee} *out) {{\n{body}\n}}"
        az.opencl_kernel(source, "k", **keywords)[1](out)
    return out[0]


def test_headers_and_definitions(tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "far.h").write_text("#define FAR 100\n")
    (tmp_path / "near.h").write_bytes(b"// caf\xe9\nint near(void) { return 20; }\n")
    (tmp_path / "main.cl").write_text(
        '#include <far.h>\n#include "near.h"\nkernel void k(global int *a) { *a = FAR + near() + R * FLAG; }'
    )
    a = np.zeros(1, np.int32)
    with az.using("python"):
        az.opencl_kernel(tmp_path / "main.cl", "k", f'-D R=3 -DFLAG -w -I "{tmp_path}/my headers"')[1](a)
    assert a[0] == 123


def test_pyopencls_headers_are_found():
    body = "out[0] = cfloat_mul(cfloat_new(1, 2), cfloat_new(3, 4)).real;"
    assert result(body, "#include <pyopencl-complex.h>") == -5


def test_an_unsuffixed_literal_is_a_double_where_the_device_has_them():
    body = "float x = 1; out[0] = x + 1e-9 > x;"
    assert result(body) == 1
    assert result(body, options="-cl-single-precision-constant") == 0
    assert result(body, device=az.device("cpu").limited(fp64=False)) == 0


def test_the_devices_macros_are_defined():
    body = "#ifdef cl_khr_fp64\n out[0] = 64;\n#else\n out[0] = 32;\n#endif"
    assert result(body) == 64
    assert result(body, device=az.device("cpu").limited(fp64=False)) == 32


@pytest.mark.parametrize("version", [110, 120, 200, 300])
def test_each_standard(version):
    assert result("*out = max(__OPENCL_C_VERSION__, 0);", options=f"-cl-std=CL{version / 100}") == version


def test_the_atomics_of_opencl_2():
    body = """
        __global atomic_int *p = (__global atomic_int *)out;
        int expected = atomic_fetch_add_explicit(p, 5, memory_order_relaxed);
        if (!atomic_compare_exchange_strong(p, &expected, 9)) atomic_store(p, expected + ctz(8));"""
    assert result(body) == 8


def test_a_table_larger_than_constant_memory():
    table = f"__constant int TABLE[] = {{{','.join(str(3 * i) for i in range(17_000))}}};"
    assert result("out[0] = TABLE[out[0] + 16999];", table) == 50_997


def test_a_long_sum_and_a_long_switch():
    assert result(f"int x = out[0] + 1; out[0] = {' + '.join(['x'] * 2000)};") == 2000
    cases = "".join(f"case {i}: out[0] = {2 * i}; break;" for i in range(300))
    assert result(f"switch (out[0] + 299) {{ {cases} }}") == 598


@pytest.mark.parametrize("device", ["python", "cpu"])
def test_printf(device, capfd):
    result(
        r'printf("%3d%% %s %.2f %v2hld %lu %c %x\n", 7, "of", 0.5f, (int2)(1, -2), 1UL << 40, 65, -1);',
        device=device,
    )
    assert capfd.readouterr().out == "  7% of 0.50 1,-2 1099511627776 A ffffffff\n"


def test_a_kernel_that_prints_sees_its_arguments(capfd):
    source = r"""__kernel void k(__global int *a, int low, long high) {
        int i = get_global_id(0);
        if (a[i] == 70) printf("%d %d %ld\n", i, low, high);
        a[i] += low;
    }"""
    a = np.arange(100, dtype=np.int32)
    with az.using("cpu"):
        az.opencl_kernel(source, "k")[100](a, 3, 2**40)
    assert capfd.readouterr().out == f"70 3 {2**40}\n"
    np.testing.assert_array_equal(a, np.arange(3, 103))


def test_a_syntax_error_shows_the_users_line_and_the_drivers_log(tmp_path):
    (tmp_path / "bad.cl").write_text("kernel void k(global int *a) {\n    a[0] = missing + 1;\n}\n")
    with az.using("cpu"), pytest.raises(az.KernelError) as caught:
        az.opencl_kernel(tmp_path / "bad.cl", "k")
    ours, drivers = str(caught.value).split("The driver's log:")
    assert "bad.cl:2: use of undeclared identifier 'missing'\n    a[0] = missing + 1;\n           ^" in ours
    assert "bad.cl:2:" in drivers


@pytest.mark.parametrize("name", ["third", "helper"])
def test_a_missing_kernel_lists_those_that_exist(name):
    source = "void helper() {} kernel void first() {} __kernel void second() {}"
    with az.using("python"), pytest.raises(az.KernelError, match="Its kernels are: first, second"):
        az.opencl_kernel(source, name)


DOUBLING = "int f0(int x) { return x; }" + "".join(
    f"int f{i + 1}(int x) {{ return f{i}(x) + f{i}(x + 1); }}" for i in range(40)
)


@pytest.mark.parametrize(
    ("before", "body", "message"),
    [
        ("int f(int n) { return n ? f(n - 1) : 0; }", "*out = f(*out);", "<k>:1: 'f' calls itself"),
        ("int f(int);", "*out = f(1);", "<k>:3: 'f' has no body"),
        ("", "goto inside; if (*out) { inside: *out = 1; }", "<k>:3: this jumps into the middle"),
        ("", "switch (*out) { case 0: if (0) { case 1: *out = 2; } }", "jumps into the middle"),
        ("", '__asm__("nop");', "<k>:3: inline assembly"),
        ("", "int huge[1 << 24]; *out = huge[*out];", "'huge' takes more than"),
        ("__global int count = 0;", "count++;", "would keep its value between launches"),
        ("", f"*out = {'-(' * 130}*out{')' * 130};", "nested more than 120 deep"),
        ("", "if (*out) {" * 130 + "}" * 130, "nested more than 120 deep"),
        ("", f"*out = {'~' * 10_000}*out;", "nested more than 120 deep"),
        ("", f"*out = {'+'.join('1' * 10_002)};", "more than 10,000 operators in a row"),
        (DOUBLING, "*out = f40(*out);", "more than 200,000 operations"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(before, body, message):
    with pytest.raises(az.KernelError, match=message):
        result(body, before)


@pytest.mark.parametrize("options", ["-fplugin=x", "-D", "'", "-cl-std=CL9"])
def test_bad_options(options):
    with pytest.raises(az.KernelError):
        result("", options=options)


def test_any_text_gives_a_program_or_a_kernel_error():
    """Tokens of real kernels are swapped for others of their kind, which often leaves valid C."""
    tokens = re.split(r"(\w+|[-+*/%<>&|^=!]+)", (KERNELS / "language.cl").read_text())
    text, rng, translated = "".join(tokens), random.Random(1), 0
    for _ in range(60):
        position = rng.randrange(1, len(tokens), 2)
        alike = [each for each in tokens[1::2] if each[0].isalpha() == tokens[position][0].isalpha()]
        before = "".join(tokens[:position])
        name = (re.findall(r"KERNEL\((\w+)\) \{", before) or re.findall(r"KERNEL\((\w+)\) \{", text))[-1]
        changed = before + rng.choice(alike) + "".join(tokens[position + 1 :])
        mutant = Source("mutant.cl", changed, read_options(""), ())
        try:
            translate(parse_kernel(mutant, name, TYPICAL_DEVICE), 1, ())
            translated += 1
        except az.KernelError as error:
            assert "mutant.cl" in str(error)
    assert translated >= 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_mean_the_same_with_any_line_end(interpreter, tmp_path, end, encoding):
    def saved(name, text, encoding=encoding):
        (tmp_path / name).write_bytes(text.replace("\n", end).encode(encoding))
        return tmp_path / name

    options = saved("k.opts", "# it's tuned\n-DA=1 # the first\n-DB=20 \\ \n  -DC=300\n")
    saved("d.h", "// a header\n#define D \\\n 4000\n", encoding.replace("16", "8"))
    text = '#include "d.h"\n// a comment\n__kernel void k(__global int *o) {\n o[get_global_id(0)] = A + B + C + D;\n}'
    kernel, out = az.opencl_kernel(saved("k.cl", text), "k", options), np.zeros(1, np.int32)
    kernel[1](out)
    assert out[0] == 4321
    with pytest.raises(IndexError, match=r"k\.cl:4: .*\n    o\[get_global_id"):
        kernel[2](out)
