"""libclang's cursors as our syntax tree: a kernel, and whatever it refers to."""

from collections.abc import Iterator
from contextlib import contextmanager

from anysize.compiler.frontend.c import libclang, syntax
from anysize.compiler.frontend.c.ctype import ArrayOf, CType, Numeric, PointerTo, Record
from anysize.compiler.frontend.c.initialisers import Item, lay_out
from anysize.compiler.frontend.c.libclang import Cursor, Unit, kind
from anysize.compiler.frontend.c.limits import (
    MAX_CHAIN,
    MAX_NESTING,
    MAX_OPERATIONS,
    MAX_VARIABLE_BYTES,
    too_deep,
    too_long,
    unrunnable,
)
from anysize.compiler.frontend.c.read_types import TypeReader, handle_of, space_of
from anysize.compiler.frontend.c.spelling import Spelling, string_value
from anysize.compiler.frontend.c.syntax import Expression, Statement
from anysize.compiler.ir.types import BOOL, convert
from anysize.errors import KernelError, Location, refusal

_COMPARISONS = ("==", "!=", "<=", ">=")


def read_kernel(unit: Unit, cursor: Cursor) -> syntax.Function:
    declarations = _Declarations(unit)
    kernel = declarations.function(cursor)
    while declarations.unread:
        cursor, found = declarations.unread.pop()
        reader = _Reader(declarations, Spelling(libclang.printed(cursor)))
        if isinstance(found, syntax.Function):
            (body,) = (child for child in cursor.get_children() if kind(child) == "COMPOUND_STMT")
            found.body = reader.body(body)
            found.operations, found.callees = reader.operations, reader.callees
        else:
            found.initial = reader.initial(cursor)
        if not reader.spelling.agrees():
            raise refusal(
                found.at,
                f"cannot tell the swizzles of '{found.name}' apart",
                "Move member accesses and swizzles out of typeof, enums and attributes.",
            )
    if _inlined_size(kernel, {}) > MAX_OPERATIONS:
        raise too_long(kernel.at)
    return kernel


def read_parameters(unit: Unit, cursor: Cursor) -> syntax.Function:
    """The kernel without its body."""
    return _Declarations(unit).function(cursor)


def _inlined_size(function: syntax.Function, known: dict[syntax.Function, int]) -> int:
    if function not in known:
        known[function] = 0  # ends a recursion, which lowering refuses at its line
        known[function] = function.operations + sum(_inlined_size(each, known) for each in function.callees)
    return known[function]


