"""Writes down what TVM does, as events that lowerlab's `events.py` describes. It needs nothing but TVM.

    python recorder.py FOLDER SCRIPT [ARGUMENT ...]

runs a script as `python` would, and leaves the recording in FOLDER.
"""

from __future__ import annotations

import contextlib
import copy
import faulthandler
import functools
import importlib.machinery
import json
import os
import re
import runpy
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

Emit = Callable[..., None]
Functions = dict[str, Any]

MOST_STEPS = 300
_NAMELESS_GROUPS = ("sequential", "_pipeline")
_PARTS_OF_LOOP_FUNCTION = ("body", "params", "buffer_map", "ret_type", "attrs")
_KERNEL = 2  # a `calling_conv`
_NO_PRIMITIVE = re.compile(r"_|get|sample_|can_|show|copy|seed|fork_seed|work_on|remove_rv|enter_postproc")


class Recorder:
    """A pass instrument. It emits the whole program after each pass, even if the pass was given only a part of it."""

    def __init__(self, emit: Emit, folder: Path, off: list[str]) -> None:
        import tvm  # not sooner, since a script may first have to say where TVM is

        self.tvm, self.emit, self.folder, self.off = tvm, emit, folder, off
        self.saved: list[Any] = []  # constants, in the order of their files
        self.host_code: list[Any] = []  # what LLVM's generator has made
        self.prints = True
        self.thread: int | None = threading.get_ident()  # that is being recorded
        self.start_from(None, {})

    def start_from(self, module: Any, shown: dict[str, Any]) -> None:
        """The next pass will get `module`, which has been emitted with the text and the constants in `shown`."""
        self.phase: str | None = "Import"  # or None, to name it after what the passes are working on
        self.functions = {} if module is None else _with_symbols(module)  # of the whole program
        self.latest: Functions = {}  # those that the next pass should get, if it is one of the program's own
        self.running: list[dict[str, Any]] = []  # a pass that TVM runs on something else has no `given`
        self.devices: Any = None  # the program's `global_infos`, which the module of its loop functions lacks
        self.shown, self.is_split = shown, False

    def as_instrument(self) -> Any:
        def on_thread(method: Callable[..., Any]) -> Any:
            return lambda _, *given: method(*given) if self.thread == threading.get_ident() else True

        methods = {
            each.__name__: on_thread(each) for each in (self.should_run, self.run_before_pass, self.run_after_pass)
        }
        return self.tvm.instrument.pass_instrument(type("Recording", (), methods))()

    def should_run(self, module: Any, info: Any) -> bool:
        if not {info.name, info.name.rpartition(".")[2]} & {*self.off} or not self._is_own(module):
            return True
        self.emit(event="stage", name=info.name, groups=self._groups(module), disabled=True)
        return False

    def run_before_pass(self, module: Any, info: Any) -> None:
        if not self._is_own(module) or info.name.endswith(".Filter"):  # that only picks the host's or a device's half
            self.is_split |= not self.running and self.phase is None
            self.running.append({"name": info.name})
            return
        self.latest = by_name(module)
        is_group = info.name in _NAMELESS_GROUPS  # even if it runs none of its passes
        entry = {"name": info.name, "groups": self._groups(module), "given": {*self.latest}, "is_group": is_group}
        for outer in self.running:
            outer["is_group"] = True
        self.running.append(entry | {"began": time.perf_counter()})
        if not is_group:
            self.emit(event="begin", name=info.name)

    def run_after_pass(self, module: Any, info: Any) -> None:
        while (entry := self.running.pop())["name"] != info.name:
            pass  # that one raised an error, which this one caught
        if "given" in entry:
            ms = 0.0 if entry["is_group"] else (time.perf_counter() - entry["began"]) * 1000
            self.add_stage(info.name, entry["groups"], module, entry["given"], ms, only_if_changed=entry["is_group"])

    def add_stage(
        self, name: str, groups: list[str], module: Any, given: set[str], ms: float, only_if_changed: bool = False
    ) -> None:
        before, self.latest = self.whole(), by_name(module)
        self.functions = {name: pair for name, pair in self.functions.items() if name not in given}
        self.functions |= _with_symbols(module)
        self.devices = module.global_infos or self.devices
        changes: dict[str, Any] = {}
        if self.prints and not (self.shown and _addresses(before) == _addresses(self.whole())):
            text = _printed(self.tvm.IRModule(dict(self.functions.values()), module.attrs, self.devices))
            if (shown := {"text": text, "constants": self._constants(text)}) != self.shown:
                self.shown = changes = shown
        if changes or not only_if_changed:
            self.emit(event="stage", name=name, groups=groups, ms=ms, **changes)

    def whole(self) -> Functions:
        return {name: function for name, (_, function) in self.functions.items()}

    def watch_code_generators(self, undoing: contextlib.ExitStack) -> None:
        """A source is emitted as soon as it exists, since the next generator may fail."""

        def generate(name: str, build: Any, module: Any, target: Any) -> Any:
            if self.running or self.thread != threading.get_ident():
                return build(module, target)
            self.emit(event="begin", name=name)
            code, kind = build(module, target), name.rpartition(".")[2]
            form = "ll" if kind == "llvm" else ""
            self.emit(event="source", kind=kind, form=form, text=code.inspect_source(form))
            self.host_code += [code] * (kind == "llvm")
            return code

        for name in (f"target.build.{kind}" for kind in self.tvm.target.Target.list_kinds()):
            if (build := self.tvm.get_global_func(name, allow_missing=True)) is not None:
                self.tvm.register_global_func(name, functools.partial(generate, name, build), override=True)
                undoing.callback(self.tvm.register_global_func, name, build, override=True)

    def _is_own(self, module: Any) -> bool:
        """FoldConstant, for one, builds little programs of its own, with every pass."""
        is_within_own = all("given" in each for each in self.running)
        return not self.running or (is_within_own and are_same(self.latest, by_name(module)))

    def _groups(self, module: Any) -> list[str]:
        functions = by_name(module).values()
        if self.phase:
            phase = self.phase
        elif any(isinstance(each, self.tvm.relax.Function) for each in functions):
            phase = "Graph"
        elif self.is_split:
            has_kernels = any(each.attrs.get("calling_conv") == _KERNEL for each in functions)
            phase = "Device code" if has_kernels else "Host code"
        else:
            phase = "Loops"
        return [phase, *(each["name"] for each in self.running if each["name"] not in _NAMELESS_GROUPS)]

    def _constants(self, text: str) -> list[str]:
        """The file of each constant that the text calls `metadata[...][N]`. TVM numbers them as it prints them."""
        found: list[Any] = []

        def notice(node: Any) -> None:
            tensor = self._tensor_of(node)
            if tensor is not None and not _is_spelt_out(tensor) and not any(node.same_as(each) for each in found):
                found.append(node)

        for name in re.findall(r"(?m)^    def (\w+)\(", text) if "metadata[" in text else ():
            if isinstance(function := self.functions.get(name, (None, None))[1], self.tvm.relax.Function):
                self.tvm.relax.analysis.post_order_visit(function, notice)
        return [self._file_of(self._tensor_of(node)) for node in found]

    def _tensor_of(self, node: Any) -> Any:
        """A constant has `data` up to 0.26, and `value` from then on."""
        held = getattr(node, "data" if type(node).__name__ == "Constant" else "value", None)
        return held if isinstance(held, self.tvm.runtime.Tensor) else None

    def _file_of(self, tensor: Any) -> str:
        number = next((at for at, each in enumerate(self.saved) if each.same_as(tensor)), len(self.saved))
        path = self.folder / f"constant{number}.npy"
        if number == len(self.saved):
            self.saved.append(tensor)
            with path.open("wb") as file:
                save_array(file, tensor.numpy())
        return path.name


