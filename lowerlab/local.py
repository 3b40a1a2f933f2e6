"""A whole job on this machine, with no Redis: the workers' two steps, in the same kind of confined children."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

from compiler.common.diagnostic import DiagnosticError
from compiler.job.choose import choose_machine, needs_device, require_engine_can
from compiler.job.engines import OUR_ENGINE, InstalledEngine, choose_engine
from compiler.job.machine import Device, Machine
from compiler.job.options import Options
from compiler.job.requests import Request, Tune, will_run
from compiler.results.report import Report
from lowerlab import nvidia
from lowerlab.compilations import EarlierCompilation
from lowerlab.launchers import Launchers
from lowerlab.notices import say, warn_if_unconfined
from lowerlab.search import search_here
from lowerlab.toolchain import Drivers, remembered_drivers, set_up_bubblewrap, set_up_opencl
from tasks.built_kernels import execute_reusing
from tasks.engine_files import installed_engines
from tasks.sandbox.child import Child, ChildStopped
from tasks.sandbox.drivers import left_out
from tasks.sandbox.launcher import Launcher
from tasks.scripts import script_in_sandbox
from tasks.settings import Settings
from tasks.steps import Observer, Outcome, compile_in, shrink_in, start_engine_request
from tasks.survey import describe_host, list_devices, self_test_request
from tasks.witnesses import with_witnesses

_TEST_AGAIN = "`lowerlab devices` tests it again."


def do_job(launchers: Launchers, request: Request, observer: Observer) -> Outcome:
    """Only a job that will run may install a driver."""
    submission, name = request.submission, request.submission.options.engine
    try:
        require_engine_can(request)
        engines = [] if name == OUR_ENGINE else [choose_engine(installed_engines(), name)]
    except DiagnosticError as error:
        return Outcome(Report().stopped("rejected", error.diagnostic))
    for launcher in launchers:
        launcher.settings = Settings.from_environment().with_room_for(submission.size)
    if submission.options.script:
        return _do_script(launchers.compiling, request, observer)
    if not (earlier := EarlierCompilation(request, launchers.compiling.settings)).exists:
        launchers.compiling.start()
    with _runner(launchers.running, submission.options, will_run(request), engines) as (runner, devices, environment):
        host = describe_host(runner)
        warn_if_unconfined(runner.missing_protections)
        machines = [Machine(host=host, device=device) for device in (None, *devices)]
        try:
            machine = choose_machine(machines, submission.options)
        except DiagnosticError as error:
            return Outcome(Report().stopped("rejected", error.diagnostic))
        if isinstance(request, Tune):
            runner.close()
            start_runner = functools.partial(_warm_runner, launchers.running, environment, machine)
            return search_here(launchers.compiling.start_child, start_runner, submission, machine, observer)
        compiled = found = None if observer.wants_weights else earlier.for_machine(machine)
        if compiled is None:
            if will_run(request):
                _warm_up(runner, machine, engines)
            with launchers.compiling.start_child(engines=engines) as compiler:
                compiler.wait_until_ready()
                observer.step("Reading the program")
                compiled = compile_in(compiler, request, machine, observer)
        if compiled.bundle is None:
            return compiled
        ran = execute_reusing(runner, compiled.bundle, compiled.report, machine, observer)
        if not found:
            earlier.keep(machine, compiled, ran.report)
        ran = shrink_in(runner, request, machine, ran, observer)
        runner.close()
        start_witness = functools.partial(launchers.running.start_child, environment)
        ran = with_witnesses(ran, compiled.bundle, machine, start_witness, observer)
        return replace(ran, trace=compiled.trace, constants=compiled.constants)


def local_devices(running: Launcher) -> list[Device]:
    """Those that a job can name."""
    with _runner(running, Options(), to_run=True, engines=[]) as (_, devices, _):
        return devices


def _do_script(compiling: Launcher, request: Request, observer: Observer) -> Outcome:
    set_up_bubblewrap()
    with compiling.start_child() as child:
        machine = Machine(host=describe_host(child))
    return script_in_sandbox(request, machine, child.settings, observer)


def _warm_runner(running: Launcher, environment: dict[str, str], machine: Machine) -> Child:
    _warm_up(child := running.start_child(environment), machine, [])
    return child


def _warm_up(runner: Child, machine: Machine, engines: list[InstalledEngine]) -> None:
    """A driver's first build takes about a second, as does importing TVM. The child can spend that while we compile."""
    if machine.device:
        runner.tell(self_test_request(machine.device))
    elif engines:
        runner.tell(start_engine_request(engines[0].name))


@contextlib.contextmanager
def _runner(
    running: Launcher, options: Options, to_run: bool, engines: list[InstalledEngine]
) -> Iterator[tuple[Child, list[Device], dict[str, str]]]:
    """A child to run the job in, the devices that it can use, and the variables that offer them."""
    if not needs_device(options):
        with running.start_child(engines=engines) as child:
            yield child, [], {}
        return
    nvidia.make_device_files()
    drivers = remembered_drivers()
    if drivers or not to_run:
        environment = drivers.environment if drivers else {}
        with running.start_child(environment, engines=engines) as child:
            devices = None
            with contextlib.suppress(ChildStopped):  # set-up will find out which driver did it
                devices = _sound_devices(child, drivers)
            if devices or (devices is not None and not to_run):
                for driver in left_out(environment):
                    say(f"leaving out the OpenCL driver {driver}, which did not load. {_TEST_AGAIN}")
                if to_run and not options.device:
                    nvidia.warn_if_unused(devices)
                yield child, devices, environment
                return
    drivers, _ = set_up_opencl(running, install=to_run)  # a first run, or a driver has gone or broken since
    with running.start_child(drivers.environment, engines=engines) as child:
        yield child, _sound_devices(child, drivers), drivers.environment


def _sound_devices(child: Child, drivers: Drivers | None) -> list[Device]:
    sound = []
    for device in list_devices(child):
        if drivers and device.id in drivers.faulty:
            say(f"leaving out {device.name}, which failed its self-test. {_TEST_AGAIN}")
        else:
            sound.append(device)
    return sound
