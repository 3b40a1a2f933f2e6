"""TVM's unroll pragmas, which ask for every loop inside that is short enough to be unrolled."""

from __future__ import annotations

from typing import NamedTuple

from compiler.ir import build
from compiler.ir.stmt import For, Stmt, Store, Suite
from compiler.ir.visit import map_suites, suites

MAX_STEP, EXPLICIT = "pragma_auto_unroll_max_step", "pragma_unroll_explicit"
_UNROLLED = ("unroll", "pragma_unroll")


class UnrollPragmas(NamedTuple):
    max_step: int = 0  # the most stores that a loop may come to once it is written out
    explicit: bool = True  # whether UnrollLoop writes it out, or the driver

    def updated(self, key: str, value: int) -> UnrollPragmas:
        return self._replace(max_step=value) if key == MAX_STEP else self._replace(explicit=bool(value))

    def mark(self, suite: Suite) -> Suite:
        """From the inside out: a loop that stays a loop keeps those around it as they are too."""

        def visit(stmt: Stmt) -> Stmt:
            stmt = map_suites(stmt, self.mark)
            if isinstance(stmt, For) and stmt.kind == "serial":
                marked = stmt.replace(kind="unroll" if self.explicit else "pragma_unroll")
                if (steps := _steps(marked)) is not None and steps <= self.max_step:
                    return marked
            return stmt

        return tuple(map(visit, suite)) if self.max_step else suite


def _steps(stmt: Stmt) -> int | None:
    """None if a loop would remain."""
    inner = [_steps(each) for suite in suites(stmt) for each in suite]
    trips = build.int_value(build.extent(stmt)) if isinstance(stmt, For) else 1
    if None in inner or trips is None or (isinstance(stmt, For) and stmt.kind not in (*_UNROLLED, "vectorized")):
        return None
    copies = 1 if isinstance(stmt, For) and stmt.kind == "vectorized" else trips
    return copies * sum(filter(None, inner)) + isinstance(stmt, Store)
