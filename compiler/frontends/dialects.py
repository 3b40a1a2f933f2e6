"""Which of TVM's releases a text can have been written for, told by its spellings.

A few operators have changed their meaning. The reader asks `dialect.is_before(change, origin)` where that matters. If
the text leaves the answer open, the newest release decides, and a note and the verdict say so.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from compiler.common.diagnostic import Diagnostic
from compiler.ir.origin import Origin, diagnostic_at

# A release is known by its minor number: 24 is TVM 0.24.
OLDEST, NEWEST = 0, 99

# Each spelling, with the first and the last release that has it.
TVMSCRIPT_SPELLINGS = {
    r"\bT\.block\(|\btir as T\b|[\"']tir\.(noalias|is_\w+)[\"']|\btvm\.tir\b": (OLDEST, 23),
    r"\bT\.sblock\w*\(|\btirx\b|\bs_tir\b|\bR\.nn\.(batch_flatten|conv3d_transpose)\(": (24, NEWEST),
    r"\bout_sinfo\s*=": (OLDEST, 25),
    r"\bout_ty\s*=|\bir\.GenericConst\b": (26, NEWEST),
    r"\btvm\.relay\b|\bfrom tvm import .{,80}\brelay\b|\bR\.nn\.pad\(\w+, R\.const\(": (OLDEST, 19),
    # TVM prints a type and every attribute, so a call that it printed shows which attributes there were.
    r": R\.Tuple\(.{,300} = R\.nn\.batch_norm\(.{,300}, center=\w+, scale=\w+, momentum=[\d.e+-]+\)": (OLDEST, 19),
    r"\btvm\.compile\(|\bR\.nn\.batch_norm\(.{,300}\btraining\s*=|\bR\.nn\.(selu|softplus)\(": (20, NEWEST),
    r"\bR\.(stack|trunc|nn\.prelu|nn\.relu6)\(": (21, NEWEST),
    r"\btvm\.nd\.": (OLDEST, 21),
    r"\btvm\.runtime\.tensor\(|\bR\.take\(.{,300}\bmode\s*=": (22, NEWEST),
    r"\bR\.image\.grid_sample\(": (23, NEWEST),
}
RELAY_SPELLINGS = {
    r"\bv0\.0\.[1-4]\b": (OLDEST, 7),
    r"\btranspose_[ab]=|\bimage\.resize[12]d\(|\bnn\.matmul\(|\ballowzero=": (8, NEWEST),
    r"\bspan=|virtual_device=|\bSEScope\(|\bis_fixed=": (8, NEWEST),
}
_PRINTED_BY_US = re.compile(r"^[ \t]*# (lowerlab: stage=|Imported from \w+\. Edit it freely)", re.MULTILINE)


class Change(NamedTuple):
    release: int  # the first with the new meaning
    new: str  # what is done since then, as a clause
    fix: str  # how to write either meaning


class Dialect:
    def __init__(self, text: str, spellings: Mapping[str, tuple[int, int]], notes: list[Diagnostic]) -> None:
        self._text, self._spellings, self.notes = text, spellings, notes

    @cached_property
    def is_ours(self) -> bool:
        """What lowerlab printed follows no release. It has the defaults that `compiler/ops/` declares."""
        return bool(_PRINTED_BY_US.search(self._text))

    @cached_property
    def is_for_inference(self) -> bool:
        """Whether a script runs the pass that takes every batch normalization out of training, whatever it says."""
        return bool(re.search(r"^[^#\n]*\bDecomposeOpsForInference\(", self._text, re.MULTILINE))

    @cached_property
    def evidence(self) -> set[tuple[int, int]]:
        """Ranges of releases. A paste may mix dialects, so they need not overlap."""
        return {releases for spelling, releases in self._spellings.items() if re.search(spelling, self._text)}

    def is_since(self, release: int) -> bool | None:
        """Whether the text is for this release or a later one. None if it does not tell, or tells both ways."""
        is_new = any(first >= release for first, _ in self.evidence)
        is_old = any(last < release for _, last in self.evidence)
        return None if is_new == is_old else is_new

    def is_before(self, change: Change, origin: Origin) -> bool:
        if (is_new := self.is_since(change.release)) is None:
            message = f"This text does not show which TVM it is for. As since TVM 0.{change.release}, {change.new}."
            caveat = "an operator was assumed to mean what it does in the newest TVM"
            note = diagnostic_at(origin, "release-assumed", message, change.fix, severity="note", caveat=caveat)
            if note not in self.notes:  # a macro or a function may be read several times
                self.notes.append(note)
        return is_new is False
