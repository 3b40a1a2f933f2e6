"""Times every pass, with its invariants, on programs of a usual size and of ten times that size."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.common import parse_options, progress
from benchmarks.long_programs import FAMILIES, Family
from benchmarks.results import Table, Target, shown, target_table
from compiler.compile import make_room
from compiler.engines.builtin.runner import Runner
from compiler.engines.builtin.targets import target_of
from compiler.frontends.schedule.interpreter import follow_schedule
from compiler.frontends.tvmscript.module import parse_module
from compiler.job.choose import choose_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.profiles import profile_for
from compiler.job.requests import Tune
from compiler.job.submission import Submission
from compiler.job.tuning import TuningRecord, device_key
from compiler.passes.base import Context, UserSchedule
from compiler.passes.pipeline import PASSES
from compiler.runtime.devices import list_devices
from compiler.runtime.host import processor_name, this_host
from compiler.targets.opencl_c import OPENCL_C
from compiler.tuning.extract import find_tasks

FACTOR = 10
MOST_GROWTH = 15

Costs = dict[str, float]  # by pass


def program(family: Family, size: int, machine: Machine) -> tuple[str, Options]:
    text, options = family.write(size), family.options(size)
    if not family.is_tuned:
        return text, options
    _, tasks = find_tasks(Tune(Submission(text.encode(), options)), machine)
    verdict = partial(TuningRecord, kind="verdict", device=device_key(machine, options))
    verdicts = (verdict(kernel=task.kernel, choice=task.choices[0]) for task in tasks)
    return text, options.replace(records="".join(each.as_line() for each in verdicts))


def pass_costs(
    text: str, options: Options, machine: Machine, meter: Callable[[], float] = time.process_time
) -> tuple[Costs, set[str]]:
    """How far the meter moves in each pass, and the passes that change the program."""
    profile, device = profile_for(machine, options), device_key(machine, options)
    context = Context(options, profile, target_of(options), OPENCL_C, device=device)
    if options.schedule:
        context.schedule = UserSchedule(partial(follow_schedule, options.schedule), "schedule")
    module, random = parse_module(text), np.random.default_rng(0)
    weights = {name: random.random(blank.shape, np.float32) for name, blank in module.blanks.items()}
    runner = Runner(module.replace(constants={**module.constants, **weights}, blanks={}), context, lambda name: None)
    costs, changing, start = {}, set(), meter()
    for run in runner.run_pipeline():
        costs[run.compiler_pass.name] = meter() - start
        if run.after.functions != run.before.functions:
            changing.add(run.compiler_pass.name)
        start = meter()
    return costs, changing


def measure(family: Family, machine: Machine, rounds: int) -> tuple[Costs, Costs, set[str]]:
    """The two sizes take turns. Garbage is collected between compilations, since its time belongs to no one pass."""
    programs = [program(family, size, machine) for size in (family.usual, family.usual * FACTOR)]
    found: list[list[Costs]] = [[], []]
    for _ in range(rounds):
        for (text, options), so_far in zip(programs, found, strict=True):
            gc.collect()
            costs, changing = pass_costs(text, options, machine)
            so_far.append(costs)
    usual, large = ({name: min(each[name] for each in runs) for name in PASSES} for runs in found)
    return usual, large, changing


def main() -> None:
    options = parse_options(__doc__, "family", FAMILIES, rounds=3)
    machine = Machine(host=this_host(), device=choose_device(list_devices(), options.device))
    print(f"{processor_name()}. Processor time, the least of {options.rounds} rounds.\n", flush=True)
    make_room()
    gc.disable()
    totals, ratios, working = [], {}, set()
    for name in options.names:
        usual, large, changing = measure(FAMILIES[name], machine, options.rounds)
        ratios[name] = {each: large[each] / usual[each] for each in PASSES}
        working |= changing
        before, after = sum(usual.values()), sum(large.values())
        totals.append([name, str(FAMILIES[name].usual), shown(before), shown(after), shown(after / before, "x")])
        progress(totals[-1])
    rows = [[each, *(shown(ratios[name][each]) for name in options.names)] for each in PASSES]
    targets = []
    for each in PASSES:
        worst = max(options.names, key=lambda name: ratios[name][each])
        idle = "" if each in working or PASSES[each].verifies else " (it changed none)"
        targets.append(Target(f"{each}, at worst on {worst}{idle}", ratios[worst][each], "at most", MOST_GROWTH))
    for table in (
        Table(["All passes", "usual size", "s", f"{FACTOR} times that, s", "growth"], totals),
        Table(["Growth", *options.names], rows),
        target_table(targets),
    ):
        print(table.text(markdown=options.markdown))


if __name__ == "__main__":
    main()
