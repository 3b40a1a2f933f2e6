"""Measures how long a user waits, against the first release in the same run. It needs a clone with its history."""

from __future__ import annotations

import io
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import describe_setting, parse_options, progress, run_command, save
from benchmarks.contenders.process import OURS, ROOT, TVM, Failed, Process
from benchmarks.playground import Playground, serve
from benchmarks.results import Table, Target, shown, target_table
from benchmarks.visitor import run_edits
from compiler.compile import compile_request
from compiler.job.requests import Compile
from compiler.job.submission import Submission
from examples import EXAMPLES, Example
from examples.workloads import build
from lowerlab.this_process import this_machine
from tasks.data_folder import cache_folder, data_folder
from web.results.diff.module import unified_text

RELEASE = "b488b37"
AT_ONCE = 50
IDLE_SECONDS = 1.0  # before each edit, in which the release's spare child warms its driver

# What each edit changes: a number in the example, which grows by that much. So its kernels are new to every cache.
EDITED = {
    "vector_add": (r"4096", 256),
    "matmul": (r"96", 16),
    "softmax": (r"100", 4),
    "running_sum": (r"128", 4),
    "mlp": (r"128", 16),
    "cnn": (r"\b10\b", 1),
    "classifier": (r"(?<!: )\b10\b", 1),
    "two_devices": (r"\b10\b", 1),
    "offload": (r"128", 16),
    "tiled_matmul": (r"96", 8),
    "shared_transpose": (r"64(?=\))", 8),
    "large_matmul": (r"256", 16),
    "opencl_host": (r"1024", 16),
    "divergent_barrier": (r"64", 16),
}

Findings = tuple[Table, list[Target]]


@dataclass(frozen=True)
class Setting:
    folder: Path
    release: Path
    device: str | None
    rounds: int

    def environment(self, root: Path) -> dict[str, str]:
        """For the lowerlab in that folder. Its data folder has all that set-up has installed, and an empty cache."""
        home = Path(tempfile.mkdtemp(dir=self.folder))
        for entry in data_folder().glob("*"):
            if entry != cache_folder() and entry.name != "links":
                (home / entry.name).symlink_to(entry)
        return {**os.environ, "PYTHONPATH": str(root), "LOWERLAB_HOME": str(home)}

    @contextmanager
    def playgrounds(self) -> Iterator[list[Playground]]:
        """The release's and today's. Each has done a job."""
        with ExitStack() as held:
            both = [
                held.enter_context(serve(self.device, root, self.environment(root))) for root in (self.release, ROOT)
            ]
            for playground in both:
                playground.time_job(EXAMPLES[0].source)
            time.sleep(5 * IDLE_SECONDS)
            yield both


def edits(setting: Setting) -> Findings:
    """Each example on an idle playground. The two take turns, and a time is the median of the rounds."""
    rows, targets = [], []
    with setting.playgrounds() as playgrounds:
        for example in EXAMPLES:
            progress(example.name)
            if "offload" in example.options:  # what is paid once is measured in `library`
                playgrounds[1].time_job(example.source, example.options)
            rounds = [
                [seconds for playground in playgrounds for seconds in _time_edit(playground, example, step)]
                for step in range(1, setting.rounds + 1)
            ]
            old_diff, old_whole, diff, whole = map(statistics.median, zip(*rounds, strict=True))
            rows.append([example.name, *map(shown, (old_diff, diff, old_whole, whole))])
            targets.append(Target(f"First diff / the release's, {example.name}", diff / old_diff, "at most", 0.333))
            targets.append(Target(f"Result / the release's, {example.name}", whole / old_whole, "at most", 0.5))
    return Table(["An edit, s", "first diff, release", "today", "result, release", "today"], rows), targets


def _time_edit(playground: Playground, example: Example, step: int) -> tuple[float, float]:
    pattern, growth = EDITED[example.name]
    source = re.sub(pattern, lambda number: str(int(number[0]) + growth * step), example.source)
    time.sleep(IDLE_SECONDS)
    answer = playground.time_job(source, example.options, diagnostic=example.diagnostic)
    if answer.cached:
        raise Failed(f"An edit of {example.name} came from the cache. Does `{pattern}` still match one of its sizes?")
    return answer.first_diff_seconds, answer.whole_seconds