def save_array(file: Any, array: Any) -> None:
    """As `numpy.save`, which would lose a type that NumPy lacks, such as bfloat16."""
    import numpy  # which TVM needs too

    numpy.lib.format.write_array_header_1_0(
        file, {"descr": array.dtype.name, "fortran_order": False, "shape": array.shape}
    )
    file.write(array.tobytes())


def by_name(module: Any) -> Functions:
    return {symbol.name_hint: function for symbol, function in module.functions.items()}


def are_same(ones: Functions, others: Functions) -> bool:
    return ones.keys() == others.keys() and all(function.same_as(others[name]) for name, function in ones.items())


def _addresses(functions: Functions) -> dict[str, list[int]]:
    """Of their parts. Half of the passes only copy a loop function, and printing is what takes the time."""

    def parts(function: Any) -> list[Any]:
        is_loops = type(function).__name__ == "PrimFunc"
        return [getattr(function, name, None) for name in _PARTS_OF_LOOP_FUNCTION] if is_loops else [function]

    return {name: [0 if each is None else each.__chandle__() for each in parts(functions[name])] for name in functions}


def _with_symbols(module: Any) -> dict[str, tuple[Any, Any]]:
    return {symbol.name_hint: (symbol, function) for symbol, function in module.functions.items()}


def _printed(module: Any) -> str:
    try:
        return str(module.script())
    except Exception as error:  # which must not stop a compilation that would have gone on
        return f"# TVM cannot print this stage: {str(error)[:500]!r}\n"


