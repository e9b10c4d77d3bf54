"""Delinearisation: recovering the rows and columns that a kernel has flattened, in its grid and in its arrays."""

from collections.abc import Iterable
from dataclasses import replace

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Access, Array, Assign, Block, Exit, Expr, Grid, If, Load, Var
from anysize.compiler.ir.types import I64
from anysize.compiler.passes.binding import Binding, View

_MOST_LEVELS = 3
_LEAST_PITCH = 8


def _nested(sizes: Iterable[int]) -> list[int]:
    """The greatest sizes that each divide the one before, as a plane's size and a row's do."""
    chain: list[int] = []
    for size in sorted(set(sizes), reverse=True):
        if len(chain) < _MOST_LEVELS and not (chain and chain[-1] % size):
            chain.append(size)
    return chain


def _shape(count: int, chain: list[int]) -> Shape:
    return (
        -(-count // chain[0]),
        *(outer // inner for outer, inner in zip(chain, [*chain[1:], 1], strict=True)),
    )


def unflatten_grid(binding: Binding, findings: Findings) -> Binding | None:
    """Give a kernel that computes `i // w` and `i % w` a grid of rows of `w`, with `i = y * w + x`.

    Analysis then finds that the divisions are y and x, and drops them.
    """
    count = binding.grid[0]
    chain = _nested(width for width in findings.notes.widths if 1 < width <= count)
    if not chain:
        return None
    grid, at = _shape(count, chain), binding.program.at
    binding, total = binding.with_scalar("item count", count)
    position: Expr = Grid("index", 0)
    for axis in range(1, len(grid)):
        position = build.op("add", build.op("mul", position, Grid("shape", axis)), Grid("index", axis))
    flat = Var("flat index", I64)

    def leaf(expr: Expr) -> Expr:
        return {"index": flat, "shape": total}[expr.what] if isinstance(expr, Grid) else expr

    # The last row may be short.
    guard = If(build.op("ge", flat, total), (Exit("last row", at),), (), at)
    body = (Assign(flat, position, at), guard, *walk.replace_leaves(binding.program.body, leaf))
    program = replace(binding.program, rank=len(grid), body=(Block("last row", body, at),))
    return replace(binding, program=program, grid=grid)


def unflatten_arrays(binding: Binding, findings: Findings, reshapable: set[str]) -> Binding:
    """View a flat array that is indexed as `b[k * n + col]` as rows of `n`, so that columns can be cut out.

    Each access then divides by `n`, so this is for launches that would otherwise move far too much.
    """
    for array, view in zip(binding.program.arrays, binding.views, strict=True):
        if array.rank != 1 or array.name not in reshapable:
            continue
        sites = [site for site in findings.notes.sites if site.stmt.array == array]
        weights = [abs(weight) for site in sites for _, weight in site.index[0].parts]
        chain = _nested(w for w in weights if _LEAST_PITCH <= w < view.shape[0])
        if chain:
            binding = _in_rows(binding, array, chain)
    return binding


def _in_rows(binding: Binding, array: Array, chain: list[int]) -> Binding:
    view = binding.view(array)
    rows = Array(f"{array.name} (in rows)", array.type, len(chain) + 1)
    if view.copied is not None:
        view = View(view.argument, view.shape, view.snapshot_strides, view.itemsize, snapshot=view)
    strides = tuple(view.strides[0] * pitch for pitch in (*chain, 1))
    shape = _shape(view.shape[0], chain)
    short = view.shape[0] if view.shape[0] % chain[0] else 0
    binding = binding.with_array(
        rows, replace(view, shape=shape, strides=strides, reshaped=True, short_length=short)
    )
    pitches = []
    for level, pitch in enumerate(chain):
        binding, var = binding.with_scalar(f"{array.name} pitch {level}", pitch)
        pitches.append(var)

    def split(stmt: Access) -> tuple[Array, tuple[Expr, ...]] | None:
        if stmt.array != array:
            return None
        rest, index = stmt.index[0], []
        for pitch in pitches:
            index.append(build.op("floordiv", rest, pitch))
            rest = build.op("mod", rest, pitch)
        return rows, (*index, rest)

    return binding.with_accesses(split)


def separate_reads(binding: Binding, findings: Findings) -> Binding:
    """Give `a[i, k]` and `a[k, j]` a window each: one that held both would hold the whole array."""
    written = {site.stmt.array for site in findings.notes.sites if site.writes}
    patterns: dict[Array, dict[tuple, Array]] = {}
    moved: dict[Access, Array] = {}
    for site in findings.notes.sites:
        array = site.stmt.array
        if isinstance(site.stmt, Load) and array not in written:
            known = patterns.setdefault(array, {})
            pattern = tuple(term.sources for term in site.index)
            if pattern not in known:
                known[pattern] = replace(array, name=f"{array.name} ({len(known) + 1})") if known else array
                if known[pattern] != array:
                    binding = binding.with_array(known[pattern], binding.view(array))
            moved[site.stmt] = known[pattern]
    return binding.with_accesses(lambda stmt: (moved[stmt], stmt.index) if stmt in moved else None)
