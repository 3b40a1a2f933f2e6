"""Runs one submission under several sets of options, on this machine or on a server."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from lowerlab.commands import jobs
from lowerlab.launchers import Launchers, start_launchers
from lowerlab.local import do_job
from tasks.steps import Observer, Outcome


@dataclass(frozen=True)
class Variations:
    submission: Submission
    place: Launchers | str  # this machine's, or a server's URL
    observer: Observer

    def run(self, options: Options, *, with_outputs: bool) -> Outcome:
        own = replace(self.submission, options=options)
        if isinstance(self.place, str):
            return jobs.run_remotely(self.place, own, self.observer, with_outputs)
        return do_job(self.place, Run(own), self.observer)


@contextlib.contextmanager
def variations_of(submission: Submission, server: str | None, quiet: bool) -> Iterator[Variations]:
    with contextlib.ExitStack() as stack:
        if server:
            stack.enter_context(jobs.asking(server))
        place = server or stack.enter_context(start_launchers())
        yield Variations(submission, place, stack.enter_context(jobs.progress(quiet, submission)))
