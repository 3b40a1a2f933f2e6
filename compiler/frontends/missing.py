"""One diagnostic for all the operators that a model has and lowerlab lacks, so that nobody finds them one by one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from compiler.common.counts import counted
from compiler.common.diagnostic import DiagnosticError
from compiler.ir.origin import Origin, fault

_NODES_NAMED = 3


def missing_operators(framework: str, nodes: Mapping[str, Sequence[str]], fix: str) -> DiagnosticError:
    """`nodes` has the names of the nodes that use each operator. The most used comes first."""
    entries = []
    for operator, names in sorted(nodes.items(), key=lambda entry: -len(entry[1])):
        shown = ", ".join(f"`{name}`" for name in names[:_NODES_NAMED]) + ", ..." * (len(names) > _NODES_NAMED)
        entries.append(f"`{operator}` ({counted(len(names), 'node')}: {shown})")
    subject = counted(len(nodes), f"{framework} operator")
    message = f"lowerlab does not support {subject} of this model: {'; '.join(entries)}."
    return fault(Origin(nodes=tuple(names[0] for names in nodes.values())), "unsupported", message, fix)
