"""Small functions for what C does not do as the IR does. A program gets only those that it uses."""

from __future__ import annotations

from string import Template
from textwrap import dedent

_HELPERS = {
    "trunc_div": """
        // C leaves the lowest integer divided by -1 undefined. Here it wraps.
        $type $name($type a, $type b) {
            return b == -1 ? ($type)(0 - (u$type)a) : a / b;
        }""",
    "trunc_mod": """
        // C leaves the lowest integer modulo -1 undefined. Here it is 0.
        $type $name($type a, $type b) {
            return b == -1 ? 0 : a % b;
        }""",
    "floor_div": """
        // a // b rounds down, whereas C rounds toward zero.
        $type $name($type a, $type b) {
            if (b == -1) return ($type)(0 - (u$type)a);
            return a / b - (a % b != 0 && (a < 0) != (b < 0));
        }""",
    "floor_mod": """
        // a % b has the sign of b, whereas in C it has the sign of a.
        $type $name($type a, $type b) {
            const $type rest = b == -1 ? 0 : a % b;
            return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
        }""",
    "nan_min": """
        // Unlike fmin, this lets a NaN through.
        $type $name($type a, $type b) {
            return a < b || a != a ? a : b;
        }""",
    "nan_max": """
        // Unlike fmax, this lets a NaN through.
        $type $name($type a, $type b) {
            return a > b || a != a ? a : b;
        }""",
    "round_half": """
        // The nearest float16. Beside 8192 times its power of two, a float keeps just the bits that a half has.
        float $name($type value) {
            const float size = fabs(value);
            const float large = 8192.0f * fmax(as_float(as_int(size) & 0x7f800000), 0x1p-14f);
            return copysign(size >= 65520.0f ? INFINITY : (size + large) - large, value);
        }""",
    "narrow_to_half": """
        // The nearest float16. Storing and loading halves needs no extension; computing with them would.
        float $name($type value) {
            ushort bits;
            vstore_half_rte(value, 0, (half*)&bits);
            return vload_half(0, (const half*)&bits);
        }""",
    "half_to_bits": """
        ushort $name($type value) {
            ushort bits;
            vstore_half_rte(value, 0, (half*)&bits);
            return bits;
        }""",
    "half_from_bits": """
        float $name($type bits) {
            return vload_half(0, (const half*)&bits);
        }""",
}
HELPER_KINDS = tuple(_HELPERS)


class Helpers:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def call(self, kind: str, c_type: str, *args: str) -> str:
        name = f"{kind}_{c_type}"
        self.definitions.setdefault(name, dedent(Template(_HELPERS[kind]).substitute(name=name, type=c_type)).strip())
        return f"{name}({', '.join(args)})"