def crowd(setting: Setting) -> Findings:
    """Different edits that all arrive at once, from pages that poll as they are told."""
    with setting.playgrounds() as playgrounds:
        old, new = (_seconds(run_edits, each.url, range(AT_ONCE), AT_ONCE) for each in playgrounds)
    return _compared(f"{AT_ONCE} edits at once", old, new, 0.377)  # 20 s for its 53


def command(setting: Setting) -> Findings:
    """`lowerlab run` of a program that has been run before, imports and all."""
    old, new = _time_commands(setting, "vector_add.py")
    return _compared("`lowerlab run` again", statistics.median(old[1:]), statistics.median(new[1:]), 0.5)


def library(setting: Setting) -> Findings:
    """A program that calls CLBlast, after another that did. A new seed keeps every other cache out."""
    old, new = _time_commands(setting, "offload.py", "--offload", "clblast", seeds=True)
    progress(f"The first job that called CLBlast took {new[0]:.1f} s, and {old[0]:.1f} s in the release.")
    return _compared("A later job with CLBlast", statistics.median(old[1:]), statistics.median(new[1:]), 0.25)


def _time_commands(setting: Setting, name: str, *options: str, seeds: bool = False) -> tuple[list[float], list[float]]:
    """The release's times and today's. The first of each began with an empty cache."""
    arguments = [sys.executable, "-m", "lowerlab", "run", f"examples/programs/{name}", *options]
    arguments += ["--device", setting.device] if setting.device else []
    environments = {root: setting.environment(root) for root in (setting.release, ROOT)}

    def run(root: Path, seed: int) -> None:
        done = subprocess.run(
            [*arguments, "--seed", str(seed)], cwd=root, env=environments[root], capture_output=True, text=True
        )
        if done.returncode or "Reference: matches" not in done.stdout:
            raise Failed(f"`lowerlab run {name}` did not end well: {done.stdout}{done.stderr}")

    rounds = [[_seconds(run, root, turn * seeds) for root in environments] for turn in range(setting.rounds + 1)]
    return [old for old, _ in rounds], [new for _, new in rounds]


def resnet18(setting: Setting) -> Findings:
    """From the model's file to its sources, in a process that has compiled one small model. The fastest counts."""
    (small, _), (model, _) = (save(build(name), setting.folder) for name in ("conv3x3", "resnet18"))
    ours, theirs = [], []
    for _ in range(setting.rounds):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            ours.append([*pool.map(_compile_with_diffs, (small, model), [setting.device] * 2)][1])
        with Process(TVM, setting.device) as process:
            theirs.append([process.ask("compile_seconds", each) for each in (small, model)][1])
    table = Table(
        ["To its sources, s", "TVM, printing nothing", "lowerlab, with every diff"],
        [["resnet18", shown(min(theirs)), shown(min(ours))]],
    )
    return table, [Target("resnet18 with every diff / TVM with none", min(ours) / min(theirs), "at most", 1)]


def _compile_with_diffs(model: Path, device: str | None) -> float:
    machine, start = this_machine("opencl", device), time.perf_counter()
    compilation = compile_request(Compile(Submission(model.read_bytes())), machine)
    diffs = [unified_text(compilation.trace, stage) for stage in range(len(compilation.stages))]
    if not (compilation.report.sources.assembly and any(diffs)):
        raise Failed(f"{model.name} was not compiled: {compilation.report.diagnostics}")
    return time.perf_counter() - start


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _compared(what: str, old: float, new: float, most: float) -> Findings:
    table = Table(["Seconds", "release", "today"], [[what, shown(old), shown(new)]])
    return table, [Target(f"{what} / the release's", new / old, "at most", most)]


def _unpack_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise Failed(f"This folder's history lacks the release, {RELEASE}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], capture_output=True)  # as an installation does
    return folder


SECTIONS = {section.__name__: section for section in (edits, crowd, command, library, resnet18)}


def main() -> None:
    options, targets = parse_options(__doc__, "section", SECTIONS, rounds=3), []
    with Process(OURS, options.device) as process:
        print(describe_setting({OURS: process}))
    with tempfile.TemporaryDirectory() as folder:
        setting = Setting(Path(folder), _unpack_release(Path(folder, "release")), options.device, options.rounds)
        for name in options.names:
            table, found = SECTIONS[name](setting)
            print(table.text(markdown=options.markdown), flush=True)
            targets += found
    print(target_table(targets).text(markdown=options.markdown))


if __name__ == "__main__":
    run_command(main)