class _Declarations:
    """One object for each function and variable. Bodies wait in `unread`, which keeps recursion shallow."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.types = TypeReader()
        self.unread: list[tuple[Cursor, syntax.Function | syntax.Variable]] = []
        self._functions: dict[int, syntax.Function] = {}
        self._variables: dict[int, syntax.Variable] = {}

    def function(self, cursor: Cursor) -> syntax.Function:
        key = libclang.identity(cursor)
        if key not in self._functions:
            parameters = [self._parameter(each) for each in cursor.get_arguments()]
            self._functions[key] = syntax.Function(cursor.spelling, parameters, self.unit.location(cursor))
            self.unread.append((cursor, self._functions[key]))
        return self._functions[key]

    def declare(self, cursor: Cursor) -> syntax.Variable:
        type, space, at = self.types.read(cursor.type), space_of(cursor.type), self.unit.location(cursor)
        if type.size > MAX_VARIABLE_BYTES:
            raise unrunnable(
                at,
                f"'{cursor.spelling}' takes more than {MAX_VARIABLE_BYTES:,} bytes",
                "Pass a __global array instead.",
            )
        is_static = space != "private" or libclang.has_static_storage(cursor)
        variable = syntax.Variable(cursor.spelling, type, at, space, is_static)
        self._variables[libclang.identity(cursor)] = variable
        return variable

    def variable(self, cursor: Cursor, at: Location) -> syntax.Variable:
        if known := self._variables.get(libclang.identity(cursor)):
            return known
        definition = cursor.get_definition()
        if definition is None or not libclang.has_static_storage(definition):
            raise refusal(at, f"'{cursor.spelling}' is declared but has no value", "Give it an initialiser.")
        variable = self.declare(definition)
        self.unread.append((definition, variable))
        return variable

    def _parameter(self, cursor: Cursor) -> syntax.Variable:
        type, declared = self.types.read(cursor.type), cursor.type.get_canonical()
        variable = syntax.Variable(cursor.spelling, _decayed(type), self.unit.location(cursor))
        variable.handle = handle_of(declared)
        if isinstance(variable.type, PointerTo):
            variable.points_into = space_of(declared if isinstance(type, ArrayOf) else declared.get_pointee())
        self._variables[libclang.identity(cursor)] = variable
        return variable


class _Reader:
    """Reads one declaration. It must meet members, swizzles and loops in the order of the text."""

    def __init__(self, declarations: _Declarations, spelling: Spelling) -> None:
        self.spelling = spelling
        self.operations = 0
        self.callees: list[syntax.Function] = []
        self._declarations = declarations
        self._unit = declarations.unit
        self._depth = 0

    def body(self, cursor: Cursor) -> list[Statement]:
        """The statements of a block, or a lone statement, with labels and cases as marks between them."""
        result: list[Statement] = []
        with self._deeper(cursor):
            for child in cursor.get_children() if kind(cursor) == "COMPOUND_STMT" else [cursor]:
                while kind(child) in ("LABEL_STMT", "CASE_STMT", "DEFAULT_STMT"):
                    *values, marked = child.get_children()
                    result.append(self._mark(child, values))
                    child = marked
                result += self._statement(child)
        return result

    def initial(self, cursor: Cursor) -> Expression | None:
        found = libclang.initialiser(cursor)
        return None if found is None else self._expression(found)

    @contextmanager
    def _deeper(self, cursor: Cursor) -> Iterator[None]:
        self.operations += 1
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(self._unit.location(cursor))
        yield
        self._depth -= 1

    def _mark(self, cursor: Cursor, values: list[Cursor]) -> Statement:
        at = self._unit.location(cursor)
        if kind(cursor) == "LABEL_STMT":
            return syntax.Label(at, cursor.spelling)
        numbers = [int(self._constant(value).value) for value in values]
        return syntax.Case(at, (numbers[0], numbers[-1]) if numbers else None)

    def _statement(self, cursor: Cursor) -> list[Statement]:
        at = self._unit.location(cursor)
        if libclang.is_expression(cursor):
            return [syntax.Evaluate(at, self._expression(cursor))]
        children = list(cursor.get_children())
        match kind(cursor), children:
            case "NULL_STMT", _:
                return []
            case "COMPOUND_STMT", _:
                return [syntax.Compound(at, self.body(cursor))]
            case "UNEXPOSED_STMT", [inner]:  # under an attribute or `#pragma unroll`
                return self.body(inner)
            case "DECL_STMT", _:
                return [self._declare(child) for child in children if _defines_variable(child)]
            case "IF_STMT", [condition, then, *rest]:
                test, body = self._expression(condition), self.body(then)
                return [syntax.Branch(at, test, body, self.body(rest[0]) if rest else [])]
            case "FOR_STMT", _:
                return self._for(at, children)
            case "WHILE_STMT", [condition, inner]:
                return [syntax.Repeat(at, self._expression(condition), None, self.body(inner))]
            case "DO_STMT", [inner, condition]:
                body = self.body(inner)
                return [syntax.Repeat(at, self._expression(condition), None, body, tests_first=False)]
            case "SWITCH_STMT", [subject, inner]:
                return [syntax.Switch(at, self._expression(subject), self.body(inner))]
            case "GOTO_STMT", [label]:
                return [syntax.Goto(at, label.spelling)]
            case "BREAK_STMT", _:
                return [syntax.Break(at)]
            case "CONTINUE_STMT", _:
                return [syntax.Continue(at)]
            case "RETURN_STMT", _:
                return [syntax.Return(at, self._expression(children[0]) if children else None)]
        raise _not_opencl(at, "inline assembly" if "ASM" in kind(cursor) else "this statement")

    def _declare(self, cursor: Cursor) -> Statement:
        variable = self._declarations.declare(cursor)
        variable.initial = self.initial(cursor)
        return syntax.Declare(variable.at, variable)

    def _for(self, at: Location, children: list[Cursor]) -> list[Statement]:
        has_start, has_condition, has_step = self.spelling.next_loop()
        parts = iter(children)
        start = self._statement(next(parts)) if has_start else []
        condition = self._expression(next(parts)) if has_condition else None
        step = self._expression(next(parts)) if has_step else None
        return [*start, syntax.Repeat(at, condition, step, self.body(next(parts)))]

    def _expression(self, cursor: Cursor) -> Expression:
        while kind(cursor) == "PAREN_EXPR":
            (cursor,) = cursor.get_children()
        if kind(cursor) == "UNEXPOSED_EXPR" and self._unit.hidden_kind(cursor) == "implicit cast":
            (operand,) = cursor.get_children()
            return _cast(self._expression(operand), self._value_type(cursor))
        with self._deeper(cursor):
            return self._operation(cursor, self._unit.location(cursor))

    def _operation(self, cursor: Cursor, at: Location) -> Expression:
        type = self._value_type(cursor)
        children = [child for child in cursor.get_children() if libclang.is_expression(child)]
        name = kind(cursor)
        match self._unit.hidden_kind(cursor) if name == "UNEXPOSED_EXPR" else name, children:
            case "DECL_REF_EXPR", _ if kind(cursor.referenced) in ("VAR_DECL", "PARM_DECL"):
                variable = self._declarations.variable(cursor.referenced, at)
                return syntax.Name(variable.type, at, variable)
            case "STRING_LITERAL", _:
                return syntax.Text(self._type(cursor), at, string_value(cursor.spelling))
            case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR", _:
                return self._binary(cursor)
            case "UNARY_OPERATOR", [operand]:
                return self._unary(cursor, at, self._expression(operand))
            case "CONDITIONAL_OPERATOR", _:
                condition, then, otherwise = map(self._expression, children)
                return syntax.Conditional(type, at, condition, then, otherwise)
            case "short conditional", [first, *_, last]:
                return syntax.Conditional(type, at, self._expression(first), None, self._expression(last))
            case "ARRAY_SUBSCRIPT_EXPR", [base, index]:
                return _subscript(at, self._expression(base), self._expression(index))
            case "MEMBER_REF_EXPR", [base]:
                return self._member(at, self._expression(base), cursor.spelling)
            case "swizzle", [base]:
                return self._swizzle(type, at, self._expression(base))
            case "CSTYLE_CAST_EXPR", [*_, operand]:
                return self._explicit_cast(type, at, operand)
            case "as_type", [*_, operand]:
                return syntax.Reinterpret(type, at, self._expression(operand))
            case "COMPOUND_LITERAL_EXPR", [*_, braces]:
                return self._expression(braces)
            case "INIT_LIST_EXPR", _:
                return syntax.Braces(self._type(cursor), at, lay_out(self._type(cursor), self._items(cursor)))
            case "CALL_EXPR", [_, *arguments]:
                return self._call(cursor, at, arguments)
            case "StmtExpr", _:
                return self._statement_value(type, at, next(cursor.get_children()))
        return self._constant(cursor)

    def _statement_value(self, type: CType, at: Location, block: Cursor) -> Expression:
        if any(kind(each) in ("RETURN_STMT", "GOTO_STMT") for each in block.walk_preorder()):
            raise _not_opencl(at, "a return or a goto inside an expression")
        return syntax.StatementValue(type, at, self.body(block))

    def _type(self, cursor: Cursor) -> CType:
        return self._declarations.types.read(cursor.type)

    def _value_type(self, cursor: Cursor) -> CType:
        # libclang reports whatever is computed from a parameter `float a[]` as an array.
        return _decayed(self._type(cursor))

    def _constant(self, cursor: Cursor) -> syntax.Constant:
        """A literal, an enumerator, sizeof, offsetof or vec_step."""
        value, type, at = libclang.evaluate(cursor), self._type(cursor), self._unit.location(cursor)
        if value is None or not isinstance(type, Numeric):
            raise _not_opencl(at, "this expression")
        self._pass_over(cursor)
        return syntax.Constant(type, at, value)

    def _pass_over(self, cursor: Cursor) -> None:
        for child in cursor.get_children():
            self._pass_over(child)
        if kind(cursor) == "MEMBER_REF_EXPR":
            self.spelling.pass_member(cursor.spelling)
        elif kind(cursor) == "UNEXPOSED_EXPR" and self._unit.hidden_kind(cursor) == "swizzle":
            self.spelling.next_swizzle(16)

    def _binary(self, cursor: Cursor) -> Expression:
        # `a + b + c + ...` leans left, and may be far longer than recursion allows.
        chain: list[tuple[Cursor, Cursor]] = []
        while not chain or kind(cursor) == "BINARY_OPERATOR":
            left, right = cursor.get_children()
            chain.append((cursor, right))
            cursor = left
        if len(chain) > MAX_CHAIN:
            problem = f"this expression has more than {MAX_CHAIN:,} operators in a row"
            raise refusal(self._unit.location(cursor), problem, "Write it as a loop over a table.")
        result = self._expression(cursor)
        for link, right in reversed(chain):
            operator, type, at = (
                libclang.binary_operator(link),
                self._value_type(link),
                self._unit.location(link),
            )
            if operator.endswith("=") and operator not in _COMPARISONS:
                result = syntax.Assignment(result.type, at, operator[:-1], result, self._expression(right))
            else:
                result = syntax.Binary(type, at, operator, result, self._expression(right))
        return result

    def _unary(self, cursor: Cursor, at: Location, operand: Expression) -> Expression:
        operator, is_postfix = libclang.unary_operator(cursor)
        match operator:
            case "+" | "__extension__":
                return operand
            case "-" | "~" | "!":
                return syntax.Unary(self._type(cursor), at, operator, operand)
            case "++" | "--":
                return syntax.Increment(operand.type, at, operand, 1 if operator == "++" else -1, is_postfix)
            case "&":
                return syntax.AddressOf(PointerTo(operand.type), at, operand)
            case "*":
                return _pointed_at(operand, at)
        raise _not_opencl(at, f"'{operator}'")

    def _member(self, at: Location, base: Expression, name: str) -> Expression:
        self.spelling.pass_member(name)
        record = _pointed_at(base, at)
        member = record.type.find(name) if isinstance(record.type, Record) else None
        if member is None:
            raise _not_opencl(at, "this member")
        return syntax.Member(member.type, at, record, member.offset)

    def _swizzle(self, type: CType, at: Location, base: Expression) -> Expression:
        vector = _pointed_at(base, at)
        lanes = self.spelling.next_swizzle(vector.type.lanes if isinstance(vector.type, Numeric) else 16)
        return syntax.Swizzle(type, at, vector, lanes)

    def _explicit_cast(self, type: CType, at: Location, cursor: Cursor) -> Expression:
        operand = self._expression(cursor)
        splats_bool = (
            isinstance(type, Numeric)
            and type.lanes > 1
            and kind(cursor) == "UNEXPOSED_EXPR"
            and self._type(next(cursor.get_children())) == Numeric(BOOL)
        )
        if splats_bool:  # `(int4)true` has every bit set
            operand = syntax.Unary(operand.type, at, "-", operand)
        return _cast(operand, type)

    def _items(self, braces: Cursor) -> list[Item]:
        items, at = [], self._unit.location(braces)
        with self._deeper(braces):
            for child in braces.get_children():
                if literal := self._plain_number(child, at):
                    items.append(Item([], literal, at))
                    continue
                path: list[Cursor] = []
                if kind(child) == "UNEXPOSED_EXPR" and self._type(child).name == "void":
                    *path, child = child.get_children()
                designators = [self._designator(step) for step in path]
                value = self._items(child) if kind(child) == "INIT_LIST_EXPR" else self._expression(child)
                items.append(Item(designators, value, at))
        return items

    def _plain_number(self, cursor: Cursor, at: Location) -> syntax.Constant | None:
        """A short cut for tables of thousands of numbers, each of whose locations would take long to find."""
        if kind(cursor) == "UNEXPOSED_EXPR" and self._unit.hidden_kind(cursor) == "implicit cast":
            if not isinstance(type := self._type(cursor), Numeric) or type.lanes > 1:
                return None
            (cursor,) = cursor.get_children()
            found = self._plain_number(cursor, at)
            return found and syntax.Constant(type, at, convert(found.value, type.dtype))
        if kind(cursor) not in ("INTEGER_LITERAL", "FLOATING_LITERAL"):
            return None
        value, type = libclang.evaluate(cursor), self._type(cursor)
        if value is None or not isinstance(type, Numeric):
            return None
        return syntax.Constant(type, at, convert(value, type.dtype))

    def _designator(self, cursor: Cursor) -> str | int:
        if libclang.is_expression(cursor):
            return int(self._constant(cursor).value)
        self.spelling.pass_member(cursor.spelling)
        return str(cursor.spelling)

    def _call(self, cursor: Cursor, at: Location, arguments: list[Cursor]) -> Expression:
        callee, type = cursor.referenced, self._value_type(cursor)
        if callee is None or kind(callee) != "FUNCTION_DECL":
            raise _not_opencl(at, "a call through a block or a pointer")
        if callee.spelling.startswith("__builtin_") and libclang.evaluate(cursor) is not None:
            return self._constant(cursor)
        definition = callee.get_definition()
        function = None if definition is None else self._declarations.function(definition)
        self.callees += [function] if function else []
        return syntax.Call(
            type, at, callee.spelling, function, [self._expression(each) for each in arguments]
        )


def _not_opencl(at: Location, what: str) -> KernelError:
    return refusal(at, f"{what} is not supported", "Write it in plain OpenCL C 1.2.")


def _defines_variable(cursor: Cursor) -> bool:
    return kind(cursor) == "VAR_DECL" and cursor.storage_class.name != "EXTERN"


def _decayed(type: CType) -> CType:
    return PointerTo(type.element) if isinstance(type, ArrayOf) else type


def _cast(operand: Expression, type: CType) -> Expression:
    if isinstance(operand.type, ArrayOf):
        operand = syntax.AddressOf(PointerTo(operand.type.element), operand.at, operand)
    return operand if operand.type == type else syntax.Cast(type, operand.at, operand)


def _pointed_at(base: Expression, at: Location) -> Expression:
    """What `base` points at, or `base` itself if it is no pointer: `->` and `.` look alike in the tree."""
    return syntax.Dereference(base.type.target, at, base) if isinstance(base.type, PointerTo) else base


def _subscript(at: Location, base: Expression, index: Expression) -> Expression:
    if isinstance(index.type, PointerTo):  # 2[a]
        base, index = index, base
    if isinstance(base.type, Numeric):  # a lane of a vector
        base = syntax.AddressOf(PointerTo(Numeric(base.type.dtype)), at, base)
    if not isinstance(base.type, PointerTo):
        raise _not_opencl(at, f"a subscript of a {base.type.name}")
    return _pointed_at(syntax.Binary(base.type, at, "+", base, index), at)
