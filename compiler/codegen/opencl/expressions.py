"""Expressions as OpenCL C. The text of each has exactly the C type of its dtype, whatever C would promote it to."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from compiler.analysis.facts import Facts
from compiler.analysis.failing import may_fail
from compiler.analysis.loaded_values import LoadedValues
from compiler.analysis.polynomial import is_index_arithmetic, polynomial
from compiler.codegen.emulation import conversion_for, in_wide_type
from compiler.codegen.formula import Formula
from compiler.codegen.opencl.helpers import Helpers
from compiler.codegen.opencl.language import c_names, has_vector_type, literal, value_type
from compiler.codegen.vector_math import polynomial_for
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import FLOAT16, FLOAT32, INT32, INT64, DType
from compiler.ir.expr import Expr, Var
from compiler.ir.origin import fault
from compiler.ir.stmt import For
from compiler.ir.visit import children, map_children
from compiler.ir.writer import Names

_CHOICE, _OR, _AND, _BITS, _COMPARE, _SUM, _PRODUCT, _UNARY, _ATOM = range(9)
_INFIX: dict[type[Expr], tuple[str, int]] = {
    e.Or: ("||", _OR),
    e.And: ("&&", _AND),
    e.BitAnd: ("&", _BITS),
    e.BitOr: ("|", _BITS),
    e.BitXor: ("^", _BITS),
    e.ShiftLeft: ("<<", _BITS),
    e.ShiftRight: (">>", _BITS),
    e.Equal: ("==", _COMPARE),
    e.NotEqual: ("!=", _COMPARE),
    e.Less: ("<", _COMPARE),
    e.LessEqual: ("<=", _COMPARE),
    e.Greater: (">", _COMPARE),
    e.GreaterEqual: (">=", _COMPARE),
    e.Add: ("+", _SUM),
    e.Sub: ("-", _SUM),
    e.Mul: ("*", _PRODUCT),
    e.Div: ("/", _PRODUCT),
    e.FloorDiv: ("/", _PRODUCT),
    e.Mod: ("%", _PRODUCT),
    e.FloorMod: ("%", _PRODUCT),
}
_SIGNED_DIVISIONS: dict[type[Expr], str] = {
    e.Div: "trunc_div",
    e.Mod: "trunc_mod",
    e.FloorDiv: "floor_div",
    e.FloorMod: "floor_mod",
}
_SUMS = (e.Add, e.Sub, e.Mul, e.Negate)
_SIGNED = {32: INT32, 64: INT64}
_C_NAMES = {"abs": "fabs", "nearbyint": "rint", "round_away": "round"}
_EXACT_ON_HALVES = ("abs", "floor", "ceil", "trunc", "nearbyint", "round_away", "copysign")


class CExpression(NamedTuple):
    text: str
    level: int = _ATOM

    def within(self, level: int) -> str:
        return f"({self.text})" if self.level < level else self.text


class ExprWriter:
    def __init__(self, names: Names, helpers: Helpers, facts: Facts) -> None:
        self.names, self.helpers, self.facts = names, helpers, facts
        self.lanes: dict[Var, list[Var]] = {}  # vectors that have no C type, as one variable for each lane
        self.loops: list[For] = []  # around the statement in hand, leaving out threads
        self.lets: dict[Var, Expr] = {}
        self.written: set[e.Buffer] = set()
        self.loaded = LoadedValues()
        self.vectorized: set[str] = set()  # the functions that are computed as polynomials
        self.spaces: dict[e.Buffer, str] = {}  # the qualifier of each array that the kernel declares

    def __call__(self, expr: Expr) -> str:
        return self.code(expr).text

    def subscript(self, index: Expr) -> CExpression:
        """Only one of 32 bits that is computed from data needs care about wrapping. An address wraps at 64."""
        may_wrap = index.dtype.bits < 32 or (index.dtype.bits == 32 and self.loaded.feed(index))
        return self._sum(index, self.code) if isinstance(index, _SUMS) and not may_wrap else self.code(index)

    def address(self, buffer: e.Buffer, index: Expr) -> str:
        return f"{self.names[buffer]} + {self.subscript(index).within(_SUM)}"

    def aligned_vector(self, buffer: e.Buffer, index: Expr) -> str | None:
        """The vector as an lvalue, if it is sure to be aligned. Drivers build that much sooner than `vloadN`.

        OpenCL aligns a global buffer for its widest vector type, and a kernel's own arrays are declared aligned.
        """
        assert isinstance(index, e.Ramp)
        if index.dtype.lanes == 3 or not self._is_multiple(index.base, index.dtype.lanes):
            return None
        space = self.spaces.get(buffer, "__global " if buffer in self.written else "__global const ")
        c_type = value_type(buffer.dtype.with_lanes(index.dtype.lanes))
        return f"*({space}{c_type}*)&{self.names[buffer]}[{self.subscript(index.base).text}]"

    def _is_multiple(self, value: Expr, factor: int) -> bool:
        """For a power of two, so that wrapping does not matter."""
        return all(
            scale % factor == 0
            or any(
                atom.expr in self.lets and self._is_multiple(self.lets[atom.expr], factor // math.gcd(scale, factor))
                for atom in term
                if isinstance(atom.expr, Var)
            )
            for term, scale in polynomial(value).terms.items()
        )

    def lane(self, expr: Expr, number: int) -> Expr:
        """One lane of a vector expression, as a scalar expression."""
        match expr:
            case _ if expr.dtype.lanes == 1:
                return expr
            case e.Ramp(base, stride):
                return build.add(base, build.mul(stride, number))
            case e.Broadcast(value):
                return value
            case Var() if expr in self.lanes:
                return self.lanes[expr][number]
            case Var():
                return e.Lane(expr, number, dtype=expr.dtype.scalar, origin=expr.origin)
        return map_children(expr, lambda part: self.lane(part, number)).replace(dtype=expr.dtype.scalar)

    def code(self, expr: Expr) -> CExpression:
        c_type = value_type(expr.dtype)
        if halves := _contiguous_halves(expr):
            address = self.address(halves.buffer, self.lane(halves.indices[0], 0))
            return CExpression(f"vload_half{expr.dtype.lanes}(0, {address})")
        if expr.dtype.lanes > 1 and not _is_vector_operation(expr):
            return CExpression(
                f"({c_type})({', '.join(self(self.lane(expr, n)) for n in range(expr.dtype.lanes))})", _UNARY
            )
        if wide := in_wide_type(expr):
            return self.code(wide)
        match expr:
            case Var():
                return CExpression(self.names[expr])
            case e.IntConst() | e.FloatConst():
                text = literal(expr)
                return CExpression(text, _UNARY if text[0] in "-(" else _ATOM)
            case e.Load():
                return self._load(expr)
            case e.Broadcast(value):
                return CExpression(f"({c_type})({self(value)})", _UNARY)
            case e.Ramp(base):
                return self._counting_from(base, expr.dtype)
            case e.Lane(Var() as vector, number) if vector not in self.lanes:
                return CExpression(f"{self.names[vector]}.s{number:x}")
            case e.Lane(vector, number):
                return self.code(self.lane(vector, number))
            case e.Not(value):
                return CExpression(f"!{self.code(value).within(_UNARY)}", _UNARY)
            case e.Select(condition, when_true, when_false):
                test = self._mask(condition, expr.dtype.bits) if expr.dtype.lanes > 1 else self.code(condition)
                sides = [self.code(side).within(_OR) for side in (when_true, when_false)]
                return _narrowed(CExpression(f"{test.within(_OR)} ? {sides[0]} : {sides[1]}", _CHOICE), expr.dtype)
            case e.Cast(value) if conversion := conversion_for(expr):
                return self._apply(conversion, value)
            case e.Cast(value):
                return self._cast(value, expr.dtype)
            case e.Reinterpret(value):
                return self._reinterpret(value, expr.dtype)
            case e.Call(_, (value,)) if formula := polynomial_for(expr, self.vectorized):
                return self._apply(formula, value)
            case e.Call():
                return self._call(expr)
        if isinstance(expr, e.Compare | e.And | e.Or):
            return self._infix(expr)
        return self._float_operation(expr) if expr.dtype.is_float else self._integer_operation(expr)

    def _load(self, load: e.Load) -> CExpression:
        (index,), name = load.indices, self.names[load.buffer]
        if isinstance(index, e.Ramp) and not is_contiguous(index):  # every second element, from two loads that overlap
            lanes = load.dtype.lanes
            halves = (self.address(load.buffer, start) for start in (index.base, build.add(index.base, lanes - 1)))
            parts = (
                f"vload{lanes}(0, {address}).{which}" for address, which in zip(halves, ("even", "odd"), strict=True)
            )
            return CExpression(f"({value_type(load.dtype)})({', '.join(parts)})", _UNARY)
        if isinstance(index, e.Ramp) and (whole := self.aligned_vector(load.buffer, index)):
            return CExpression(whole, _UNARY)
        if isinstance(index, e.Ramp):
            return CExpression(f"vload{load.dtype.lanes}(0, {self.address(load.buffer, index.base)})")
        if load.dtype is FLOAT16:
            return CExpression(f"vload_half({self.subscript(index).text}, {name})")
        element = self._stepped_element(load.buffer, index) or f"{name}[{self.subscript(index).text}]"
        return CExpression(f"(bool){element}", _UNARY) if load.dtype.kind == "bool" else CExpression(element)

    def _stepped_element(self, buffer: e.Buffer, index: Expr) -> str | None:
        """In an unrolled tile, `(A + row + k)[i * 4]`: a pointer that moves with the loop, and a constant from there.

        Given one sum for each copy, LLVM adds them all up in a vector register and spills the tile to make room.
        """
        unrolled = {loop.var for loop in self.loops if loop.kind == "pragma_unroll"}
        stepping = [loop.var for loop in self.loops if loop.var not in unrolled][-1:]
        if not unrolled or not stepping or buffer in self.spaces or not is_index_arithmetic(index):
            return None
        moving, still = polynomial(index).split(lambda atom: stepping[0] in atom.vars)
        start, offset = still.split(lambda atom: not atom.vars <= unrolled)
        if moving == 0 or not all(self.facts.is_nonnegative(part) for part in (start, moving, offset)):
            return None  # C lets no pointer leave its array, even on the way
        *steps, last = (self.subscript(part.to_expr(index.dtype, index.origin)) for part in (start, moving, offset))
        pointer = " + ".join([self.names[buffer], *(step.within(_PRODUCT) for step in steps if step.text != "0")])
        return f"({pointer})[{last.text}]"

    def _infix(self, expr: Expr) -> CExpression:
        if isinstance(expr, e.ArgumentCount | e.ArgumentIs | e.ArgumentSize):
            message = "A kernel cannot look at the packed arguments: only the host's entry function has them."
            raise fault(expr.origin, "unsupported", message, "Read it on the host, and pass the value to the kernel.")
        assert isinstance(expr, e.Binary), f"cannot write a {type(expr).__name__} in a kernel"
        if isinstance(expr, e.And | e.Or):
            left = self.code(expr.left)
            outer, self.facts = self.facts, self.facts.assuming(expr.left, isinstance(expr, e.And))
            right, self.facts = self.code(expr.right), outer
            return _joined(type(expr), left, right)
        return _joined(type(expr), self.code(expr.left), self.code(expr.right))

    def _counting_from(self, base: Expr, dtype: DType) -> CExpression:
        """Added unsigned, where a sum may wrap."""
        unsigned = f"u{value_type(dtype).removeprefix('u')}"
        steps = ", ".join(map(str, range(dtype.lanes)))
        return CExpression(f"as_{value_type(dtype)}(({unsigned})({self(base)}) + ({unsigned})({steps}))")

    def _mask(self, condition: Expr, bits: int) -> CExpression:
        """A vector of bools, as integers of this width. OpenCL's comparisons give them as wide as their operands."""
        if isinstance(condition, e.And | e.Or):
            return _joined(type(condition), self._mask(condition.left, bits), self._mask(condition.right, bits))
        mask = self._call(condition) if isinstance(condition, e.Call) else self._infix(condition)
        if _operands(condition)[0].dtype.bits == bits:
            return mask
        return CExpression(f"convert_{value_type(_SIGNED[bits].with_lanes(condition.dtype.lanes))}({mask.text})")

    def _float_operation(self, expr: Expr) -> CExpression:
        match expr:
            case e.Negate(value):
                return CExpression(f"-{self.code(value).within(_ATOM)}", _UNARY)
            case e.Min(left, right) | e.Max(left, right):
                kind = "nan_min" if isinstance(expr, e.Min) else "nan_max"
                return CExpression(self.helpers.call(kind, value_type(expr.dtype), self(left), self(right)))
            case e.Mod(left, right):
                return CExpression(f"fmod({self(left)}, {self(right)})")
        return self._rounded(self._infix(expr), expr.dtype)

    def _integer_operation(self, expr: Expr) -> CExpression:
        dtype = expr.dtype
        match expr:
            case e.Add() | e.Sub() | e.Mul() | e.Negate():
                return self._wrapping_sum(expr)
            case e.Min(left, right) | e.Max(left, right):
                return CExpression(f"{type(expr).__name__.lower()}({self(left)}, {self(right)})")
            case e.ShiftLeft(left, right) | e.ShiftRight(left, right) if dtype.bits < 32:
                count = build.binary(e.BitAnd, right, dtype.bits - 1)  # C would shift the promoted int
                return _narrowed(_joined(type(expr), self.code(left), self.code(count)), dtype)
            case e.Binary(left, right) if dtype.kind == "int" and type(expr) in _SIGNED_DIVISIONS:
                divisors = self.facts.interval(right)
                may_overflow = divisors.low <= -1 <= divisors.high and self.facts.interval(left).low == dtype.lowest
                if may_overflow or isinstance(expr, e.FloorDiv | e.FloorMod):
                    return CExpression(
                        self.helpers.call(_SIGNED_DIVISIONS[type(expr)], value_type(dtype), self(left), self(right))
                    )
        return _narrowed(self._infix(expr), dtype)

    def _wrapping_sum(self, expr: Expr) -> CExpression:
        """C leaves signed overflow undefined, so what might overflow is computed unsigned, where it wraps."""
        dtype, c_type = expr.dtype, value_type(expr.dtype)
        if (dtype.kind == "uint" and dtype.bits >= 32) or (dtype.lanes == 1 and self._cannot_overflow(expr)):
            return _narrowed(self._sum(expr, self.code), dtype)
        if dtype.lanes > 1:
            return CExpression(
                f"as_{c_type}({self._sum(expr, lambda part: CExpression(f'as_u{c_type}({self(part)})')).text})"
            )
        unsigned = "ulong" if dtype.bits == 64 else "uint"
        total = self._sum(expr, lambda part: CExpression(f"({unsigned}){self.code(part).within(_UNARY)}", _UNARY))
        return CExpression(f"({c_type}){total.within(_UNARY)}", _UNARY)

    def _cannot_overflow(self, expr: Expr) -> bool:
        return not isinstance(expr, _SUMS) or (
            self.facts.never_wraps(expr) and all(map(self._cannot_overflow, _operands(expr)))
        )

    def _sum(self, expr: Expr, leaf: Callable[[Expr], CExpression]) -> CExpression:
        if isinstance(expr, e.Negate):
            return CExpression(f"-{self._sum(expr.value, leaf).within(_ATOM)}", _UNARY)
        if isinstance(expr, e.Add | e.Sub | e.Mul):
            return _joined(type(expr), self._sum(expr.left, leaf), self._sum(expr.right, leaf))
        return leaf(expr)

    def _cast(self, value: Expr, dtype: DType) -> CExpression:
        code, c_type = self.code(value), value_type(dtype)
        if dtype.kind == "bool":
            return CExpression(f"{code.within(_SUM)} != 0", _COMPARE)
        if dtype is FLOAT16:
            if value.dtype.name == "float64":  # going through a float would round twice
                return CExpression(self.helpers.call("narrow_to_half", "double", code.text))
            return self._rounded(code, dtype)
        if value.dtype.is_float and dtype.is_integer:
            return CExpression(f"convert_{c_type}_sat({code.text})")
        if dtype.lanes > 1:
            return CExpression(f"convert_{c_type}({code.text})")
        return code if value_type(value.dtype) == c_type else CExpression(f"({c_type}){code.within(_UNARY)}", _UNARY)

    def _apply(self, formula: Formula, value: Expr) -> CExpression:
        if formula.name not in self.helpers.definitions:
            self.helpers.definitions[formula.name] = _definition(formula, self.helpers)
        return CExpression(f"{formula.name}({self(value)})")

    def _reinterpret(self, value: Expr, dtype: DType) -> CExpression:
        if dtype is FLOAT16:
            return CExpression(self.helpers.call("half_from_bits", "ushort", self(value)))
        bits = self.helpers.call("half_to_bits", "float", self(value)) if value.dtype is FLOAT16 else self(value)
        return CExpression(f"as_{value_type(dtype)}({bits})")

    def _call(self, call: e.Call) -> CExpression:
        args = ", ".join(map(self, call.args))
        if call.name == "abs" and call.dtype.is_integer:  # OpenCL's gives an unsigned result
            return CExpression(f"({value_type(call.dtype)})abs({args})", _UNARY)
        code = CExpression(f"{_C_NAMES.get(call.name, call.name)}({args})")
        return code if call.name in _EXACT_ON_HALVES else self._rounded(code, call.dtype)

    def _rounded(self, code: CExpression, dtype: DType) -> CExpression:
        return CExpression(self.helpers.call("round_half", "float", code.text)) if dtype is FLOAT16 else code


