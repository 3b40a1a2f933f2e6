"""What we tell a user when their job is stopped from outside the compiler."""

from __future__ import annotations

import signal

from compiler.common.diagnostic import Diagnostic
from tasks.sandbox.child import Abandoned, ChildStopped, ChildTimedOut, Died, NoRoomOnDisk, OutOfMemory, OverLimit
from tasks.settings import Settings, variable

_CAPTURE = "Run it on your own machine with `lowerlab capture script.py -o repro.zip`, and open that file."
_FAULT_SIGNALS = {
    -signal.SIGSEGV: "a segmentation fault",
    -signal.SIGBUS: "a bus error",
    -signal.SIGABRT: "an abort",
    -signal.SIGFPE: "an arithmetic fault",
    -signal.SIGILL: "an illegal instruction",
    -signal.SIGTRAP: "a trap",
}


def compilation_stopped(stop: ChildStopped, pass_name: str | None, settings: Settings) -> Diagnostic:
    """`pass_name` is None once the passes are over and the reference is at work."""
    activity = f"in {pass_name}" if pass_name else "while the reference computed the expected outputs"
    if isinstance(stop, ChildTimedOut):
        diagnostic = over_limit(
            f"Compilation was stopped {activity}: it reached the compile time limit of {settings.compile_seconds} s.",
            "Use a smaller program or smaller shapes, unroll less",
            "compile_seconds",
        )
    else:
        diagnostic = _stopped_in_any_step(stop, activity, settings)
    return diagnostic.replace(pass_name=pass_name)


def execution_stopped(stop: ChildStopped, step: str, settings: Settings) -> Diagnostic:
    activity = "while its code was being built" if step == "build" else "while it ran"
    match stop:
        case ChildTimedOut():
            return over_limit(
                f"The program was stopped {activity}: it reached the run time limit of {settings.run_seconds} s.",
                "Use fewer kernels, unroll less"
                if step == "build"
                else "Look for a loop that never ends, use smaller shapes",
                "run_seconds",
            )
        case Died(status=status) if status in _FAULT_SIGNALS:
            return _crashed(stop, step)
    return _stopped_in_any_step(stop, activity, settings)


def over_limit(message: str, advice: str, setting: str) -> Diagnostic:
    return Diagnostic(
        code="limit-exceeded", message=message, fix=f"{advice}, or raise `{variable(setting)}` where lowerlab runs."
    )


def cancelled() -> Diagnostic:
    return Diagnostic(code="cancelled", message="The job was cancelled.", fix="Run it again when you are ready.")


def lost(cause: str) -> Diagnostic:
    return Diagnostic(
        code="lost", message=f"The job was lost: {cause}.", fix="Run it again. Your program is not at fault."
    )


def out_of_service(device_name: str) -> Diagnostic:
    return Diagnostic(
        code="no-device",
        message=f"{device_name} is out of service: since an earlier job, it has failed its self-test.",
        fix="Choose another `--device`, use `--target llvm`, or try again later. It returns as soon as it passes.",
    )


def workers_died(attempts: int, is_search: bool) -> Diagnostic:
    if is_search:
        return lost(f"{attempts} workers in a row died in the same step of the search")
    return lost("its worker stopped answering, and so did the one that tried it again")


def waited_too_long(settings: Settings) -> Diagnostic:
    message = f"The job reached the limit of {settings.queue_seconds} s on waiting for a worker."
    return over_limit(message, "Try again later, add workers", "queue_seconds")


def queue_full(setting: str, settings: Settings) -> str:
    whose = "Your address has" if setting == "client_jobs" else "The queue is full: it holds"
    limit = f"{getattr(settings, setting):,} unfinished jobs, which is the limit (`{variable(setting)}`)"
    return f"{whose} {limit}. Run yours again when some have finished."


def share_full(capacity: int) -> Diagnostic:
    message = (
        f"Your address's unfinished jobs have used up its share of the store: {_megabytes(capacity / 2)}, "
        "of which half may be uploads."
    )
    return over_limit(message, "Run it again when some have finished, use smaller shapes", "store_mb")


def store_full(capacity: int) -> Diagnostic:
    message = f"Other people's jobs and results leave too little of the store's {_megabytes(capacity)} for this job."
    return over_limit(message, "Try again later, use smaller shapes, use `lowerlab run`", "store_mb")


def too_large_to_store(size: int, most: int) -> Diagnostic:
    message = (
        f"The job needs to store {_megabytes(size)} at once, over the limit of {_megabytes(most)} "
        "(half of the service's store, or a quarter for an upload)."
    )
    return over_limit(message, "Use smaller shapes, use `lowerlab run`", "store_mb")


