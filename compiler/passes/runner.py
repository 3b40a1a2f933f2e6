"""Runs the passes: which ones, what each may assume, and what to say when one is missing or at fault."""

from __future__ import annotations

import difflib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from compiler.common.diagnostic import DiagnosticError
from compiler.ir.module import Module
from compiler.ir.origin import NOWHERE, diagnostic_at, fault
from compiler.passes.base import Context, Invariant, Pass
from compiler.passes.pipeline import PASSES, PHASES


class PassBug(Exception):
    """A pass did not do what it promises."""


@dataclass(frozen=True)
class PassRun:
    """One pass's turn. If the pass stopped with an error, `module` is what it was given."""

    compiler_pass: Pass
    phase: str
    module: Module
    context: Context
    ms: float
    disabled: bool


class Runner:
    def __init__(self, context: Context, observe: Callable[[PassRun], None], announce: Callable[[str], None]) -> None:
        self._context, self._observe, self._announce = context, observe, announce
        self._off = context.options.disable_pass
        self._owed: dict[Invariant, Pass] = {}  # what the passes that did not run would have ensured

    def run(self, module: Module) -> Module:
        names = list(PASSES)
        for name in (*self._off, *filter(None, [module.stage])):
            if name not in (*names, *(["Parse"] if name not in self._off else [])):
                close = difflib.get_close_matches(name, names, n=1)
                fix = f"Did you mean `{close[0]}`?" if close else f"The passes are {', '.join(names)}."
                raise fault(NOWHERE, "undefined-name", f"There is no pass called `{name}`.", fix)
        done = names[: names.index(module.stage) + 1] if module.stage in names else []
        for phase, passes in PHASES.items():
            for each in passes:
                module = self._turn(each, phase, module, is_done=each.name in done)
        self._require(list(self._owed), module, "Code generation")
        return module

    def turn_out_of_order(self, each: Pass, phase: str, module: Module, context: Context) -> Module:
        """For a pass that is no part of the pipeline's run. The caller has seen to what it requires."""
        return Runner(context, self._observe, self._announce)._turn(each, phase, module, is_done=False)

    def _turn(self, each: Pass, phase: str, module: Module, *, is_done: bool) -> Module:
        context = replace(self._context, remarks={}, steps=[], fired={})
        is_off, start = each.name in self._off, time.perf_counter()
        self._announce(each.name)
        if (is_done or is_off) and not each.verifies:
            self._owed |= dict.fromkeys(each.ensures, each)
        else:
            self._require(each.requires, module, each.name)
        try:
            if each.verifies:
                with self._explaining(each) if is_off else nullcontext():
                    each.run(module, context)
            elif not is_done and not is_off:
                module = self._apply(each, module, context)
        finally:
            if not is_done:
                self._observe(PassRun(each, phase, module, context, (time.perf_counter() - start) * 1000, is_off))
        return module

    def _apply(self, each: Pass, module: Module, context: Context) -> Module:
        result = each.run(module, context)
        for invariant in each.ensures if result is not module else ():
            if offender := invariant.offender(result):
                raise PassBug(f"it did not ensure that {invariant.name} (lines {offender.origin.lines})")
        return result

    def _require(self, invariants: Sequence[Invariant], module: Module, asker: str) -> None:
        for invariant in invariants:
            provider = self._owed.pop(invariant, None)
            if provider is None or (offender := invariant.offender(module)) is None:
                continue
            name, would = provider.name, f"It would have {invariant.remedy.rstrip('.')}."
            if name in self._off:
                message = f"{invariant.problem} {asker} cannot go on, because {name} is turned off. {would}"
                fields = {"pass_name": name, "fix_options": {"disable_pass": self._without(name)}}
                raise fault(offender.origin, invariant.code, message, f"Turn {name} back on.", (), **fields)
            message = (
                f"{invariant.problem} This text is marked as already past {name}, so that pass did not run. {would}"
            )
            fix = f"Remove the `# lowerlab: stage=...` line, or name a stage before {name} in it."
            if not invariant.only_if_turned_off:
                raise fault(offender.origin, invariant.code, message, fix, pass_name=name)
            warning = diagnostic_at(offender.origin, invariant.code, message, fix, severity="warning", pass_name=name)
            self._context.note(warning)

    @contextmanager
    def _explaining(self, verifier: Pass) -> Iterator[None]:
        try:
            yield
        except DiagnosticError as error:
            found = error.diagnostic
            why = f"{verifier.name} is turned off, but this is what it is for: no driver could run the program safely."
            raise DiagnosticError(found.replace(message=f"{found.message} {why}")) from None

    def _without(self, name: str) -> list[str]:
        return [each for each in self._off if each != name]
