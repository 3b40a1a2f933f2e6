"""Tries edits, one at a time, and keeps each that leaves a smaller program with the same fault."""

from __future__ import annotations

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Generic, TypeVar

from compiler.common.counts import counted
from compiler.compile import Compilation
from compiler.job.submission import Submission
from compiler.results.report import Shrunk
from compiler.shrink.faults import Attempt, described, signature

Form = TypeVar("Form")  # what edits work on
Family = Callable[[Form], Iterator[Callable[[], Form | None]]]  # an edit is made only when it is tried


class Descent(ABC, Generic[Form]):
    unit: str  # what the first number of a size counts
    fixed_words: Set[str] = frozenset()

    def __init__(self, form: Form, attempt: Attempt) -> None:
        self.form, self.attempt = form, attempt
        self.best: Compilation = attempt(self.submission(form))

    @abstractmethod
    def submission(self, form: Form) -> Submission:
        """Its program is a text."""

    @abstractmethod
    def size(self, form: Form) -> tuple[int, int, int]:
        """Of the steps, the expressions and the sizes. Every edit that is kept lowers it, so the search ends."""

    @abstractmethod
    def families(self) -> Sequence[Family[Form]]:
        """Those that can remove most come first."""

    def run(self, deadline: float, on_progress: Callable[[int], None]) -> Shrunk:
        before, tried = self.size(self.form), set[bytes]()
        is_smallest = False
        while not is_smallest and time.monotonic() < deadline:
            is_smallest = True
            for family in self.families():
                position = 0  # it stays after a success, when the next edit has taken that one's place
                while edit := next(itertools.islice(family(self.form), position, None), None):
                    if time.monotonic() >= deadline:
                        is_smallest = False
                        break
                    if self._keeps(edit(), tried):
                        is_smallest = False
                        on_progress(self.size(self.form)[0])
                    else:
                        position += 1
        return self._result(before, is_smallest)

    def _keeps(self, edited: Form | None, tried: set[bytes]) -> bool:
        if edited is None or self.size(edited) >= self.size(self.form):
            return False
        if (submission := self.submission(edited)).program in tried:
            return False
        tried.add(bytes(submission.program))
        found = self.attempt(submission)
        if signature(found.report, self.fixed_words) != signature(self.best.report, self.fixed_words):
            return False
        self.form, self.best = edited, found
        return True

    def _result(self, before: tuple[int, int, int], is_smallest: bool) -> Shrunk:
        kept, smallest = described(self.best.report), self.submission(self.form)
        after, steps = self.size(self.form), counted(before[0], self.unit)
        if after == before:
            summary = "No edit makes it smaller" if is_smallest else "Time ran out before any edit made it smaller"
            summary += f" and keeps {kept}."
        else:
            what = "shorter expressions" if after[1] < before[1] else "smaller sizes"
            summary = f"From {steps} to {after[0]}" if after[0] < before[0] else f"Still {steps}, with {what}"
            end = "No further edit makes it smaller." if is_smallest else "Time ran out: shrink the result to go on."
            summary += f", keeping {kept}. {end}"
        if needs_data := bool(smallest.inputs or smallest.constants):
            summary += " It needs the same inputs and weights."
        text = bytes(smallest.program).decode()
        return Shrunk(text=text, needs_data=needs_data, is_smaller=after < before, summary=summary)