def too_large_for_redis(size: int, most_mb: int) -> Diagnostic:
    message = f"The job needs to store {_megabytes(size)} in one piece, over Redis's limit of {most_mb} MB."
    return Diagnostic(code="limit-exceeded", message=message, fix="Use smaller shapes, or use `lowerlab run`.")


def no_room(message: str) -> Diagnostic:
    return Diagnostic(code="limit-exceeded", message=message, fix="Run it again in a moment.")


def was_killed(stop: ChildStopped) -> bool:
    """By something other than its own code or our limits, so that it may well not happen again."""
    return isinstance(stop, Died) and stop.status in (-signal.SIGKILL, -signal.SIGTERM)


def search_waited_too_long(settings: Settings) -> Diagnostic:
    return Diagnostic(
        code="lost",
        message=f"The search has ended early: no worker took its next step within {settings.queue_seconds} s.",
        fix="Start a `lowerlab worker`, and tune again with the same records. They hold every finished trial.",
    )


def nothing_to_tune(message: str, fix: str) -> Diagnostic:
    return Diagnostic(code="nothing-to-tune", message=message, fix=fix)


def scripts_are_off() -> Diagnostic:
    fix = f"{_CAPTURE} Whoever runs this playground can allow scripts with `{variable('scripts')}=1`."
    return Diagnostic(code="no-sandbox", message="This playground does not execute scripts.", fix=fix)


def no_sandbox(cause: str) -> Diagnostic:
    message = "The script was not executed, since there is no working sandbox here. That takes bubblewrap, on Linux."
    return Diagnostic(code="no-sandbox", message=message, fix=_CAPTURE, detail=cause)


def weights_expired() -> Diagnostic:
    return Diagnostic(
        code="lost",
        message="The weights that go with this text are no longer stored: the service keeps them only for a while.",
        fix="Upload the model again, and this text will run as it is. Or remove its weights, to run on stand-ins.",
    )


def internal(message: str, detail: str) -> Diagnostic:
    return Diagnostic(
        code="internal",
        message=message,
        fix="This is a bug in lowerlab, not in your program. Please report it with the program attached.",
        detail=detail,
    )


def _megabytes(size: float) -> str:
    return f"{size / 2**20:,.1f}".removesuffix(".0") + " MB"


def _crashed(death: Died, step: str) -> Diagnostic:
    how = f"{_FAULT_SIGNALS[death.status]} ({signal.Signals(-death.status).name})"
    if step == "build":
        return Diagnostic(
            code="crashed",
            message=f"The OpenCL driver or LLVM crashed with {how} while it built the generated code.",
            fix="Try another device, profile or target. A very large local array or unrolled loop can be the cause.",
            detail=death.log,
        )
    return Diagnostic(
        code="crashed",
        message=f"The program crashed with {how} while it ran. The likely causes are an index outside its buffer, "
        "a local array too large for the stack, or an integer division by zero.",
        fix="Keep local arrays small. If the reference ran out of time, `--check` lets it seek the access at fault.",
        fix_options={"check": True},
        detail=death.log,
    )


def _stopped_in_any_step(stop: ChildStopped, activity: str, settings: Settings) -> Diagnostic:
    match stop:
        case Abandoned():
            return cancelled()
        case OutOfMemory():
            message = f"The job was stopped {activity}: it reached the memory limit of {settings.memory_mb:,} MB."
            return over_limit(message, "Use smaller shapes or fewer temporary buffers", "memory_mb")
        case NoRoomOnDisk():
            message = f"The compiled program could not be written to a temporary file: {stop}."
            return Diagnostic(code="lost", message=message, fix="Free some disk space, or point `TMPDIR` elsewhere.")
        case OverLimit():
            return over_limit(f"The job was stopped {activity}: {stop}.", "Use a smaller program", stop.setting)
        case Died(status=status) if status == -signal.SIGXFSZ:
            message = f"The job was stopped {activity}: it reached the file size limit of {settings.file_mb:,} MB."
            return over_limit(message, "Use a smaller program", "file_mb")
        case Died() if was_killed(stop):
            return Diagnostic(
                code="crashed",
                message=f"The job's process was killed {activity}. Most likely the machine ran out of memory.",
                fix="Run it again. If it happens again, use smaller shapes.",
                detail=stop.log,
            )
    return internal(f"lowerlab's own process failed {activity}.", str(stop))
