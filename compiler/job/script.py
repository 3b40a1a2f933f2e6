"""The target and the host that a pasted script names."""

from __future__ import annotations

from collections.abc import Mapping

from compiler.common.diagnostic import Diagnostic
from compiler.common.record import Record
from compiler.job.options import Options


class ScriptOption(Record):
    value: str  # as `Options` would hold it
    is_used: bool  # False if the job's own option won
    place: dict[str, int] = {}  # the line and columns of its literal, named as in a diagnostic


def options_in_force(options: Options, script: Mapping[str, ScriptOption]) -> Options:
    return options.replace(**{name: each.value for name, each in script.items() if each.is_used})


def as_assignments(script: Mapping[str, ScriptOption]) -> str:
    """The lines that give another text the same options."""
    names = {"target": "target", "host": "target_host"}
    return "".join(f"{names[name]} = {each.value!r}\n" for name, each in script.items() if each.is_used)


def chosen_over_script(given: Mapping[str, object]) -> dict[str, bool]:
    """Where a default can be told from a choice, as on the command line, even choosing the default beats a script."""
    chosen = (name for name in ("target", "host") if str(given.get(name)).lower() == Options.model_fields[name].default)
    return {f"ignore_script_{name}": True for name in chosen}


def traced_to_script(diagnostic: Diagnostic, script: Mapping[str, ScriptOption]) -> Diagnostic:
    """A fault in an option points at the line that set it, and that line cannot undo the diagnostic's fix."""
    fixed = diagnostic.fix_options
    if not fixed and diagnostic.code in ("unknown-target", "host-target-is-device") and diagnostic.line is None:
        fixed = {name: "llvm" for name, each in script.items() if each.is_used and each.value.startswith("llvm ")}
    undone = [name for name, each in script.items() if fixed.get(name, each.value) != each.value]
    diagnostic = diagnostic.replace(fix_options=fixed | {f"ignore_script_{name}": True for name in undone})
    blamed = [script[name] for name in undone if script[name].is_used]
    if blamed and diagnostic.line is None:
        return diagnostic.replace(**blamed[0].place, fix=f"{diagnostic.fix} Or correct the value in the script.")
    return diagnostic
