"""Calls of built-in functions, and of the user's own, which are inlined. The translator's last layer."""

import ast
import inspect
import math
from collections.abc import Sequence
from types import FunctionType, MethodType

from anysize import language
from anysize.compiler.frontend.python import intrinsics, source
from anysize.compiler.frontend.python.captures import Captures
from anysize.compiler.frontend.python.conversions import constant_text
from anysize.compiler.frontend.python.emitter import Emitter, LimitError
from anysize.compiler.frontend.python.generators import STARTS, Generators
from anysize.compiler.frontend.python.intrinsics import printing
from anysize.compiler.frontend.python.values import NONE, Bound, Static, Tuple, Value, describe
from anysize.compiler.frontend.python.variables import Scope, assigned_names
from anysize.errors import KernelError

MAX_CALL_DEPTH = 32

_REDUCTIONS = {id(function): function.__name__ for function in (sum, min, max, any, all, math.prod)}
# Python functions of these packages are not written for kernels, so an error inside one would not help.
_NEVER_INLINED = ("numpy", "scipy", "random", "statistics", "time", "os")


def local_names(function: FunctionType, definition: source.Definition) -> set[str]:
    body = definition.body if isinstance(definition, ast.FunctionDef) else []
    return assigned_names(body) | set(inspect.signature(function, follow_wrapped=False).parameters)


class Translator(Generators):
    """One pass over a kernel. Each class that it derives from adds one part of the language."""

    def __init__(self, emit: Emitter, captures: Captures, scope: Scope) -> None:
        super().__init__(emit, captures, scope)
        self._active = [scope.function]

    def call(self, node: ast.Call) -> Value:
        emit, callee = self.emit, self.evaluate(node.func)
        if isinstance(callee, Bound):
            return self._apply(node, callee.function, (callee.owner, *self.each(node.args)), {})
        if not isinstance(callee, Static) or not callable(callee.value):
            raise emit.refuse(f"{describe(callee)} cannot be called", "To index an array, write [].")
        function = callee.value
        if function is print:
            return printing.write(emit, self._printed(node.args), self._keywords(node))
        if function is breakpoint:
            return printing.pause(emit, self.scope.bindings)
        if (name := _REDUCTIONS.get(id(function))) and (result := self._reduction(name, node)):
            return result
        args = self.each(node.args, as_iterables=intrinsics.takes_iterables(function))
        return self._apply(node, function, args, self._keywords(node))

    def _keywords(self, node: ast.Call) -> dict[str, Value]:
        if any(keyword.arg is None for keyword in node.keywords):
            raise self.emit.refuse("a kernel cannot use ** in a call", "Write each argument out.")
        return {keyword.arg or "": self.evaluate(keyword.value) for keyword in node.keywords}

    def _reduction(self, name: str, node: ast.Call) -> Value | None:
        """None for `min(a, b)`, which is an ordinary call."""
        is_starred = any(isinstance(arg, ast.Starred) for arg in node.args)
        if name in ("min", "max") and (len(node.args) != 1 or node.keywords or is_starred):
            return None
        starts = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
        is_named_right = all(keyword.arg == "start" for keyword in node.keywords)
        if not node.args or is_starred or len(starts) > (name in ("sum", "prod")) or not is_named_right:
            raise self.emit.refuse(f"wrong arguments for {name}()", "Give it one tuple, array or generator.")
        return self.reduce(name, node.args[0], self.evaluate(starts[0]) if starts else STARTS[name])

    def _printed(self, nodes: Sequence[ast.expr]) -> list[list[printing.Piece]]:
        arguments: list[list[printing.Piece]] = []
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                arguments.append([self._piece(part) for part in node.values])
            else:
                arguments.extend([(value, "")] for value in self.each([node]))
        return arguments

    def _piece(self, node: ast.expr) -> printing.Piece:
        if not isinstance(node, ast.FormattedValue):
            return self.evaluate(node), ""
        pieces = node.format_spec.values if isinstance(node.format_spec, ast.JoinedStr) else []
        spec = "".join(constant_text(self.emit, self.evaluate(piece), "a format") for piece in pieces)
        return self.evaluate(node.value), spec

    def _apply(
        self, node: ast.Call, function: object, args: Sequence[Value], kwargs: dict[str, Value]
    ) -> Value:
        result = intrinsics.call(self.emit, function, args, kwargs)
        if isinstance(result, intrinsics.WrittenInPython):
            outer, self.in_library = self.in_library, True
            value = self._inline(node, result.function, result.args, result.kwargs)
            self.in_library = outer
            return value
        if result is not None:
            return result
        if isinstance(function, MethodType):
            args = (self.capture(function.__self__, "self"), *args)
            function = function.__func__
        if not isinstance(function, FunctionType) or _is_foreign(function):
            raise self.emit.refuse(
                f"a kernel cannot call {describe(Static(function))}",
                intrinsics.advice(function),
            )
        return self._inline(node, function, args, kwargs)

    def _inline(
        self, node: ast.Call, function: FunctionType, args: Sequence[Value], kwargs: dict[str, Value]
    ) -> Value:
        emit, caller = self.emit, self.scope
        found = self._source_of(function)
        parameters = self._parameters(function, args, kwargs)
        place = emit.source, emit.node, emit.callers
        if not self.in_library:
            emit.callers = [*emit.callers, emit.at]
            emit.source, emit.node = found, found.definition
        self._active.append(function)
        self.scope = Scope(
            emit, (caller.key_for(node), function), function, local_names(function, found.definition)
        )
        for name, value in parameters.items():
            self.scope.assign(name, value)
        result = self.function_body(found.definition)
        self.scope = caller
        self._active.pop()
        emit.source, emit.node, emit.callers = place
        return result

    def _source_of(self, function: FunctionType) -> source.Source:
        emit = self.emit
        if function in self._active:
            raise emit.refuse(
                f"'{function.__name__}' calls itself, and a kernel cannot recurse", "Write a loop."
            )
        if len(self._active) > MAX_CALL_DEPTH:
            problem = f"calls nest deeper than the limit of {MAX_CALL_DEPTH}"
            raise emit.refuse(problem, "Merge some of the functions.", LimitError)
        self.captures.attribute(function, "__code__")  # a reloading notebook replaces it in place
        try:
            return source.find(function)
        except KernelError as error:
            raise emit.refuse(f"a kernel cannot call '{function.__name__}'", str(error)) from None

    def _parameters(
        self, function: FunctionType, args: Sequence[Value], kwargs: dict[str, Value]
    ) -> dict[str, Value]:
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            takes = f"It takes ({', '.join(signature.parameters)})."
            raise self.emit.refuse(f"wrong arguments for {function.__name__}(): {error}", takes) from None
        values: dict[str, Value] = {}
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                problem = f"a kernel cannot call {function.__name__}(), which takes **{name}"
                raise self.emit.refuse(problem, "Name each of its parameters.")
            if parameter.kind is parameter.VAR_POSITIONAL:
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
    return module.partition(".")[0] in _NEVER_INLINED or module == language.__name__
