"""Small functions for what C does not do as the IR does. A program gets only those that it uses."""

from __future__ import annotations

from string import Template
from textwrap import dedent

from compiler.codegen.vector_math import POLYNOMIAL_KINDS
from compiler.ir.stmt import Combiner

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
            return a != a ? a : a < b ? a : b;
        }""",
    "nan_max": """
        // Unlike fmax, this lets a NaN through.
        $type $name($type a, $type b) {
            return a != a ? a : a > b ? a : b;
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
    "atomic_float": """
        // OpenCL 1.2 updates only integers atomically. So try to swap the bits in, until nobody has come in between.
        float $name(volatile __$space float* element, float b) {
            volatile __$space uint* bits = (volatile __$space uint*)element;
            uint expected, found = atomic_or(bits, 0u);
            do {
                expected = found;
                const float a = as_float(expected);
                found = atomic_cmpxchg(bits, expected, as_uint($combined));
            } while (found != expected);
            return as_float(found);
        }""",
    "sub_group_nan": """
        // Unlike sub_group_reduce_$operation, this lets a NaN through.
        $type $name($type value) {
            const $type extreme = sub_group_reduce_$operation(value);
            return sub_group_any(isnan(value)) ? NAN : extreme;
        }""",
}
# Clang's headers define cl_intel_subgroups for every driver that is built on SPIR, such as Oclgrind. Intel's own
# drivers are known by a second extension.
_SUB_GROUPS = """
    #if defined(cl_khr_subgroups)
    #pragma OPENCL EXTENSION cl_khr_subgroups : enable
    #elif !defined(cl_intel_subgroups) || !defined(cl_intel_required_subgroup_size)
    // This driver has no sub-groups, so each work-item is one by itself.
    #define get_num_sub_groups() (get_local_size(0) * get_local_size(1) * get_local_size(2))
    #define get_sub_group_id() \\
        (get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2)))
    #define get_sub_group_local_id() 0
    #define sub_group_any(value) (value)
    #define sub_group_reduce_add(value) (value)
    #define sub_group_reduce_min(value) (value)
    #define sub_group_reduce_max(value) (value)
    #endif"""
HELPER_KINDS = (*_HELPERS, *POLYNOMIAL_KINDS, "widen", "narrow_to")  # the last two are those of `emulation.py`


class Helpers:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def call(self, kind: str, c_type: str, *args: str) -> str:
        return self._call(kind, f"{kind}_{c_type}", args, type=c_type)

    def atomic(self, operation: Combiner, c_type: str, space: str, *args: str) -> str:
        """`space` is "global" or "local". OpenCL 1.2 has no pointer that serves for both."""
        if c_type != "float":
            return f"atomic_{operation}({', '.join(args)})"
        combined = "a + b" if operation == "add" else self.call(f"nan_{operation}", c_type, "a", "b")
        return self._call("atomic_float", f"atomic_float_{operation}_{space}", args, space=space, combined=combined)

    def sub_group_query(self, name: str) -> str:
        self._declare_sub_groups()
        return f"get_{name}()"

    def sub_group_reduce(self, operation: Combiner, c_type: str, value: str) -> str:
        self._declare_sub_groups()
        if operation == "add" or c_type not in ("float", "double"):
            return f"sub_group_reduce_{operation}({value})"
        name = f"sub_group_nan_{operation}_{c_type}"
        return self._call("sub_group_nan", name, (value,), type=c_type, operation=operation)

    def _declare_sub_groups(self) -> None:
        self.definitions.setdefault("sub-groups", dedent(_SUB_GROUPS).strip())

    def _call(self, kind: str, name: str, args: tuple[str, ...], **fields: str) -> str:
        self.definitions.setdefault(name, dedent(Template(_HELPERS[kind]).substitute(fields, name=name)).strip())
        return f"{name}({', '.join(args)})"
