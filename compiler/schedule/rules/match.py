"""Finds the rule that suits each nest. One whose primitives are refused leaves no trace, and the next is tried."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from compiler.schedule.rules.elementwise import apply_transpose, apply_vectors, match_transpose
from compiler.schedule.rules.nests import Nest, plain_nests
from compiler.schedule.rules.register_tiles import apply_register_tile
from compiler.schedule.rules.rows import apply_rows_on_cpu, apply_rows_on_gpu, match_rows
from compiler.schedule.rules.shared_tiles import apply_shared_tile, choose_shared_tile
from compiler.schedule.rules.steps import LEAST_WORK, Setting
from compiler.schedule.rules.tile_choice import best_tile
from compiler.schedule.state import Refusal, Schedule

Attempt = Callable[[], str]  # applies a rule, and says what it did


def apply_rules(sch: Schedule, setting: Setting, remark: Callable[[str], None]) -> None:
    """Reductions go first, since they take the nests around them along."""
    tried: set[str] = set()
    while waiting := [nest for nest in plain_nests(sch) if nest.block.name not in tried]:
        nest = min(waiting, key=lambda each: not each.is_reduction)
        tried.add(nest.block.name)
        for attempt in _attempts(sch, nest, setting) if nest.points() >= LEAST_WORK else ():
            with suppress(Refusal), sch.attempt():
                remark(attempt())
                break


def _attempts(sch: Schedule, nest: Nest, setting: Setting) -> Iterator[Attempt]:
    on_gpu = setting.profile.kind == "gpu"
    if not nest.is_reduction:
        if transposed := match_transpose(nest):
            yield partial(apply_transpose, sch, nest, *transposed, setting)
        if not on_gpu:
            yield partial(apply_vectors, sch, nest, setting)
        return
    rows = match_rows(sch, nest)
    is_packable = not on_gpu and any(load.buffer.name in setting.constants for load in nest.operands)
    if rows and not (is_packable and len(rows.nests) <= 2 and len(nest.operands) > 1):
        yield partial(apply_rows_on_gpu if on_gpu else apply_rows_on_cpu, sch, rows, setting)
    for with_epilogue in (True, False):
        if on_gpu and (shared := choose_shared_tile(nest, setting)):
            yield partial(apply_shared_tile, sch, nest, shared, with_epilogue=with_epilogue)
        elif not on_gpu and nest.reducing and (tile := best_tile(nest, setting)):
            yield partial(apply_register_tile, sch, nest, tile, with_epilogue=with_epilogue)