def _definition(formula: Formula, helpers: Helpers) -> str:
    """The formula as a function of C."""
    names, parameter, result = c_names(), formula.parameter, formula.result
    code = ExprWriter(names, helpers, Facts())
    lines = [
        f"// {formula.summary}",
        f"{value_type(result.dtype)} {formula.name}({value_type(parameter.dtype)} {names.declare(parameter)}) {{",
        *(f"    const {value_type(var.dtype)} {names.declare(var)} = {code(step)};" for var, step in formula.steps),
        f"    return {code(result)};",
    ]
    return "\n".join([*lines, "}"])


def _operands(expr: Expr) -> list[Expr]:
    return [part for part in children(expr) if isinstance(part, Expr)]


def _joined(operator: type[Expr], left: CExpression, right: CExpression) -> CExpression:
    """Brackets go wherever C needs them, and wherever its precedence is famous for surprising people."""
    symbol, level = _INFIX[operator]
    needed = {_OR: (_COMPARE, _COMPARE), _BITS: (_UNARY, _UNARY), _COMPARE: (_SUM, _SUM)}.get(level, (level, level + 1))
    first = left.text if level == left.level == _OR else left.within(needed[0])
    return CExpression(f"{first} {symbol} {right.within(needed[1])}", level)


def _narrowed(code: CExpression, dtype: DType) -> CExpression:
    """C computes chars and shorts as ints."""
    is_promoted = dtype.is_integer and dtype.bits < 32 and dtype.lanes == 1
    return CExpression(f"({value_type(dtype)}){code.within(_UNARY)}", _UNARY) if is_promoted else code


