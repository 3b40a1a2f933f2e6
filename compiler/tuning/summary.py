"""Works out from a search's records what its report says."""

from __future__ import annotations

from compiler.job.tuning import Task
from compiler.results.search import TaskSummary, Trial, Tuning
from compiler.tuning.search import History


def summarize(blank: Tuning, history: History) -> Tuning:
    """`blank` has all that the records do not hold."""
    numbers = {task.kernel: number for number, task in enumerate(history.tasks)}
    defaults = [history.default(task) for task in history.tasks]
    times = {number: each.ms for number, each in enumerate(defaults) if each and each.ms}

    def total() -> float | None:
        is_known = bool(times) and all(defaults)
        return sum(history.tasks[number].calls * ms for number, ms in times.items()) if is_known else None

    default_total, trials = total(), list[Trial]()
    for record in history.records:
        if record.kind == "trial" and record.choice:
            number = numbers[record.kernel]
            if record.ms and number in times:
                times[number] = min(times[number], record.ms)
            fields = record.model_dump(include={"choice", "outcome", "ms", "detail"})
            trials.append(Trial(number=len(trials) + 1, task=number, best_total_ms=total(), **fields))
    tasks = [_standing(known, task, history) for known, task in zip(blank.tasks, history.tasks, strict=True)]
    return blank.replace(spent=len(trials), tasks=tasks, trials=trials, default_total_ms=default_total)


def _standing(known: TaskSummary, task: Task, history: History) -> TaskSummary:
    default, best, verdict = history.default(task), history.best(task), history.verdict(task)
    default_ms = default.ms if default else None
    if verdict:
        default_ms, best = verdict.default_ms or default_ms, verdict if verdict.choice else None
        known = known.replace(verdict="faster" if best else "default", detail=verdict.detail)
    elif not (best and best.ms and default_ms and best.ms < default_ms):
        best = None
    choice, shown = best.choice if best else None, known.best_schedule
    return known.replace(
        trials=len(history.trials(task)),
        default_ms=default_ms,
        best_ms=best.ms if best else default_ms,
        best=choice,
        best_schedule=shown if shown and shown.choice == choice else None,
    )
