"""Runs ONNX's node tests through compiled kernels, and sorts them into pass, unsupported, WRONG and error."""

from __future__ import annotations

import argparse
import multiprocessing
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from benchmarks.onnx_cases import Case, load_cases
from compiler.common.arrays import Array, pack_arrays, unpack_arrays
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.number_types import widened_array
from compiler.compile import compile_request
from compiler.execute import execute
from compiler.frontends.onnx.model import import_onnx
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from compiler.reference.graph import evaluate_graph
from compiler.reference.run import Evaluation
from lowerlab.certify.exercises import DeviceRunner, warm_launchers
from lowerlab.onnx_backend import this_machine

VERDICTS = ("pass", "unsupported", "WRONG", "error")
TYPES = {"plain": False, "narrow": True}
PAGE = Path(__file__).parents[1] / "docs" / "reference" / "onnx-conformance.md"
PATIENCE_SECONDS = 300
BFLOAT16_RTOL = 2**-6  # as ONNX's own runner allows


class Outcome(NamedTuple):
    verdict: str
    reason: str = ""


def run_case(case: Case, target: str | None, **options: Any) -> Outcome:
    """Without a target, the reference evaluates the imported graph. That tests the importer alone."""
    inputs = case.arrays("inputs")
    try:
        if target is None:
            outputs = evaluate_graph(Evaluation(import_onnx(case.model, inputs, [])), inputs, lambda name, arrays: None)
            return _compare(case, outputs)
        compilation = compile_request(_request(case, target, options), this_machine(target, options.get("device")))
        if compilation.bundle is None:
            return _refusal(compilation.report.diagnostics[0])
        execution = execute(compilation.bundle, compilation.report)
        if execution.report.status != "ok":
            return _refusal(execution.report.diagnostics[0])
        return _compare(case, execution.outputs)
    except DiagnosticError as error:
        return _refusal(error.diagnostic)
    except Exception as error:
        return Outcome("error", repr(error))


def run_confined(cases: Sequence[Case], target: str, **options: Any) -> Iterator[tuple[Case, Outcome]]:
    """As users' jobs, each in fresh children."""
    with warm_launchers() as launchers:
        runner = DeviceRunner(launchers, {}, this_machine(target, options["device"]))
        for case in cases:
            ran = runner.run(_request(case, target, options))
            if ran.report.status == "ok" and ran.outputs:
                yield case, _compare(case, unpack_arrays(ran.outputs))
            else:
                yield case, _refusal(ran.report.diagnostics[0])


def _request(case: Case, target: str, options: Mapping[str, Any]) -> Run:
    return Run(Submission(case.model, Options(target=target, repeat=1, **options), pack_arrays(case.arrays("inputs"))))


def _refusal(diagnostic: Diagnostic) -> Outcome:
    if diagnostic.code == "wrong-result":
        return Outcome("WRONG", diagnostic.message)
    if diagnostic.code in ("unsupported", "missing-extension"):
        return Outcome("unsupported", diagnostic.message)
    return Outcome("error", f"{diagnostic.code}: {diagnostic.message} {diagnostic.detail[-200:]}")


def _compare(case: Case, outputs: Mapping[str, Array]) -> Outcome:
    expected = case.arrays("outputs")
    if len(outputs) != len(expected):
        return Outcome("WRONG", f"{len(outputs)} outputs instead of {len(expected)}")
    for position, (name, wanted) in enumerate(expected.items()):
        got = outputs[str(position)]
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return Outcome("WRONG", f"{name} is {got.dtype}{got.shape} instead of {wanted.dtype}{wanted.shape}")
        rtol = max(case.rtol, BFLOAT16_RTOL) if got.dtype.name == "bfloat16" else case.rtol
        got, wanted = widened_array(got), widened_array(wanted)
        close = np.isclose(got, wanted, rtol, case.atol, equal_nan=True) if got.dtype.kind == "f" else got == wanted
        if not close.all():
            wrong = f"{got[~close][0]} instead of {wanted[~close][0]}"
            return Outcome("WRONG", f"{name} differs in {np.sum(~close)} of {got.size} elements: {wrong}")
    return Outcome("pass")


def _serve(pipe: Connection, target: str | None, options: Mapping[str, Any]) -> None:
    while case := pipe.recv():
        pipe.send(run_case(case, target, **options))