def is_contiguous(index: Expr) -> bool:
    return isinstance(index, e.Ramp) and build.int_value(index.stride) == 1


def _contiguous_halves(expr: Expr) -> e.Load | None:
    """The load, if this widens neighbouring halves to floats. One built-in does both."""
    match expr:
        case e.Cast(e.Load(buffer, (index,)) as load) if buffer.dtype is FLOAT16 and expr.dtype.scalar is FLOAT32:
            return load if is_contiguous(index) else None
    return None


def _is_vector_operation(expr: Expr) -> bool:
    """Whether OpenCL's vector form of it means what the IR does. If not, it is written lane by lane."""
    match expr:
        case Var() | e.Broadcast():
            return True
        case e.Load(_, (index,)):
            is_every_second = isinstance(index, e.Ramp) and build.int_value(index.stride) == 2
            return is_contiguous(index) or (is_every_second and expr.dtype.lanes >= 4)
        case e.Ramp():
            return is_contiguous(expr) and expr.dtype.bits >= 32
        case e.Cast(value) | e.Reinterpret(value):
            return has_vector_type(value.dtype)
        case e.BitAnd() | e.ShiftLeft() | e.Min() | e.Max() if expr.dtype.is_integer:
            return expr.dtype.bits >= 32
        case e.Select(condition, when_true, when_false):  # both sides are evaluated
            return _is_mask(condition) and not may_fail((when_true, when_false)) and expr.dtype.bits >= 32
        case e.Add() | e.Sub() | e.Mul() | e.Negate():
            return expr.dtype.bits >= 32
        case e.Call("sin" | "cos" | "tan"):  # in PoCL 3.1, one huge lane makes the tiny ones beside it wrong
            return False
    return expr.dtype.is_float and isinstance(expr, e.Binary | e.Call)


def _is_mask(condition: Expr) -> bool:
    """Whether a vector of bools can be computed whole. The right of `and` and `or` may have to stay unread."""
    match condition:
        case e.And(left, right) | e.Or(left, right):
            return _is_mask(left) and _is_mask(right) and not may_fail(right)
        case e.Compare(operand) | e.Call(_, (operand,)):
            return has_vector_type(operand.dtype)
    return False
