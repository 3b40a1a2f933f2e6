"""Takes a function's nests in turn, and gives each the first of its usual plans that is not refused."""

from __future__ import annotations

from contextlib import suppress

from compiler.analysis.threads import has_threads
from compiler.ir.stmt import Block, For, Init
from compiler.ir.visit import contains, find, used_vars
from compiler.schedule.compose import compose_reduction
from compiler.schedule.default import bind_to_threads
from compiler.schedule.rules.host import share_among_threads
from compiler.schedule.rules.match import DEEDS, Mismatch, usual_plans
from compiler.schedule.rules.nests import ASSUMED_SIZE, Nest, plain_nests, read_nest, required_nest
from compiler.schedule.rules.steps import Setting
from compiler.schedule.sections import sections
from compiler.schedule.state import BlockName, Refusal, Remark, Schedule


def finish_schedule(sch: Schedule, setting: Setting) -> None:
    """Gives each nest that has no threads yet its usual plan. One that is refused leaves only a remark."""
    is_hand_bound = has_threads(sch.original.body)
    for _ in sections(sch):
        _finish_section(sch, setting, is_hand_bound)


def _finish_section(sch: Schedule, setting: Setting, is_hand_bound: bool) -> None:
    tried: set[str] = set()
    if not is_hand_bound:
        _compose_reductions(sch, setting)
    while not is_hand_bound and (waiting := [nest for nest in plain_nests(sch) if nest.block.name not in tried]):
        nest = min(waiting, key=lambda each: not each.is_reduction)  # a reduction takes its neighbours along
        tried.add(nest.block.name)
        _try_rules(sch, nest, setting)
    for loop in (stmt for stmt in sch.function.body if isinstance(stmt, For) and not has_threads(stmt)):
        why = "other loops of the function were bound by hand" if is_hand_bound else read_nest(sch, loop)
        if isinstance(why, str):
            name = next((f"`{block.name}`" for block in find(loop, Block)), f"the nest of `{loop.var.name}`")
            sch.decline(loop, f"{name} gets no rule for tiles or vectors", why)
    if setting.is_host:
        share_among_threads(sch)
    else:
        bind_to_threads(sch, setting.largest_group, hand_bound=is_hand_bound)


def _compose_reductions(sch: Schedule, setting: Setting) -> None:
    """A reduction of symbolic length comes as two blocks, and a rule needs it as one."""
    for block in find(sch.function.body, Block):
        if any(axis.kind == "reduce" for axis in block.axes) and not contains(block, Init):
            with suppress(Refusal), sch.attempt():
                compose_reduction(sch, BlockName(block.name))
                if (nest := required_nest(sch, BlockName(block.name))).points() < setting.least_work(nest):
                    raise Refusal("it gets no rule anyway", "")


def _try_rules(sch: Schedule, nest: Nest, setting: Setting) -> None:
    block = nest.block
    if nest.points() < (least := setting.least_work(nest)):
        assumed = f" if a symbolic size is {ASSUMED_SIZE}" * any(used_vars(axis.stop) for axis in block.axes)
        why = f"it has {nest.points():,} points{assumed}, and below {least:,} a launch costs more than the loops"
        sch.decline(block, f"`{block.name}` gets no rule for tiles or vectors", why)
        return
    mismatches = []
    for plan in usual_plans(sch, nest, setting):
        if isinstance(plan, Mismatch):
            mismatches.append(plan)
            continue
        try:
            with sch.attempt():
                sch.remarks.append(Remark(plan.apply(), block.origin))
            if plan.rule != "totals":  # that is a last resort. After another, only a transpose had something to add
                mismatches = [each for each in mismatches if each.rule == "transpose"]
            break
        except Refusal as refusal:
            sch.decline(block, f"`{block.name}` is not {DEEDS[plan.rule]}", refusal.reason)
    for rule, reason in mismatches:
        sch.decline(block, f"`{block.name}` is not {DEEDS[rule]}", reason)
