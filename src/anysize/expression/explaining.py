"""`az.explain`: the plans of an expression's kernels, worked out on a copy of its graph."""

import copy
import textwrap
import threading
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.resident import Resident
from anysize.expression.evaluation import requests_for
from anysize.expression.graph import one_kernel
from anysize.expression.node import Node
from anysize.launch.deferral import OPEN, Block, Scope
from anysize.launch.dispatch import plan
from anysize.report.reports import Plan, merged
from anysize.runtime.choice import current
from anysize.runtime.resident.allocation import allocate


def plan_of(array: Array) -> Plan:
    plans: list[Plan] = []
    if array._is_pending and not array._settle() and array.size:
        _plan_to_store(_copy_of(array._store, plans, {}), plans, True)
    if len(plans) < 2:
        return plans[0] if plans else Plan._of_nothing(current()[0].name, 1, "there is nothing to compute")
    lines = [
        f"it takes {len(plans)} kernels:",
        *(textwrap.indent(str(each), "  ").lstrip() for each in plans),
    ]
    whole = merged(plans, 0.0, _explain=lines.copy)
    return Plan(**{field.name: getattr(whole, field.name) for field in fields(Plan)})


def _copy_of(store: Any, plans: list[Plan], copies: dict[int, Node]) -> Any:
    """To store one of its nodes only adds to the plans."""
    if type(store) is not Node or store.stored:
        return store
    if id(store) not in copies:
        node = copies[id(store)] = copy.copy(store)
        node.operands = tuple(_copy_of(each, plans, copies) for each in store.operands)
        node.source = _copy_of(store.source, plans, copies)
        node.evaluated = partial(_plan_to_store, node, plans)  # type: ignore[method-assign]
    return copies[id(store)]


def _plan_to_store(node: Node, plans: list[Plan], keeps: bool) -> Resident:
    """Gives memory that is never touched."""
    if node.takes_op:
        OPEN.append(scope := Scope(Block(lambda *_: [], None), (), threading.get_ident(), True))
        try:
            values = node.by_op(keeps)
        finally:
            OPEN.remove(scope)
        plans += [plan(each.request()) for each in scope.block.launches]
        return values
    allocation = allocate(node.nbytes, "any", current()[0], may_go_unused=True)
    allocation.whole = np.ndarray(node.shape, node.dtype, allocation.host)
    values = Resident(allocation, allocation.whole)
    plans += map(plan, requests_for(one_kernel(node, keeps, by_rows=True).with_flat(), values))
    return values
