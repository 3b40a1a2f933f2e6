"""The driver of a search, with real children and kernels that the compiler would never write."""

from contextlib import closing
from dataclasses import replace

import pytest

from compiler.results.bundle import Bundle
from lowerlab.search import MemorySearchStorage
from tasks import roles
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Died
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.steps import Observer
from tasks.tuning.children import Children
from tasks.tuning.driver import Search
from tests.support.jobs import PRODUCT, SPIN, WILD_STORE, submission, with_statement
from tests.support.programs import machine


def children(launcher):
    return closing(Children(launcher.start_child(), launcher.start_child, lambda: False))


def spoiled(bundle):
    return replace(bundle, program=bundle.program.replace(opencl=bundle.program.opencl.replace("0.0f", "1.0f")))


def test_trials_that_crash_hang_or_are_wrong_are_classified_and_the_search_goes_on():
    if machine().device.kind != "cpu":
        pytest.skip("a spinning kernel can hang a GPU")
    job, storage = submission(PRODUCT, trials=5, profile="generic-gpu"), MemorySearchStorage()
    settings = Settings()
    search = Search(storage, job.options, machine(), Observer())
    with Launcher(roles.COMPILING, settings) as compiling, Launcher(roles.RUNNING, settings) as running:

        def measure(batch, *spoilers, **limits):
            attempts = list(batch.attempts)
            for number, spoil in enumerate(spoilers):
                bundle = spoil(Bundle.from_bytes(storage.get(attempts[number].bundle)))
                attempts[number] = attempts[number].replace(bundle=storage.put(bundle.to_bytes()))

            def start():
                return running.start_child(settings=Settings(**limits))

            with closing(Children(start(), start, lambda: False)) as runners:
                return search.measure(runners, batch.replace(attempts=attempts))

        with children(compiling) as compilers:
            measure(*search.plan(compilers, lambda: job))
            first, second = search.plan(compilers, lambda: job, devices=2)
        measure(second, lambda bundle: with_statement(bundle, SPIN), trial_seconds=3)
        measure(first, lambda bundle: with_statement(bundle, WILD_STORE), spoiled)
        measure(first)  # as after a worker's death: what is finished is not measured again
    trials = search.summary().trials
    assert [trial.outcome for trial in trials] == ["timeout", "crashed", "wrong", "ok", "ok"]
    assert [trial.ms is None for trial in trials] == [True, True, True, False, False]
    assert "3 s (LOWERLAB_TRIAL_SECONDS)" in trials[0].detail and "Segmentation fault" in trials[1].detail


def test_only_what_goes_wrong_in_a_child_of_its_own_counts():
    with Launcher(roles.COMPILING, Settings()) as launcher:
        started = []

        def start():
            started.append(launcher.start_child())
            return started[-1]

        with closing(Children(start(), start, lambda: False)) as shared:
            shared.ask(Message("host"), 60)
            shared.ask(Message("host"), 60)
            assert len(started) == 1
            shared.ask(Message("host"), 60, is_sound=lambda reply: len(started) > 1)
            assert len(started) == 2
            with pytest.raises(Died):
                shared.ask(Message("no such request"), 60)
            assert len(started) == 3
            assert shared.ask(Message("host"), 60)
