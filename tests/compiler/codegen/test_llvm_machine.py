from pathlib import Path

from compiler.targets.llvm_machine import optimize, target_machine

DAMAGED = Path(__file__).parents[2] / "cases" / "llvm" / "damaged_by_the_vectoriser.ll"


def test_code_that_llvms_vectoriser_damages_is_optimised_without_it():
    machine = target_machine("x86_64-unknown-linux-gnu", "znver5", "")
    module = optimize(DAMAGED.read_text(), machine)
    module.verify()
    assert "vpsubd" in machine.emit_assembly(module)
