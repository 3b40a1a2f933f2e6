"""A search, in two kinds of step. `plan` is for where programs are compiled, and `measure` for where they run.

A plan gives batches, and when all are measured the next plan follows, until either step gives the job's outcome. They
never overlap, since a device that is also the compiler's processor would give poor timings.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from compiler.common.diagnostic import Diagnostic
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Tune, request_for
from compiler.job.submission import Submission
from compiler.job.tuning import Choice, Task, TuningRecord, device_key, read_records
from compiler.results.report import Report
from compiler.results.search import Measurement, TaskSummary, Tuning
from compiler.tuning.search import BATCH, History, verdict_of_rematch, verdict_without_rematch
from compiler.tuning.summary import summarize
from tasks import faults
from tasks.steps import Observer, Outcome, compile_in, execute_in
from tasks.tuning import trials
from tasks.tuning.children import Children
from tasks.tuning.state import Attempt, Batch, Kernel, SearchStorage, State, TunedProgram

_REMATCHES_IN_A_BATCH = 2  # each takes seconds, and others may be waiting for the device


class Search:
    """Make a new one whenever somebody else may have written to the storage."""

    def __init__(self, storage: SearchStorage, options: Options, machine: Machine, observer: Observer) -> None:
        self._storage, self._options, self._machine, self._observer = storage, options, machine, observer
        self._device = device_key(machine, options)
        earlier, self._warnings = read_records(options.records)
        # A default that could not be measured last time gets another chance, or its kernel would never be tuned.
        self._earlier = [each for each in earlier if each.kind == "verdict" or each.choice or each.ms]
        self._own = read_records(storage.records())[0]
        state = storage.state()
        self._load(State.model_validate_json(state) if state else State(tasks="", kernels=[]))
        self.untuned = Outcome(Report())  # the program compiled as it is, once this object has done that

    def summary(self) -> Tuning | None:
        if not self._kernels:
            return None
        given = self._options.records
        known = [
            TaskSummary(
                kernel=each.task.kernel,
                name=each.task.name,
                calls=each.task.calls,
                choices=each.choices,
                default_schedule=each.default_schedule,
                best_schedule=each.best_schedule,
            )
            for each in self._kernels
        ]
        blank = Tuning(
            search=self._options.search,
            budget=self._options.trials,
            resumed=History(self._history.tasks, self._earlier, self._device).spent,
            tasks=known,
            records=given + "\n" * (given[-1:] not in ("", "\n")) + "".join(each.as_line() for each in self._own),
        )
        return summarize(blank, self._history)

    def plan(
        self, compilers: Children, submission: Callable[[], Submission], devices: int = 1
    ) -> list[Batch] | Outcome:
        """Work for so many identical devices. Only the first plan and the last fetch the submission."""
        if not self._kernels:
            self.untuned = self._find_kernels(compilers, submission())
            if not self._kernels:
                return self.untuned
        return self._next_batches(compilers, devices) or self._compile_tuned(compilers, submission())

    def measure(self, runners: Children, batch: Batch) -> Outcome | None:
        """Each result is stored at once. What an earlier, interrupted attempt finished is not done again."""
        get = self._storage.get
        if program := batch.program:
            report = Report.model_validate_json(get(program.report))
            outcome = execute_in(runners.fresh(), get(program.bundle), report, self._observer)
            return replace(outcome, trace=get(program.trace))
        for attempt in batch.attempts:
            kernel = self._kernels[attempt.kernel]
            if self._is_done(attempt, kernel.task):
                continue
            assert kernel.default_bundle
            self._observer.step(self._phrase(attempt, kernel.task))
            default, timed = get(kernel.default_bundle), self._history.default(kernel.task)
            candidate = get(attempt.bundle) if attempt.bundle else default
            result = trials.measure(runners, attempt.kind, candidate, default, timed.ms if timed else None)
            if attempt.kind == "rematch":
                self._judge(kernel.task, result)
            else:
                self._add_trial(kernel.task, attempt.choice, result)
            if attempt.bundle:
                self._storage.discard(attempt.bundle)
        return None

    def _find_kernels(self, compilers: Children, submission: Submission) -> Outcome:
        """Compile the program as it is, and keep its kernels. If there is none to tune, this is the search's end."""
        plain = replace(submission, options=self._options.replace(records="", trials=0))
        outcome = self._warned(compile_in(compilers.fresh(), Tune(plain), self._machine, self._observer))
        if outcome.report.status != "ok":
            return outcome
        if fault := _why_not_tunable(outcome, self._options):
            return replace(outcome, report=outcome.report.stopped("rejected", fault))
        assert outcome.tasks and outcome.trace
        self._observer.traced(outcome.trace, outcome.report)
        tasks = map(Task.model_validate_json, outcome.tasks.splitlines())
        kernels = [Kernel(task=task.replace(choices=[], estimates=[]), choices=len(task.choices)) for task in tasks]
        self._load(State(tasks=self._storage.put(outcome.tasks), kernels=kernels))
        self._save()
        return outcome

    def _next_batches(self, compilers: Children, devices: int) -> list[Batch]:
        """Empty when nothing is left to measure."""
        self._compile_defaults(compilers)
        numbers = [number for number, each in enumerate(self._kernels) if not self._history.default(each.task)]
        if numbers:
            return _in_batches([Attempt(kind="default", kernel=number) for number in numbers], BATCH)
        attempts = self._next_trials(compilers, BATCH * devices)
        rematches = [] if attempts else self._rematches(compilers)
        self._show_best_schedules(compilers)
        return _in_batches(attempts, BATCH) + _in_batches(rematches, _REMATCHES_IN_A_BATCH)

    def _compile_tuned(self, compilers: Children, submission: Submission) -> list[Batch] | Outcome:
        """The last batch, which runs the tuned program."""
        verdicts = "".join(verdict.as_line() for each in self._kernels if (verdict := self._history.verdict(each.task)))
        tuned = replace(submission, options=self._options.replace(records=verdicts, trials=0))
        outcome = self._warned(compile_in(compilers.fresh(), request_for(tuned), self._machine, self._observer))
        if not (outcome.bundle and outcome.trace):
            return outcome
        report = outcome.report.model_dump_json().encode()
        bundle, report_name, trace = map(self._storage.put, (bytes(outcome.bundle), report, outcome.trace))
        return [Batch(program=TunedProgram(bundle=bundle, report=report_name, trace=trace))]

    def _compile_defaults(self, compilers: Children) -> None:
        for number, kernel in enumerate(self._kernels):
            if not kernel.is_compiled:
                self._observer.step(f"Compiling the default schedule of {kernel.task.name}")
                built = self._build(compilers, kernel.task, None)
                if isinstance(built, trials.Candidate):
                    kernel = kernel.replace(default_bundle=self._storage.put(built.bundle))
                    kernel = kernel.replace(default_schedule=built.schedule)
                else:
                    self._add_trial(kernel.task, None, built)
                self._kernels[number] = kernel.replace(is_compiled=True)
                self._save()

    def _next_trials(self, compilers: Children, size: int) -> list[Attempt]:
        """A choice that is refused is a trial too, and costs the device nothing."""
        attempts: list[Attempt] = []
        while not attempts and self._history.spent < self._options.trials:
            self._observer.step(f"Compiling trial {self._history.spent + 1} of {self._options.trials}")
            decision = trials.decide(
                compilers,
                self._storage.get(self._tasks),
                self._history.tasks,
                self._history.records,
                device=self._device,
                budget=self._options.trials,
                seed=self._options.seed,
                guided=self._options.search == "guided",
                size=size,
            )
            if decision is None:
                break
            number, choices = decision
            for choice in choices:
                built = self._build(compilers, self._kernels[number].task, choice)
                if isinstance(built, trials.Candidate):
                    bundle = self._storage.put(built.bundle)
                    attempts.append(Attempt(kind="trial", kernel=number, choice=choice, bundle=bundle))
                else:
                    self._add_trial(self._kernels[number].task, choice, built)
        return attempts

    def _rematches(self, compilers: Children) -> list[Attempt]:
        attempts = []
        for number, task in enumerate(self._history.tasks):
            if self._history.verdict(task):
                continue
            if verdict := verdict_without_rematch(self._history, task):
                self._add(verdict)
            elif best := self._history.best(task):
                built = self._build(compilers, task, best.choice)
                if isinstance(built, trials.Candidate):
                    attempts.append(Attempt(kind="rematch", kernel=number, bundle=self._storage.put(built.bundle)))
                else:
                    self._judge(task, built)
        return attempts

    def _show_best_schedules(self, compilers: Children) -> None:
        for number, kernel in enumerate(self._kernels):
            best = self._history.verdict(kernel.task) or self._history.best(kernel.task)
            if best and best.choice and best.choice != (kernel.best_schedule and kernel.best_schedule.choice):
                built = self._build(compilers, kernel.task, best.choice)
                if isinstance(built, trials.Candidate):
                    self._kernels[number] = kernel.replace(best_schedule=built.schedule)
                    self._save()

    def _build(self, compilers: Children, task: Task, choice: Choice | None) -> trials.Candidate | Measurement:
        return trials.build(compilers, task, choice, self._options, self._machine)

    def _is_done(self, attempt: Attempt, task: Task) -> bool:
        if attempt.kind == "trial":
            return any(each.choice == attempt.choice for each in self._history.trials(task))
        return (self._history.default if attempt.kind == "default" else self._history.verdict)(task) is not None

    def _phrase(self, attempt: Attempt, task: Task) -> str:
        if attempt.kind == "trial":
            return f"Measuring trial {self._history.spent + 1} of {self._options.trials}, of {task.name}"
        return f"Timing the {'default schedule' if attempt.kind == 'default' else 'rematch'} of {task.name}"

    def _judge(self, task: Task, rematch: Measurement) -> None:
        if rematch.rounds:
            self._add(verdict_of_rematch(self._history, task, rematch.rounds))
        else:
            why = f"The best trial could not be measured again ({rematch.outcome}). {rematch.detail}"
            self._add(self._history.record(task, None, kind="verdict", detail=why))

    def _add_trial(self, task: Task, choice: Choice | None, result: Measurement) -> None:
        self._add(self._history.record(task, choice, outcome=result.outcome, ms=result.ms, detail=result.detail))

    def _add(self, record: TuningRecord) -> None:
        self._storage.append(record.as_line())
        self._own.append(record)
        self._history.add(record)
        self._observer.tuned(self.summary)

    def _load(self, state: State) -> None:
        self._tasks, self._kernels = state.tasks, list(state.kernels)
        self._history = History([each.task for each in state.kernels], [*self._earlier, *self._own], self._device)

    def _save(self) -> None:
        self._storage.save(State(tasks=self._tasks, kernels=self._kernels).model_dump_json())
        self._observer.tuned(self.summary)

    def _warned(self, outcome: Outcome) -> Outcome:
        diagnostics = [*outcome.report.diagnostics, *self._warnings]
        return replace(outcome, report=outcome.report.replace(diagnostics=diagnostics))


def _in_batches(attempts: list[Attempt], size: int) -> list[Batch]:
    return [Batch(attempts=attempts[first : first + size]) for first in range(0, len(attempts), size)]


def _why_not_tunable(outcome: Outcome, options: Options) -> Diagnostic | None:
    if any(each.disabled for each in outcome.report.passes if each.name == "ApplyTuningRecords"):
        message = "ApplyTuningRecords is turned off, so nothing that a search found would be used."
        return faults.nothing_to_tune(message, "Turn it on again.")
    if outcome.tasks:
        return None
    if not outcome.report.sources.opencl:
        message = "Only OpenCL kernels are tuned, and this program has none."
        return faults.nothing_to_tune(message, "Use `--target opencl`. On a CPU, its device is that same processor.")
    message = "No kernel of this program can be tuned: each is too small to gain, or has its schedule already."
    drop = "Leave out `--schedule`, or use" if options.schedule else "Leave loops unbound to threads, and use"
    return faults.nothing_to_tune(message, f"{drop} fixed shapes with at least 16,384 iterations in a nest.")
