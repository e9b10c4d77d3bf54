"""Calls of built-in functions, and of the user's own, which are inlined. The translator's last layer."""

import ast
import functools
import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from anysize import language
from anysize.compiler.frontend.python import intrinsics, source, structures
from anysize.compiler.frontend.python.arrays import assignment, elements
from anysize.compiler.frontend.python.captures import Captures
from anysize.compiler.frontend.python.emitter import Emitter, LimitError
from anysize.compiler.frontend.python.generators import STARTS, Generators
from anysize.compiler.frontend.python.intrinsics import WrittenInPython, prelude, printing
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Bound,
    Keywords,
    Static,
    Tuple,
    Value,
    describe,
)
from anysize.compiler.frontend.python.variables import Scope, assigned_names
from anysize.errors import KernelError

MAX_CALL_DEPTH = 32

_REDUCTIONS = {id(function): function.__name__ for function in (sum, min, max, any, all, math.prod)}
# Python functions of these packages are not written for kernels, so an error inside one would not help.
_NEVER_INLINED = ("numpy", "scipy", "random", "statistics", "time", "os")


def local_names(function: FunctionType, definition: source.Definition) -> set[str]:
    body = definition.body if isinstance(definition, ast.FunctionDef) else []
    return assigned_names(body) | set(inspect.signature(function, follow_wrapped=False).parameters)


@dataclass(eq=False)
class _Nested:
    """A function that is defined inside a kernel, with the variables that it sees."""

    definition: source.Definition
    scope: Scope
    source: source.Source


