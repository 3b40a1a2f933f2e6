"""Follows the module through a script's statements, to learn which passes and schedules it goes through.

Whatever does not touch the module is passed over. Whatever does, and cannot be followed, is refused: a report on the
module without that step would be about a program that the script's author never meant.
"""

from __future__ import annotations

import ast
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from compiler.frontends.script import passes
from compiler.frontends.script.calls import Calls
from compiler.frontends.script.slices import mentioned, with_what_they_need
from compiler.frontends.script.steps import PassCall, Script, ScriptSchedule, Step
from compiler.frontends.script.values import Member, ModuleAfter, Passes, Scheduling, Value, holds_passes, module_among
from compiler.frontends.tvmscript.script import is_definition, lines_of
from compiler.frontends.tvmscript.source import Source
from compiler.ir.origin import Origin, Span, fault, unsupported
from compiler.job.diagnostic import DiagnosticError

MOST_STATEMENTS, MOST_PASSES, DEEPEST_CALL = 20_000, 200, 20

_STEPS = ("pass", "sequence", "pipeline", "schedule")
_STEP_IN_TEXT = re.compile(r"\s*([\w, *]+=\s*)?(sch\.(?!mod|trace|show)\w+|[\w.]*\b(Schedule|transform\.[A-Z]\w+))\(")
_PLAINLY = "Write it on a line of its own, as in `mod = relax.transform.FuseOps()(mod)`, or delete it."

_Names = ChainMap[str, Value]


def read_steps(source: Source, text: str) -> Script:
    try:
        _refuse_skipped_steps(source, text)
        return _Follower(source).script()
    except DiagnosticError as error:
        return Script(refusal=error, lines=frozenset([error.diagnostic.line or 0]))


def _refuse_skipped_steps(source: Source, text: str) -> None:
    """Code in a block that Python cannot parse is taken for prose. A traceback may quote a step, though."""
    lines = ["", *text.split("\n")]
    for number in source.skipped:
        if _STEP_IN_TEXT.match(lines[number]) and not re.match(r'\s*File ["/]', lines[number - 1]):
            origin = Origin((Span(number, 1, number, len(lines[number]) + 1),))
            message = "This looks like a step of the script, but the code around it cannot be read as Python."
            raise fault(origin, "syntax", message, "Correct this block, or delete it.")


