"""Compiles the fuzzer's inputs, and reports each that gets neither a result nor a proper diagnostic.

python -m tests.fuzz.campaign --seconds 300          # all kinds in turn
python -m tests.fuzz.campaign relay --first 17 --count 1 --save found/
"""

import argparse
import faulthandler
import resource
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from pydantic import ValidationError

from compiler.compile import compile_request
from compiler.engines.tracing import Progress
from compiler.job.requests import request_for
from compiler.results.bundle import Bundle
from tests.fuzz.inputs import KINDS, make
from tests.support.programs import machine

_SECONDS_FOR_ONE = 5
_ADDRESS_SPACE = 4 << 30


class TooSlow(BaseException):
    """Not an Exception, which the compiler would turn into a diagnostic."""


class Parsed(BaseException):
    """Ends an attempt before the first pass."""


def attempt(kind, number, progress=None):
    """How far the input got, and what is wrong with the answer to it, if anything."""
    try:
        submission = make(kind, number)
    except ValidationError:
        return "refused", None
    compilation = compile_request(request_for(submission), machine(), progress=progress)
    report = compilation.report
    try:
        report.model_dump_json(), compilation.trace.model_dump_json()
        if compilation.bundle:
            Bundle.from_bytes(compilation.bundle.to_bytes())
    except ValueError as error:
        return "refused", f"the answer cannot be sent: {error}"
    for each in report.diagnostics:
        if each.code == "internal" or (each.severity == "error" and not each.fix):
            return "refused", f"{each.message:.200} {each.detail}"
    return "compiled" if report.status == "ok" else "parsed" if report.passes else "refused", None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--first", type=int, default=0, help="the number of the first input of each kind")
    parser.add_argument("--count", type=int, default=10**9, help="of each kind")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--readers", action="store_true", help="stop before the passes, and so try many more")
    parser.add_argument("--save", type=Path, help="a folder for the inputs that fail")
    arguments = parser.parse_args()
    machine()
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    faulthandler.enable()
    signal.signal(signal.SIGPROF, _interrupt)
    tally, spent = {kind: Counter() for kind in arguments.kinds}, dict.fromkeys(arguments.kinds, 0.0)
    deadline = time.monotonic() + arguments.seconds
    while time.monotonic() < deadline and spent:
        kind, start = min(spent, key=spent.get), time.process_time()  # each kind gets the same time
        tally[kind][_tried(kind, arguments.first + tally[kind].total(), arguments)] += 1
        spent[kind] += time.process_time() - start
        if tally[kind].total() == arguments.count:
            del spent[kind]
    total = sum(tally.values(), Counter())
    for kind, counts in {**tally, "all": total}.items():
        print(f"{kind:12} {counts.total():7} tried:", ", ".join(f"{n} {name}" for name, n in sorted(counts.items())))
    return 1 if total["FAILED"] else 0


def _tried(kind, number, arguments):
    steps, folder = ["Parse"], arguments.save

    def follow(step):
        if arguments.readers:
            raise Parsed
        steps.append(step)

    signal.setitimer(signal.ITIMER_PROF, _SECONDS_FOR_ONE)
    try:
        progress = Progress()
        progress.began = follow
        reached, problem = attempt(kind, number, progress)
    except Parsed:
        return "parsed"
    except TooSlow:  # in the service, the compile time limit answers
        print(kind, number, f"is slow, in or after {steps[-1]}", flush=True)
        return "slow"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if problem is None:
        return reached
    print(kind, number, ascii(problem), flush=True)
    if folder:
        folder.mkdir(exist_ok=True)
        submission = make(kind, number)
        parts = {"program": submission.program, "npz": submission.inputs}
        for ending, data in (parts | {"json": submission.options.model_dump_json().encode()}).items():
            if data is not None:
                (folder / f"{kind}-{number}.{ending}").write_bytes(data)
    return "FAILED"


def _interrupt(*_):
    raise TooSlow


if __name__ == "__main__":
    sys.exit(main())
