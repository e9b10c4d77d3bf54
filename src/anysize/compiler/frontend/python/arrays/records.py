"""Arrays of records. Each field is an array of its own, so a kernel moves only the fields that it uses."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anysize.compiler.frontend.python import memory
from anysize.compiler.frontend.python.arrays import assignment, elements, slicing
from anysize.compiler.frontend.python.conversions import ELEMENT_TYPES
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import (
    AnyArray,
    Bound,
    Index,
    Records,
    Scalar,
    Static,
    Tuple,
    Unusable,
    Value,
    View,
    describe,
    number,
)
from anysize.compiler.ir.nodes import Expr

# From a field's name for messages, the names that lead to it, its type and its rank.
FieldMaker = Callable[[str, tuple[str, ...], np.dtype, int], Value]


def is_usable(field: np.dtype) -> bool:
    """Text, dates and the like may lie in a record, as long as the kernel leaves them alone."""
    base = field.base
    if base.names is not None:
        return any(is_usable(base[name]) for name in base.names)
    return base.kind in "biufc" and base.newbyteorder("=") in ELEMENT_TYPES


def of_fields(name: str, dtype: np.dtype, rank: int, make: FieldMaker, path: tuple[str, ...] = ()) -> Records:
    items: list[Value] = []
    for field in dtype.names or ():
        own, label = dtype[field], f"{name}.{field}"
        if not is_usable(own):
            problem = f"'{label}' is of type {own.base}, which a kernel cannot hold"
            items.append(
                Unusable(problem, "Use the other fields one at a time, and leave this one to NumPy.")
            )
        elif own.base.names:
            items.append(of_fields(label, own.base, rank + own.ndim, make, (*path, field)))
        else:
            items.append(make(label, (*path, field), own.base.newbyteorder("="), rank + own.ndim))
    return Records(tuple(items), dtype.names or (), None, rank, name)


def shape_of(records: Records) -> Index:
    first = next(item for item in records.items if isinstance(item, Records | AnyArray))
    return (shape_of(first) if isinstance(first, Records) else first.shape)[: records.rank]


def _with_fields(records: Records, change: Callable[[AnyArray], AnyArray], fewer: int) -> Records:
    def changed(item: Value) -> Value:
        if isinstance(item, Records):
            return _with_fields(item, change, fewer)
        return change(item) if isinstance(item, AnyArray) else item

    return replace(records, items=tuple(map(changed, records.items)), rank=records.rank - fewer)


def row(records: Records, position: Expr) -> Records:
    """`records[position]`, for a position that is known to be in range."""
    return _with_fields(
        records, lambda field: memory.row(field, position) if isinstance(field, View) else field, 1
    )


def _field(emit: Emitter, records: Records, position: int) -> Records | View:
    item = records.items[position]
    if isinstance(item, Unusable):
        raise emit.refuse(item.problem, item.cure)
    return item if isinstance(item, Records) else assignment.in_memory(emit, elements.as_array(emit, item))


def part(emit: Emitter, records: Records, index: Value) -> Records | View:
    """`records[index]`, where the index is the name of a field, or integers and slices."""
    if isinstance(index, Static) and isinstance(index.value, str):
        if index.value not in records.fields:
            problem = f"{describe(records)} has no field '{index.value}'"
            raise emit.refuse(problem, f"Its fields are {', '.join(records.fields)}.")
        return _field(emit, records, records.fields.index(index.value))
    items = [item for item in slicing.items_of(index) if index != Static(Ellipsis)]
    if len(items) > records.rank or any(isinstance(item, AnyArray | Static) for item in items):
        raise emit.refuse(
            f"{describe(records)} takes {records.rank} integers or slices, or the name of a field",
            f'Name the field first, as in {records.name}["{records.fields[0]}"], and then index that.',
        )
    if not all(isinstance(item, Scalar) for item in items):
        fewer = sum(isinstance(item, Scalar) for item in items)
        return _with_fields(records, lambda field: slicing.part(emit, field, Tuple(tuple(items))), fewer)
    for axis, item in enumerate(items):
        what = f"axis {axis} of '{records.name}'"
        records = row(records, memory.checked(emit, memory.one_index(emit, item), shape_of(records)[0], what))
    return records


def subscript(emit: Emitter, records: Records, index: Value) -> Value:
    found = part(emit, records, index)
    return found if isinstance(found, Records) else memory.read(emit, found)


def attribute(emit: Emitter, records: Records, name: str) -> Value:
    shape = shape_of(records)
    own: dict[str, Value] = {
        "shape": Tuple(tuple(map(Scalar, shape))),
        "size": Scalar(elements.size_of(shape)),
        "ndim": number(records.rank),
        "copy": Bound(values_of, records),
    }
    # As in NumPy, an array's own attributes hide its fields, and a single record's do not.
    is_own = name in own and (records.rank or name not in records.fields)
    return own[name] if is_own else subscript(emit, records, Static(name))


def values_of(emit: Emitter, record: Records) -> Tuple:
    """What one record holds now, as a named tuple."""
    if record.rank:
        raise emit.refuse("a kernel cannot copy an array of records", "Copy one record at a time.")
    items: list[Value] = []
    for field in (_field(emit, record, k) for k in range(len(record.items))):
        if isinstance(field, Records):
            items.append(values_of(emit, field))
        else:
            items.append(
                elements.converted(emit, field, field.dtype) if field.shape else memory.load(emit, field)
            )
    return Tuple(tuple(items), record.fields)


def assign(emit: Emitter, place: Records | View, value: Value) -> None:
    """Fields are paired by name if they have the same names, and otherwise by position. A number goes to all."""
    if isinstance(place, View):
        assignment.assign(emit, place, value)
        return
    count = len(place.items)
    if isinstance(value, Tuple) and len(value.items) != count:
        problem = f"{describe(place)} has {count} fields, but is given {len(value.items)} values"
        raise emit.refuse(problem, f"Give one for each of {', '.join(place.fields)}.")
    for k, name in enumerate(place.fields):
        item = value
        if isinstance(value, Records):  # NumPy pairs these by position, whatever their names
            item = subscript(emit, value, Static(value.fields[k]))
        elif isinstance(value, Tuple):
            item = value.items[value.fields.index(name) if set(value.fields) == set(place.fields) else k]
        assign(emit, _field(emit, place, k), item)
