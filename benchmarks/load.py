"""A class on one server: `python -m benchmarks.load`. All of it stays on loopback, and is bounded in count and time."""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import psutil

from benchmarks.common import progress, run_command
from benchmarks.contenders.process import ROOT, Failed
from benchmarks.results import Table, Target, shown, target_table
from benchmarks.visitor import Visitor, run_edits
from tasks.settings import Settings
from tasks.store import RedisStore
from web.lessons.folder import BUILT_IN, lesson_files, load_lesson

VIEWERS, ARRIVAL_SECONDS = 200, 5
EDITS = 50
SOAK_JOBS, SOAK_AT_ONCE, SOAK_KEEP_SECONDS = 1000, 4, 60


@dataclass(frozen=True)
class Stack:
    url: str
    redis_url: str
    process: psutil.Process
    scratch: Path

    @property
    def store(self) -> RedisStore:
        return RedisStore(self.redis_url, Settings())


def classroom() -> list[Target]:
    """First-time visitors with nothing cached, in their browsers or on the server."""
    name, path = next(iter(lesson_files(BUILT_IN).items()))
    program = load_lesson(path).steps[0].program.as_json()
    with _serving() as stack:
        with closing(Visitor(stack.url)) as scout:
            assets = scout.assets(f"/lessons/{name}")
        start = time.perf_counter()

        def view(number: int) -> tuple[float, float]:
            time.sleep(max(0, start + ARRIVAL_SECONDS * number / VIEWERS - time.perf_counter()))
            with closing(Visitor(stack.url)) as visitor:
                arrived = time.perf_counter()
                visitor.get(f"/lessons/{name}")
                page_seconds = time.perf_counter() - arrived
                for asset in assets:
                    visitor.get(asset)
                loaded_seconds = time.perf_counter() - arrived
                visitor.get(visitor.run(program["source"], program["options"]).passes[-1])
                return page_seconds, loaded_seconds

        with ThreadPoolExecutor(VIEWERS) as pool:
            pages, loads = zip(*pool.map(view, range(VIEWERS)), strict=True)
        whole = time.perf_counter() - start
        progress(f"{len(assets)} files for each viewer; the service counted {stack.store.counts()}")
        progress(f"95th-percentile page with all its scripts, styles and fonts: {_percentile_95(loads):.2f} s")
    return [
        Target(f"{VIEWERS} viewers have opened a lesson and run it after", whole, "at most", 10, " s"),
        Target("95th-percentile page", _percentile_95(pages) * 1000, "at most", 500, " ms"),
    ]


def edits() -> list[Target]:
    with _serving() as stack:
        start = time.perf_counter()
        results = run_edits(stack.url, range(EDITS), at_once=EDITS)
        progress(f"{EDITS} edits took {time.perf_counter() - start:.1f} s")
    placed = [result.places for result in results if result.places]
    progress(f"{len(placed)} were shown a place in line, the furthest being {max(map(max, placed), default=0)}")
    return [
        Target(f"Of {EDITS} different edits sent at once, finished", len(results), "at least", EDITS, ""),
        Target("Shown their place in line", len(placed), "at least", EDITS - Settings().compile_workers - 1, ""),
    ]


def second_worker() -> list[Target]:
    with _serving() as stack, _started(["worker"], stack.scratch, LOWERLAB_REDIS_URL=stack.redis_url):
        store = stack.store
        last_events = (store.jobs.last(result.job_id) for result in run_edits(stack.url, range(EDITS), at_once=EDITS))
        runs = Counter(last[1].worker for last in last_events if last)
    smaller = min(runs.values()) if len(runs) > 1 else 0
    return [Target("Runs taken by the less busy of two workers", 100 * smaller / EDITS, "at least", 33, "%")]


class Footprint(NamedTuple):
    resident_mb: float  # of the processes that outlive a job
    redis_mb: float
    redis_keys: int
    scratch_mb: float
    processes: int


def soak() -> list[Target]:
    """Results are kept for a minute instead of an hour, so that Redis reaches its level early in the run."""
    fifth = SOAK_JOBS // 5
    with _serving(LOWERLAB_KEEP_SECONDS=str(SOAK_KEEP_SECONDS)) as stack:
        footprints = []
        for first in range(0, SOAK_JOBS, fifth):
            run_edits(stack.url, range(first, first + fifth), at_once=SOAK_AT_ONCE)
            footprints.append(_footprint(stack))
            progress(f"{first + fifth} jobs: {footprints[-1]}")
    rows = [[str((index + 1) * fifth), *map(shown, each)] for index, each in enumerate(footprints)]
    print(
        Table(["Jobs", "Memory, MB", "Redis, MB", "Redis keys", "Scratch, MB", "Processes"], rows).text(markdown=True)
    )
    first_seen, last_seen = footprints[0], footprints[-1]
    return [
        Target(f"{what} after {SOAK_JOBS:,} jobs, over that after {fifth}", last / first, "at most", 1.2)
        for what, first, last in [
            ("Memory", first_seen.resident_mb, last_seen.resident_mb),
            ("Redis", first_seen.redis_mb, last_seen.redis_mb),
            ("Scratch space", first_seen.scratch_mb, last_seen.scratch_mb),
        ]
    ]


def _footprint(stack: Stack) -> Footprint:
    time.sleep(3)  # for the spare children to warm up
    family, resident = stack.process.children(recursive=True), 0
    for process in [stack.process, *family]:
        with suppress(psutil.Error):
            resident += 0 if "lowerlab-job-" in process.cwd() else process.memory_info().rss
    redis = stack.store.redis
    scratch = sum(path.lstat().st_size for path in stack.scratch.rglob("*"))
    used = cast(dict[str, int], redis.info("memory"))["used_memory"]
    return Footprint(resident / 2**20, used / 2**20, int(redis.dbsize()), scratch / 2**20, len(family))


def _percentile_95(values: tuple[float, ...]) -> float:
    return statistics.quantiles(values, n=20)[-1]


@contextmanager
def _serving(**settings: str) -> Iterator[Stack]:
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        process, log = held.enter_context(_started(["serve", "--bind", "127.0.0.1:0"], scratch, **settings))
        url, redis_url = (re.findall(rf"{words} at ([^\s\"]+)", log)[0] for words in ("serving", "Redis"))
        yield Stack(url, redis_url, psutil.Process(process.pid), scratch)


@contextmanager
def _started(arguments: list[str], scratch: Path, **settings: str) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """The process, once it is ready, and what it has said."""
    command, environment = [sys.executable, "-u", "-m", "lowerlab", *arguments], {"TMPDIR": str(scratch), **settings}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, stdout=log, stderr=log) as process,
    ):
        try:
            while "Ctrl-C stops it" not in (said := Path(log.name).read_text()):
                if process.poll() is not None:
                    raise Failed(f"`lowerlab {arguments[0]}` did not start: {said}")
                time.sleep(0.1)
            time.sleep(3)  # for the spare children to warm up
            yield process, said
        finally:
            process.terminate()


SCENARIOS: dict[str, Callable[[], list[Target]]] = {
    "classroom": classroom,
    "edits": edits,
    "second-worker": second_worker,
    "soak": soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=f"default: all of {', '.join(SCENARIOS)}")
    names = parser.parse_args().names or list(SCENARIOS)
    if unknown := [name for name in names if name not in SCENARIOS]:
        parser.error(f"unknown scenario: {', '.join(unknown)}")
    print(target_table([target for name in names for target in SCENARIOS[name]()]).text(markdown=True))


if __name__ == "__main__":
    run_command(main)