def run_cases(cases: Sequence[Case], target: str | None, jobs: int, **options: Any) -> Iterator[tuple[Case, Outcome]]:
    """In worker processes, each replaced if a case crashes it or never ends."""
    context, waiting = multiprocessing.get_context("spawn"), list(reversed(cases))
    busy: dict[Any, tuple[Any, Case]] = {}
    while waiting or busy:
        while waiting and len(busy) < jobs:
            pipe, far_end = context.Pipe()
            worker = context.Process(target=_serve, args=(far_end, target, options), daemon=True)
            worker.start()
            far_end.close()
            busy[pipe] = (worker, waiting[-1])
            pipe.send(waiting.pop())
        ready: list[Any] = wait(list(busy), PATIENCE_SECONDS)
        if not ready:
            for worker, _ in busy.values():
                worker.kill()
        for pipe in ready:
            worker, case = busy.pop(pipe)
            try:
                yield case, pipe.recv()
            except (EOFError, ConnectionError):
                worker.join()
                yield case, Outcome("error", f"the process crashed or hung, and ended with {worker.exitcode}")
                continue
            if waiting:
                busy[pipe] = (worker, waiting[-1])
            pipe.send(waiting.pop() if waiting else None)


def _outcomes_of(outcomes: Mapping[Case, Outcome], *, narrow: bool) -> Counter[str]:
    return Counter(outcome.verdict for case, outcome in outcomes.items() if case.is_narrow == narrow)


def _in_words(totals: Counter[str]) -> str:
    return (
        f"**{totals['pass']:,} pass**, {totals['unsupported']:,} are refused as unsupported, {totals['error']:,} end in"
        f" another diagnostic, and {totals['WRONG']:,} give a wrong value."
    )


def conformance_page(outcomes: Mapping[Case, Outcome]) -> str:
    plain, narrow = (_outcomes_of(outcomes, narrow=each) for each in (False, True))
    tests = Counter(case.operator for case in outcomes)
    passes = Counter(case.operator for case, outcome in outcomes.items() if outcome.verdict == "pass")
    device = this_machine("opencl").device
    lines = [
        "# ONNX conformance\n",
        f"`python -m benchmarks.onnx_nodes --write-docs` wrote this page. onnx {onnx.__version__} has",
        f"{plain.total():,} node tests of plain tensors. Through OpenCL kernels on `{device and device.name}`,",
        _in_words(plain),
        "",
        f"It has {narrow.total():,} more of [bfloat16, floats of 8 bits and types of 4](number-types.md). Of those,",
        f"{_in_words(narrow)} The table counts both sets.",
        "",
        "| Operator | Tests that pass |",
        "|---|---|",
        *(f"| {operator} | {passes[operator]} of {count} |" for operator, count in sorted(tests.items())),
    ]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions for the names of tests or of operators")
    parser.add_argument("--target", choices=["llvm", "opencl"], default="opencl")
    parser.add_argument("--types", choices=list(TYPES), help="only NumPy's own types, or only the others")
    parser.add_argument("--reference-only", action="store_true", help="test the importer alone, and compile nothing")
    parser.add_argument("--device", help="the OpenCL device, as for `lowerlab run`")
    parser.add_argument("--profile", help="what to compile for, as for `lowerlab run`")
    parser.add_argument("--confined", action="store_true", help="run each test as a user's job, which is slower")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run only every Nth test")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes run tests")
    parser.add_argument("--write-docs", action="store_true", help="rewrite docs/reference/onnx-conformance.md")
    args = parser.parse_args()
    options = {"device": args.device, "profile": args.profile}
    is_part = args.patterns or args.types or args.every > 1 or args.reference_only
    if args.write_docs and (is_part or args.target != "opencl" or any(options.values())):
        parser.error("--write-docs needs a run of every test on the default OpenCL device")
    if args.confined and (args.reference_only or args.jobs > 1):
        parser.error("--confined compiles the tests, one at a time")
    pattern = re.compile("|".join(args.patterns))
    sets = {name: narrow for name, narrow in TYPES.items() if args.types in (None, name)}
    offered = (case for narrow in sets.values() for case in load_cases(narrow=narrow))
    cases = [case for case in offered if pattern.search(case.name) or pattern.fullmatch(case.operator)]
    cases, outcomes = cases[:: max(args.every, 1)], {}
    unconfined = run_cases(cases, None if args.reference_only else args.target, max(args.jobs, 1), **options)
    for case, outcome in run_confined(cases, args.target, **options) if args.confined else unconfined:
        outcomes[case] = outcome
        if outcome.verdict != "pass":
            print(f"{outcome.verdict:11} {case.name}: {outcome.reason}", flush=True)
    for name, narrow in sets.items():
        totals = _outcomes_of(outcomes, narrow=narrow)
        print(f"{name} types:", ", ".join(f"{totals[each]} {each}" for each in VERDICTS), f"of {totals.total()}")
    if args.write_docs:
        PAGE.write_text(conformance_page(outcomes))
    return int(any(outcome.verdict in ("WRONG", "error") for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
