"""LLVM's optimiser and back ends. The assembly on the screen and the code that runs both come through here."""

from __future__ import annotations

from functools import cache
from typing import Any

import llvmlite.binding as llvm

SPEED_LEVEL = 2


@cache
def target_machine(triple: str, cpu: str, features: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(cpu, features, opt=SPEED_LEVEL, reloc="pic", codemodel="default")
    machine.set_asm_verbosity(True)
    return machine


def optimize(text: str, machine: Any) -> Any:
    """Parses, checks and optimises a module.

    LLVM 22's vectoriser of straight-line code can put a use before its definition, which aborts the back end.
    """
    module = _optimized(text, machine, slp=True)
    try:
        module.verify()
    except RuntimeError:
        return _optimized(text, machine, slp=False)
    return module


def _optimized(text: str, machine: Any, *, slp: bool) -> Any:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=SPEED_LEVEL)
    tuning.slp_vectorization = slp
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module