class Translator(Generators):
    """One pass over a kernel. Each class that it derives from adds one part of the language."""

    def __init__(self, emit: Emitter, captures: Captures, scope: Scope) -> None:
        super().__init__(emit, captures, scope)
        self._active: list[object] = [scope.function]

    def call(self, node: ast.Call) -> Value:
        emit, callee = self.emit, self.evaluate(node.func)
        function = callee.value if isinstance(callee, Static) else None
        if function is print:
            return printing.write(emit, self._printed(node.args), self._keywords(node))
        if function is breakpoint:
            return printing.pause(emit, self.scope.bindings)
        if (name := _REDUCTIONS.get(id(function))) and (result := self._reduction(name, node)):
            return result
        args = self.each(node.args, as_iterables=intrinsics.takes_iterables(function))
        return self.invoke(node, callee, args, self._keywords(node))

    def invoke(self, node: ast.expr, callee: Value, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        if isinstance(callee, Bound):
            return self._apply(node, callee.function, (callee.owner, *args), kwargs)
        if isinstance(callee, Static) and isinstance(callee.value, _Nested):
            return self._inline_nested(node, callee.value, args, kwargs)
        if not isinstance(callee, Static) or not callable(callee.value):
            raise self.emit.refuse(f"{describe(callee)} cannot be called", "To index an array, write [].")
        return self._apply(node, callee.value, args, kwargs)

    def nested_function(self, node: ast.Lambda | ast.FunctionDef) -> Value:
        given = node.args
        if given.vararg or given.kwarg or given.kwonlyargs or given.defaults:
            raise self.emit.refuse(
                "a function inside a kernel can have only plain parameters", "Define it outside the kernel."
            )
        return Static(_Nested(node, self.scope, self.emit.source))

    def _keywords(self, node: ast.Call) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                found[keyword.arg] = value
            elif isinstance(value, Static) and isinstance(value.value, Keywords):
                found |= value.value.values
            elif isinstance(value, Static) and isinstance(value.value, dict):
                found |= self._captured_items(value.value)
            else:
                raise self.emit.refuse("** takes a dict from outside the kernel", "Write each argument out.")
        return found

    def _captured_items(self, mapping: dict[str, object]) -> dict[str, Value]:
        return {
            key: self.capture(self.captures.item(mapping, key), key) for key in self.captures.keys(mapping)
        }

    def _reduction(self, name: str, node: ast.Call) -> Value | None:
        """None for `min(a, b)` and `sum(*arguments)`, each of which is an ordinary call."""
        is_starred = any(isinstance(arg, ast.Starred) for arg in node.args)
        if is_starred or (name in ("min", "max") and (len(node.args) != 1 or node.keywords)):
            return None
        starts = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
        is_named_right = all(keyword.arg == "start" for keyword in node.keywords)
        if not node.args or len(starts) > (name in ("sum", "prod")) or not is_named_right:
            raise self.emit.refuse(f"wrong arguments for {name}()", "Give it one tuple, array or generator.")
        return self.reduce(name, node.args[0], self.evaluate(starts[0]) if starts else STARTS[name])

    def _printed(self, nodes: Sequence[ast.expr]) -> list[list[printing.Piece]]:
        arguments: list[list[printing.Piece]] = []
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                arguments.append(self.pieces(node))
            else:
                arguments.extend([(value, "")] for value in self.each([node]))
        return arguments

    def _apply(
        self, node: ast.expr, function: object, args: Sequence[Value], kwargs: dict[str, Value]
    ) -> Value:
        emit = self.emit
        function = source.without_compiler(function)
        if isinstance(function, np.ufunc) and (
            "out" in kwargs or len(args) == function.nargs == function.nin + 1
        ):
            return self._into_output(node, function, [*args, *kwargs.values()])
        if intrinsics.is_elementwise(function) and any(isinstance(arg, AnyArray) for arg in args):
            return elements.elementwise(
                emit, lambda *items: self._apply(node, function, items, kwargs), *args
            )
        name = _REDUCTIONS.get(id(function))
        if name and (len(args) == 1 or name not in ("min", "max")):
            result: Value | WrittenInPython | None = WrittenInPython(
                getattr(prelude, f"{name}_of"), args, kwargs
            )
        else:
            result = intrinsics.call(emit, function, args, kwargs)
        if isinstance(result, WrittenInPython):
            outer, self.in_library = self.in_library, True
            value = self._inline(node, result.function, result.args, result.kwargs)
            self.in_library = outer
            return value
        if result is not None:
            return result
        if isinstance(function, functools.partial):
            first = [self.capture(arg, "an argument") for arg in function.args]
            return self._apply(
                node, function.func, [*first, *args], self._captured_items(function.keywords) | kwargs
            )
        if isinstance(function, type) and structures.fields_of(function):
            return self._construct(function, args, kwargs)
        if isinstance(function, MethodType):
            args = (self.capture(function.__self__, "self"), *args)
            function = function.__func__
        if not isinstance(function, FunctionType) or _is_foreign(function):
            raise emit.refuse(
                f"a kernel cannot call {describe(Static(function))}", intrinsics.advice(function)
            )
        return self._inline(node, function, args, kwargs)

    def _into_output(self, node: ast.expr, function: np.ufunc, args: Sequence[Value]) -> Value:
        *operands, out = args
        if len(operands) != function.nin or not isinstance(out, AnyArray):
            raise self.emit.refuse(f"wrong arguments for {function.__name__}()", "Assign its result instead.")
        place = assignment.in_memory(self.emit, out)
        assignment.assign(self.emit, place, self._apply(node, function, operands, {}))
        return place

    def _construct(self, kind: type, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        """A named tuple or a frozen dataclass."""
        maker: Any = kind.__new__ if issubclass(kind, tuple) else kind.__init__
        fields = structures.fields_of(kind) or ()
        given = self._parameters(maker, (NONE, *args), kwargs, f"{kind.__name__}()")
        if hasattr(kind, "__post_init__") or tuple(given)[1:] != fields:
            problem = f"a kernel cannot make a {kind.__name__}, whose fields are not simply its arguments"
            raise self.emit.refuse(
                problem, "Leave out its __post_init__, and work out the fields in a function."
            )
        return structures.of_kind(kind, [given[name] for name in fields])

    def _inline(
        self, node: ast.expr, function: FunctionType, args: Sequence[Value], kwargs: dict[str, Value]
    ) -> Value:
        found, parameters = (
            self._source_of(function),
            self._parameters(
                function, args, kwargs, "this function" if self.in_library else f"{function.__name__}()"
            ),
        )
        key, names = (self.scope.key_for(node), function), local_names(function, found.definition)
        scope = Scope(self.emit, key, function, names, caller=self.scope)
        return self._inlined(function, found, found.definition, scope, parameters)

    def _inline_nested(
        self, node: ast.expr, nested: "_Nested", args: Sequence[Value], kwargs: dict[str, Value]
    ) -> Value:
        definition, outer = nested.definition, nested.scope
        names = [arg.arg for arg in (*definition.args.posonlyargs, *definition.args.args)]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            raise self.emit.refuse("wrong arguments for this function", f"It takes ({', '.join(names)}).")
        self._require_room(definition, getattr(definition, "name", "the lambda"))
        own = assigned_names(definition.body if isinstance(definition, ast.FunctionDef) else []) | set(names)
        scope = Scope(
            self.emit, (self.scope.key_for(node), definition), outer.function, own, outer, self.scope
        )
        return self._inlined(
            definition, nested.source, definition, scope, dict(zip(names, args, strict=False)) | kwargs
        )

    def _inlined(
        self,
        callee: object,
        found: source.Source,
        definition: source.Definition,
        scope: Scope,
        parameters: dict[str, Value],
    ) -> Value:
        emit, caller = self.emit, self.scope
        place = emit.source, emit.node, emit.callers
        if not self.in_library:
            emit.callers = [*emit.callers, emit.at]
            emit.source, emit.node = found, definition
        self._active.append(callee)
        self.scope = scope
        for name, value in parameters.items():
            scope.assign(name, value)
        result = scope.buffers.released(self.function_body(definition))
        self.scope = caller
        self._active.pop()
        emit.source, emit.node, emit.callers = place
        return result

    def _require_room(self, callee: object, name: str) -> None:
        # One of our own functions may call itself for each element of its operand.
        if callee in self._active and not self.in_library:
            raise self.emit.refuse(f"'{name}' calls itself, and a kernel cannot recurse", "Write a loop.")
        if len(self._active) > MAX_CALL_DEPTH:
            problem = f"calls nest deeper than the limit of {MAX_CALL_DEPTH}"
            raise self.emit.refuse(problem, "Merge some of the functions.", LimitError)

    def _source_of(self, function: FunctionType) -> source.Source:
        emit = self.emit
        self._require_room(function, function.__name__)
        self.captures.attribute(function, "__code__")  # a reloading notebook replaces it in place
        try:
            return source.find(function)
        except KernelError as error:
            raise emit.refuse(f"a kernel cannot call '{function.__name__}'", str(error)) from None

    def _parameters(
        self, function: FunctionType, args: Sequence[Value], kwargs: dict[str, Value], label: str
    ) -> dict[str, Value]:
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            takes = f"It takes ({', '.join(signature.parameters)})."
            raise self.emit.refuse(f"wrong arguments for {label}: {error}", takes) from None
        values: dict[str, Value] = {}
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                values[name] = Static(Keywords(given.get(name, {})))
            elif parameter.kind is parameter.VAR_POSITIONAL:
                values[name] = Tuple(given.get(name, ()))
            elif name in given:
                values[name] = given[name]
            else:
                values[name] = self._default(function, parameter)
        return values

    def _default(self, function: FunctionType, parameter: inspect.Parameter) -> Value:
        if parameter.kind is parameter.KEYWORD_ONLY:
            self.captures.item(function.__kwdefaults__ or {}, parameter.name)
        else:
            self.captures.attribute(function, "__defaults__")
        return NONE if parameter.default is None else self.capture(parameter.default, parameter.name)


def _is_foreign(function: FunctionType) -> bool:
    module = function.__module__ or ""
    parts = module.split(".")
    return (parts[0] in _NEVER_INLINED and "tests" not in parts) or module == language.__name__