class _Follower:
    def __init__(self, source: Source) -> None:
        self.source, self.calls = source, Calls(source.tree)
        self.functions: dict[str, ast.FunctionDef] = {}
        self.entered: set[ast.FunctionDef] = set()
        self.executed: list[ast.stmt] = []
        self.schedulings: list[Scheduling] = []
        self.results: list[tuple[Step, ...]] = []  # all that the module became
        self.built: list[tuple[Step, ...]] = []
        self.followed: set[ast.Call] = set()
        self.lines: set[int] = set()
        self.context: ast.Call | None = None  # the `PassContext` around the statement in hand
        self.doubt: ast.stmt | None = None  # an `if` or a loop around it, which may or may not get there
        self.depth = self.count = 0

    def script(self) -> Script:
        names: _Names = ChainMap()
        self.suite(self.source.tree.body, names)
        called = {node.id for node in ast.walk(self.source.tree) if isinstance(node, ast.Name)}
        for name, function in list(self.functions.items()):  # a test, or the `apply_trace(sch)` that TVM prints
            if name not in called:
                self.enter(function, {}, names)
        for call in _calls_in(self.source.tree):
            if self.calls.kind(call) in _STEPS and call not in self.followed:
                raise unsupported(self.source.origin(call), "the way in which the script uses this", _PLAINLY)
        for each in self.schedulings:
            schedule = each.schedule
            schedule.statements = with_what_they_need(each.uses, self.executed, self.functions, schedule.names)
            self.lines.update(line for stmt in schedule.statements for line in lines_of(stmt))
        steps = self.only_result()
        is_built = not steps or isinstance(steps[-1], ScriptSchedule) or steps in map(_taken, self.built)
        return Script(steps, is_built, frozenset(self.lines))

    def only_result(self) -> tuple[Step, ...]:
        results = list(map(_taken, self.results))
        longest = max(results, key=len, default=())
        for steps in results:
            for ours, other in zip(longest, steps, strict=False):
                if ours != other and not (_name_of(ours) and _name_of(ours) == _name_of(other)):
                    first, second = sorted((ours.origin, other.origin), key=lambda origin: origin.lines)
                    message = "Here the script takes the module a second way, and only one can be followed."
                    fix = "Keep the steps that you want to see, and delete the others."
                    raise fault(second, "unsupported", message, fix, [(first, "This is the first.")])
        return longest

    def suite(self, body: list[ast.stmt], names: _Names) -> ast.Return | None:
        """The `return` that ends it, if one does."""
        for stmt in body:
            self.count += 1
            if self.count > MOST_STATEMENTS:
                message = f"Following the script takes more than {MOST_STATEMENTS:,} statements."
                raise fault(self.source.origin(stmt), "limit-exceeded", message, "Shorten it.")
            if ending := self.statement(stmt, names):
                return ending
        return None

    def statement(self, stmt: ast.stmt, names: _Names) -> ast.Return | None:
        match stmt:
            case ast.FunctionDef() | ast.ClassDef():
                self.define(stmt, names)
            case ast.With(items, body):
                contexts = (each.context_expr for each in items if isinstance(each.context_expr, ast.Call))
                context = next((each for each in contexts if self.calls.kind(each) == "context"), self.context)
                with self.setting("context", context):
                    return self.suite(body, names)
            case ast.Try(body, _, orelse, finalbody):
                return self.suite([*body, *orelse, *finalbody], names)
            case ast.If(test, body) if ast.unparse(test) == "__name__ == '__main__'":
                return self.suite(body, names)
            case ast.Return():
                return stmt
            case _ if scheduling := self.scheduling_changed_by(stmt, names):
                self.record(scheduling, stmt)
            case ast.For(target, ast.Name() | ast.List() | ast.Tuple() as items, body) if self.drives(stmt, names) and (
                isinstance(listed := self.value(items, names), list)
            ):
                for item in list(listed):
                    self.assign(target, item, names)
                    self.suite(body, names)
            case ast.If() | ast.For() | ast.While():
                with self.setting("doubt", stmt), self.setting("executed", []):
                    self.suite([*stmt.body, *stmt.orelse], names)
                self.executed.append(stmt)
            case _:
                self.simple_statement(stmt, names)
        return None

    def define(self, stmt: ast.FunctionDef | ast.ClassDef, names: _Names) -> None:
        self.executed.append(stmt)
        if is_definition(stmt):
            names[stmt.name] = ModuleAfter()
        elif any(ast.unparse(each).partition("(")[0].endswith("_pass") for each in stmt.decorator_list):
            written = PassCall(stmt.name, self.source.origin(stmt), is_custom=True)
            names[stmt.name] = Passes((Member(written),))
        elif isinstance(stmt, ast.FunctionDef):
            names[stmt.name] = self.functions[stmt.name] = stmt

    def simple_statement(self, stmt: ast.stmt, names: _Names) -> None:
        node = getattr(stmt, "value", None) or getattr(stmt, "test", None)
        followed = len(self.followed), len(self.results)
        value = self.value(node, names) if node else None
        match stmt:
            case ast.Assign(targets):
                for target in targets:
                    self.assign(target, value, names)
            case ast.AnnAssign(target):
                self.assign(target, value, names)
            case ast.AugAssign(ast.Name(name)):
                self.assign(stmt.target, _joined(names.get(name), value), names)
        self.executed.append(stmt)
        if followed != (len(self.followed), len(self.results)) or holds_passes(value):
            self.lines.update(lines_of(stmt))

    def assign(self, target: ast.expr, value: Value, names: _Names) -> None:
        match target:
            case ast.Name(name):
                if holds_passes(value) or (isinstance(value, ModuleAfter) and value.steps and not value.unread):
                    self.require_certainty(target)
                names[name] = value
                if isinstance(value, Scheduling):
                    value.schedule.names.add(name)
            case ast.Subscript(ast.Name(name)) if isinstance(value, ModuleAfter):  # `mod["main"] = function`
                names[name] = module_among([names.get(name), value])
            case ast.Tuple(parts) | ast.List(parts):
                items = value if isinstance(value, list) else [value]  # as in `mod, params = ...`
                for position, part in enumerate(parts):
                    self.assign(part, items[position] if position < len(items) else None, names)

    def scheduling_changed_by(self, stmt: ast.stmt, names: _Names) -> Scheduling | None:
        if self.drives(stmt, names) or isinstance(getattr(stmt, "value", None), ast.Name):
            return None
        used = mentioned(stmt, self.functions)
        if "sch" in used and "sch" not in names and re.search(r"\bsch\.\w+\(", ast.unparse(stmt)):
            names["sch"] = scheduling = self.start_schedule(None, stmt)  # the paste began after it was made
            scheduling.schedule.names.add("sch")
        return next((each for name in sorted(used) if isinstance(each := names.get(name), Scheduling)), None)

    def record(self, scheduling: Scheduling, stmt: ast.stmt) -> None:
        self.require_certainty(stmt)
        if scheduling.is_finished:
            construct = "a step of a schedule whose result has gone on already"
            raise unsupported(self.source.origin(stmt), construct, "Move it up, or delete it.")
        scheduling.uses.append(stmt)
        scheduling.schedule.statements.append(stmt)
        self.executed.append(stmt)

    def drives(self, node: ast.AST, names: _Names, seen: tuple[ast.AST, ...] = ()) -> bool:
        """Whether it applies passes, makes a schedule or builds, also in the functions that it calls."""
        for call in _calls_in(node):
            callee = names.get(call.func.id) if isinstance(call.func, ast.Name) else None
            if self.calls.kind(call) in (*_STEPS, "build") or isinstance(callee, Passes):
                return True
            is_new = callee not in seen and len(seen) < DEEPEST_CALL
            if isinstance(callee, ast.FunctionDef) and is_new and self.drives(callee, names, seen := (*seen, callee)):
                return True
        return isinstance(node, ast.For) and holds_passes(self.peek(node.iter, names))

    def peek(self, node: ast.expr, names: _Names) -> Value:
        if isinstance(node, ast.List | ast.Tuple):
            return [self.peek(each, names) for each in node.elts]
        return names.get(node.id) if isinstance(node, ast.Name) else None

    def value(self, node: ast.expr, names: _Names) -> Value:
        match node:
            case ast.Name(name):
                return names.get(name)
            case ast.List(parts) | ast.Tuple(parts) | ast.Dict(_, parts):
                return [item for part in parts for item in self.items(part, names)]
            case ast.BinOp(left, ast.Add(), right):
                return _joined(self.value(left, names), self.value(right, names))
            case ast.Attribute(owner, attribute):
                whole = self.value(owner, names)
                return whole.result if isinstance(whole, Scheduling) and attribute == "mod" else None
            case ast.Subscript(owner):
                return whole if isinstance(whole := self.value(owner, names), ModuleAfter) else None
            case ast.Call():
                return self.call(node, names)
        return None

    def items(self, node: ast.expr, names: _Names) -> list[Value]:
        """What one part of a list adds to it."""
        if isinstance(node, ast.Starred) and isinstance(listed := self.value(node.value, names), list):
            return listed[: MOST_PASSES + 1]
        return [self.value(node, names)]

    def call(self, node: ast.Call, names: _Names) -> Value:
        kind, path = self.calls.kind(node), self.calls.path(node)
        owner = self.value(node.func.value, names) if isinstance(node.func, ast.Attribute) else None
        callee = None if isinstance(node.func, ast.Attribute) else self.value(node.func, names)
        args = [self.value(each, names) for each in (*node.args, *(each.value for each in node.keywords))]
        first = args[0] if args else None
        if isinstance(callee, ast.FunctionDef):
            return self.call_own(callee, node, args, names)
        if isinstance(callee, Passes):
            return self.apply(callee, first, node) if args else callee
        if isinstance(owner, list) and path[-1] in ("append", "extend"):
            if holds_passes(first):
                self.require_certainty(node)
                self.lines.add(node.lineno)
            owner += first if path[-1] == "extend" and isinstance(first, list) else [first]
            del owner[MOST_PASSES + 1 :]
            return None
        match kind:
            case "pass":
                return passes.one_pass(node, path, self.source)
            case "pipeline":
                return passes.pipeline(node, path, self.source)
            case "sequence":
                made = passes.sequence(node, first, self.source)
                self.require_few(made.members, node)
                return made
            case "schedule":
                self.followed.add(node)
                return self.start_schedule(first, node)
            case "build":
                return self.build(module_among(args) or ModuleAfter(), node)
            case "wrapper":
                return module_among([owner, *args]) or (ModuleAfter() if path[-1] != "str" else None)
        if (module := module_among([owner, *args])) is None:
            return None
        if isinstance(node.func, ast.Call) and not module.unread:  # only a pass is made and then called on a module
            raise self.unread(node)
        return ModuleAfter(module.steps, self.unread(node))

    def build(self, module: ModuleAfter, call: ast.Call) -> ModuleAfter:
        if module.unread and not module.is_lowered:
            raise module.unread
        self.built.append(module.steps)
        return ModuleAfter(module.steps, self.unread(call), is_lowered=True)

    def unread(self, call: ast.Call) -> DiagnosticError:
        construct = f"what `{ast.unparse(call.func):.60}` does to the module, since a script is read and never run"
        return unsupported(self.source.origin(call), construct, "Paste the module that it gives, or delete the call.")

    def call_own(self, function: ast.FunctionDef, call: ast.Call, args: list[Value], names: _Names) -> Value:
        parameters = [each.arg for each in function.args.args]
        keys = [*parameters[: len(call.args)], *[""] * (len(call.args) - len(parameters))]
        keys += [each.arg or "" for each in call.keywords]
        nodes = [*call.args, *(each.value for each in call.keywords)]
        return self.enter(function, dict(zip(keys, zip(nodes, args, strict=True), strict=True)), names)

    def enter(self, function: ast.FunctionDef, given: dict[str, tuple[ast.expr, Value]], names: _Names) -> Value:
        """A schedule inside it may read the parameters, so each counts as an assignment."""
        if self.depth >= DEEPEST_CALL or function in self.entered:
            return None
        inner: _Names = names.new_child()
        defaults = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
        for name, (node, value) in ({arg.arg: (node, None) for arg, node in defaults} | given).items():
            self.assign(target := ast.copy_location(ast.Name(name, ast.Store()), node), value, inner)
            self.executed.append(ast.copy_location(ast.Assign([target], node), node))
        with self.setting("depth", self.depth + 1), self.setting("entered", self.entered | {function}):
            ending = self.suite(function.body, inner)
            if ending is None or ending.value is None:
                return None
            results = len(self.results)
            value = self.value(ending.value, inner)
            self.lines.update(lines_of(ending) if len(self.results) > results else ())
            return value

    def apply(self, applied: Passes, module: Value, node: ast.Call) -> ModuleAfter:
        self.require_certainty(node)
        steps = (*self.go_on_from(module).steps, *passes.calls_under(applied, self.context, self.source))
        self.require_few(steps, node)
        self.followed.update(applied.made_at)
        self.lines.update([self.context.lineno] if self.context else [])
        self.results.append(steps)
        return ModuleAfter(steps)

    def start_schedule(self, module: Value, node: ast.AST) -> Scheduling:
        self.require_certainty(node)
        scheduling = Scheduling(self.go_on_from(module), ScriptSchedule(self.source, self.source.origin(node)))
        self.require_few(scheduling.result.steps, node)
        self.schedulings.append(scheduling)
        self.results.append(scheduling.result.steps)
        return scheduling

    def go_on_from(self, value: Value) -> ModuleAfter:
        module = module_among([value]) or ModuleAfter()
        if module.unread:
            raise module.unread
        for each in self.schedulings:
            each.is_finished |= each.schedule in module.steps
        return module

    def require_certainty(self, node: ast.AST) -> None:
        if self.doubt:
            message = "Only running the script would tell whether this step is taken, or how often."
            related = [(self.source.origin(self.doubt), "It depends on this.")]
            raise fault(self.source.origin(node), "unsupported", message, "Move it out, or delete it.", related)

    def require_few(self, steps: tuple[object, ...], node: ast.AST) -> None:
        if len(steps) > MOST_PASSES:
            message = f"A script may apply up to {MOST_PASSES} passes."
            raise fault(self.source.origin(node), "limit-exceeded", message, "Apply fewer.")

    @contextmanager
    def setting(self, name: str, value: object) -> Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, value)
        yield
        setattr(self, name, before)


def _calls_in(node: ast.AST) -> Iterator[ast.Call]:
    """Those outside the program itself, and outside the passes that the script writes."""
    pending = [node]
    for each in pending:
        if isinstance(each, ast.Call):
            yield each
        if not (isinstance(each, ast.stmt) and is_definition(each)):
            pending += ast.iter_child_nodes(each)


def _taken(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """A schedule that is made and never used is no step."""
    return tuple(each for each in steps if isinstance(each, PassCall) or each.statements)


def _name_of(step: Step) -> str:
    return step.name if isinstance(step, PassCall) else ""


def _joined(first: Value, second: Value) -> Value:
    return (first + second)[: MOST_PASSES + 1] if isinstance(first, list) and isinstance(second, list) else None
