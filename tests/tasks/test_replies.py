"""A running child may say anything. It gets to decide its own run's result, and nothing else."""

import io
import json

import numpy as np
import pytest

from compiler.results.report import Check, Report, Sources
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.steps import Observer, execute_in

COMPILED = Report(sources=Sources(opencl="// compiled"))


class Steps(Observer):
    def __init__(self):
        self.phrases = []

    def step(self, phrase):
        self.phrases.append(phrase)


@pytest.fixture(scope="module")
def launcher():
    with Launcher("tests.tasks.forging_role", Settings()) as launcher:
        yield launcher


def outcome_of(launcher, observer, **reply):
    with launcher.start_child() as child:
        bundle = json.dumps({name: part.hex() for name, part in reply.items()}).encode()
        return execute_in(child, bundle, COMPILED, observer)


def test_it_cannot_replace_what_was_compiled_or_flood_the_jobs_events(launcher):
    forged = Report(sources=Sources(opencl="// forged"), cached=True, check=Check(verdict="differs"))
    steps, others = Steps(), dict.fromkeys(("trace", "bundle", "project", "tasks"), b"forged")
    outcome = outcome_of(launcher, steps, report=forged.model_dump_json().encode(), **others)
    assert outcome.report == COMPILED.replace(check=forged.check)
    assert [getattr(outcome, name) for name in others] == [None] * 4
    assert steps.phrases == ["Building the code", "Running the program", "Timing the program"]


def test_a_damaged_report_or_outputs_that_swell_are_dropped(launcher):
    swelling, report = io.BytesIO(), b"{}"
    np.savez_compressed(swelling, B=np.zeros(100_000))
    for reply in ({"report": b"\xff"}, *({"report": report, "outputs": data} for data in (b"x", swelling.getvalue()))):
        outcome = outcome_of(launcher, Observer(), **reply)
        assert (outcome.report.status, outcome.report.sources, outcome.outputs) == ("failed", COMPILED.sources, None)