def _is_spelt_out(tensor: Any) -> bool:
    """Whether TVM prints it as `R.const(...)`. An unsigned number goes into the metadata, like any array."""
    return not tensor.shape and bool(re.fullmatch(r"int(8|16|32|64)|float(16|32|64)|bool", str(tensor.dtype)))


class ScriptWatcher(contextlib.ExitStack):
    """While it is entered, each importer, pass, schedule primitive and build that the script calls is a *step*."""

    def __init__(self, folder: Path, script: str) -> None:
        super().__init__()
        self.folder, self.script, self.process = folder, script, os.getpid()
        self.steps = 0
        self.outputs: list[tuple[int, Functions, dict[str, Any]]] = []  # of the steps that gave a module, as shown
        self.passes: dict[str, Any] = {}  # by name: the last that the script used
        self.wrapped: dict[int, Any] = {}  # by the id of the function that each stands for
        self.watching: dict[str, Callable[[Any], None]] = {
            "tvm": self._watch_tvm,
            "tvm.relax.frontend.onnx": lambda module: self._wrap(module, "from_onnx", self._importer),
            "tvm.relax.frontend.torch": lambda module: self._wrap(module, "from_exported_program", self._importer),
        }

    def __enter__(self) -> ScriptWatcher:
        self.events = self.enter_context(open(self.folder / "events.jsonl", "a", encoding="utf-8"))
        for name in [name for name in self.watching if name in sys.modules]:
            self.watching.pop(name)(sys.modules[name])
        sys.meta_path.insert(0, self)
        self.callback(sys.meta_path.remove, self)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, frames: Any) -> None:
        if isinstance(error, Exception):
            self.emit(event="uncaught", **described(error), line=self._line(traceback.extract_tb(frames)))
        self.process = 0
        super().__exit__(kind, error, frames)

    def emit(self, **event: Any) -> None:
        if os.getpid() == self.process:
            print(json.dumps(event), file=self.events, flush=True)

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """As a finder, it lets the script import TVM when and from where it will, and begins to watch just after."""
        if name not in self.watching:
            return None
        others = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, others), None)
        if spec and spec.origin:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), self.watching.pop(name, id)(module))
        return spec  # type: ignore[no-any-return]

    def build_if_idle(self, names: dict[str, Any]) -> None:
        """A script that only makes modules has no pass to show, so the last of them is built for it."""
        kinds = () if self.steps or "tvm" in self.watching else (self.tvm.IRModule, self.tvm.tirx.PrimFunc)
        for name in [name for name, value in names.items() if isinstance(value, kinds)][-1:]:
            self.emit(event="unasked", name=name)
            with contextlib.suppress(Exception):  # which the step has recorded
                self.tvm.compile(names[name], "llvm")

    def _watch_tvm(self, _: Any) -> None:
        import tvm

        if not hasattr(tvm, "tirx"):
            raise ImportError(f"lowerlab records TVM 0.25 or newer, and this Python has {tvm.__version__}.")
        import tvm.relax
        import tvm.s_tir

        self.emit(event="ready", version=tvm.__version__)
        self.tvm, self.recorder = tvm, Recorder(self.emit, self.folder, [])
        self.recorder.thread, self.thread = None, threading.get_ident()
        self.recorder.watch_code_generators(self)
        instrument, context = self.recorder.as_instrument(), tvm.transform.PassContext

        def with_instrument(make: Any, own: Any, *given: Any, **named: Any) -> None:
            named |= dict(zip(["opt_level", "required_pass", "disabled_pass", "instruments", "config"], given))  # noqa: B905
            make(own, **named | {"instruments": [*(named.get("instruments") or ()), instrument]})

        def sequence(make: Any, own: Any, passes: Any = None, *given: Any, **named: Any) -> None:
            make(own, passes, *given, **named)
            self.passes |= {each.info.name: each for each in passes or ()}

        current = context.current()
        self.callback(current.override_instruments, [*(current.instruments or ())])
        self._wrap(context, "__init__", with_instrument)
        self._wrap(
            context,
            "override_instruments",
            lambda call, own, instruments: call(own, [*(instruments or ()), instrument]),
        )
        current.override_instruments(current.instruments)
        self._wrap(tvm.transform.Sequential, "__init__", sequence)
        self._wrap(tvm.transform.Pass, "__call__", self._pass)
        for package in (tvm.relax, tvm.relax.vm_build, tvm.tirx):
            self._wrap(package, "build", self._build)
        for name, member in list(vars(tvm.s_tir.Schedule).items()):
            if callable(member) and not _NO_PRIMITIVE.match(name):
                self._wrap(tvm.s_tir.Schedule, name, self._primitive)

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` is given what it takes the place of, and then the arguments."""
        plain = getattr(owner, name)

        @functools.wraps(plain)
        def wrapped(*given: Any, **named: Any) -> Any:
            """The script may have imported this, and may call it after the recording has ended."""
            return wrapper(plain, *given, **named) if self.process else plain(*given, **named)

        setattr(owner, name, wrapped)
        self.callback(setattr, owner, name, plain)
        self.wrapped[id(plain)] = wrapped

    def _pass(self, call: Any, own: Any, mod: Any) -> Any:
        self.passes[own.info.name] = own
        return self._step("pass", own.info.name, mod, lambda: call(own, mod))

    def _build(self, call: Any, mod: Any, target: Any = None, *given: Any, **named: Any) -> Any:
        return self._step("build", "build", mod, lambda: call(mod, target, *given, **named), target=target)

    def _primitive(self, call: Any, own: Any, *given: Any, **named: Any) -> Any:
        name = f"sch.{call.__name__}"
        return self._step("schedule", name, own.mod, lambda: call(own, *given, **named), lambda _: own.mod)

    def _importer(self, call: Any, *given: Any, **named: Any) -> Any:
        file = self.folder / f"model{self.steps}"
        with contextlib.suppress(Exception):  # then there is only TVM's word for what the model means
            model = [*given, *named.values()][0]
            if call.__name__ == "from_onnx":
                shapes = given[1] if given[1:] else named.get("shape_dict")
                file.write_bytes(_with_shapes(model, shapes or {}).SerializeToString())
            else:
                with file.open("wb") as stream:
                    sys.modules["torch"].export.save(model, stream)
        return self._step("import", call.__name__, None, lambda: call(*given, **named), lambda module: module)

    def _step(self, kind: str, name: str, given: Any, call: Any, made: Any = None, target: Any = None) -> Any:
        """Unless its passes show what it does, `made` takes the module from the result of the call."""
        tvm, recorder = self.tvm, self.recorder
        given = tvm.IRModule.from_expr(given) if isinstance(given, tvm.tirx.PrimFunc) else given
        is_of_script = recorder.thread is None and threading.get_ident() == self.thread
        if not is_of_script or not (kind == "import" or isinstance(given, tvm.IRModule)):
            return call()
        if self.steps >= MOST_STEPS:
            self.emit(event="full")
            return call()
        after, target = self._step_that_gave(given), target or tvm.target.Target.current(True)
        self._begin(kind=kind, name=name, after=after, target=str(target or ""))
        recorder.phase = {"pass": "Your script", "schedule": "Schedule", "import": "Import"}.get(kind)
        recorder.running = [{"name": name}] if made else []  # the passes that it runs are not the program's
        recorder.thread, began = self.thread, time.perf_counter()
        try:
            result = call()
        except Exception as error:
            self.emit(event="error", **described(error))
            raise
        finally:
            recorder.thread, recorder.host_code = None, []
        if made:
            ms = (time.perf_counter() - began) * 1000
            recorder.add_stage(name, [str(recorder.phase)], made(result), {*recorder.functions}, ms)
        self.emit(event="done")
        self.outputs += [(self.steps - 1, recorder.whole(), recorder.shown)] * (kind != "build")
        return result

    def _step_that_gave(self, module: Any) -> int | None:
        """If none did, the script has made this module or changed it, and that becomes a step."""
        self.recorder.start_from(None, {})
        if module is None:
            return None
        for number, functions, shown in self.outputs[::-1]:
            if are_same(functions, by_name(module)):
                self.recorder.start_from(module, shown)
                return number
        self._begin(kind="program", name="Script", after=None)
        self.recorder.add_stage("Script", ["Source"], module, set(), 0.0)
        self.emit(event="done")
        self.outputs.append((self.steps - 1, by_name(module), self.recorder.shown))
        return self.steps - 1

    def _begin(self, **fields: Any) -> None:
        self.emit(event="step", line=self._line(traceback.extract_stack()), **fields)
        self.steps += 1

    def _line(self, frames: traceback.StackSummary) -> int | None:
        return next((each.lineno for each in reversed(frames) if each.filename == self.script), None)


def _with_shapes(model: Any, shapes: dict[str, Any]) -> Any:
    """An ONNX model as the script has told TVM to read it."""
    model = copy.deepcopy(model) if shapes else model
    for value in (each for each in model.graph.input if each.name in shapes):
        shape = value.type.tensor_type.shape
        shape.Clear()
        for size in shapes[value.name]:
            shape.dim.add(**{"dim_value": int(size)} if str(size).isdigit() else {"dim_param": str(size)})
    return model


def described(error: BaseException) -> dict[str, str]:
    """Its traceback is as it would be without this file."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [each for each in shown.stack if each.filename != __file__ and "runpy" not in each.filename]
    return {"kind": type(error).__name__, "message": str(error), "traceback": "".join(shown.format())}


def run_script(watcher: ScriptWatcher, arguments: list[str]) -> None:
    sys.argv, sys.path[0] = [watcher.script, *arguments], os.path.dirname(os.path.realpath(watcher.script))
    with watcher:
        watcher.build_if_idle(runpy.run_path(watcher.script, run_name="__main__"))


if __name__ == "__main__":
    faulthandler.enable()
    try:
        run_script(ScriptWatcher(Path(sys.argv[1]).absolute(), os.path.abspath(sys.argv[2])), sys.argv[3:])
    except Exception as uncaught:
        sys.exit(described(uncaught)["traceback"].rstrip())
