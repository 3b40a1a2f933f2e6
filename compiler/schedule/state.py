"""A function being scheduled, and the trace of what has been done to it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from compiler.analysis.accesses import Access, PlaceFinder, Position, by_buffer
from compiler.analysis.facts import Facts
from compiler.ir.expr import Buffer, Var
from compiler.ir.module import LoopFunction
from compiler.ir.origin import Origin, join_origins
from compiler.ir.printer.expressions import quoted
from compiler.ir.signature import size_vars
from compiler.ir.stmt import Allocate, Block, For, Stmt, Suite
from compiler.ir.visit import declared, find, map_statements, map_suites, statements, suites
from compiler.ir.writer import Names
from compiler.schedule.domains import runs_once_at_each_point

Args = ParamSpec("Args")
Result = TypeVar("Result")


class Refusal(Exception):
    """A primitive would change what the function computes, or does not fit it."""

    code = "illegal-schedule"

    def __init__(self, reason: str, fix: str, related: Sequence[tuple[Origin, str]] = ()) -> None:
        super().__init__(reason)
        self.reason, self.fix, self.related = reason, fix, related


class NotSupported(Refusal):
    """TVM would do it."""

    code = "unsupported"


@dataclass(frozen=True)
class BlockName:
    """Stands for a block while the tree around it is rebuilt. A loop is stood for by its variable."""

    name: str


@dataclass(frozen=True)
class Step:
    primitive: str
    call: str
    line: int | None  # in the user's schedule
    before: LoopFunction
    after: LoopFunction


@dataclass(frozen=True)
class Remark:
    """A decision of the default schedule, to follow "In `function`, ..."."""

    text: str
    origin: Origin
    declined: bool = False
    while_exists: str | None = None  # a block. If a later step removes it, the remark is no longer true


class _Latest(Generic[Result]):
    """An answer about a body, kept until another body is asked about."""

    def __init__(self, question: Callable[[Suite], Result]) -> None:
        self._question = question
        self._body: Suite = ()
        self._answer = question(())

    def of(self, body: Suite) -> Result:
        if body is not self._body:
            self._body, self._answer = body, self._question(body)
        return self._answer


class Schedule:
    def __init__(self, function: LoopFunction, foreseen: frozenset[str] = frozenset()) -> None:
        self.function = self.original = with_distinct_block_names(function)
        self.steps: list[Step] = []
        self.remarks: list[Remark] = []
        self.line: int | None = None  # of the user's schedule, for the steps to come
        self.renamed: dict[str, str] = {}  # a handle follows its block when a primitive gives it another name
        self.group_wide: set[str] = set()  # the loops given to work-items so far, and the buffers made shared
        self.foreseen = foreseen  # the same, for steps still to come
        self.refilled: set[str] = set()  # buffers of which each iteration around all their uses fills what it reads
        self.fused_from: dict[str, list[str]] = {}
        self.facts = Facts.of(function, trusting=True)  # what holds throughout
        self._finder = PlaceFinder(self.facts)
        self._accesses, self._places = _Latest(self._finder.accesses), _Latest(self._finder.places)
        self._uses = _Latest(lambda body: by_buffer(self._accesses.of(body)))
        self._named, self._paths = _Latest(_loops_and_blocks), _Latest(_paths)
        self.reserved: set[str] = set()  # the names in the whole function, while a section of it stands in its place

    def decline(self, about: Stmt, what: str, why: str, while_exists: str | None = None) -> None:
        """Records something that was not done, and the reason."""
        self.remarks.append(Remark(f"{what}: {why}.", about.origin, True, while_exists))

    def standing_remarks(self) -> list[Remark]:
        blocks = {None, *self.renamed, *(block.name for block in find(self.function.body, Block))}
        return [remark for remark in self.remarks if remark.while_exists in blocks]

    def loop(self, var: Var) -> For:
        if not isinstance(found := self._named.of(self.function.body).get(var), For):
            raise Refusal(f"the loop `{var.name}` no longer exists", "Use the loops that the earlier step returned.")
        return found

    def block(self, handle: BlockName) -> Block:
        name = handle.name
        while name in self.renamed:
            name = self.renamed[name]
        if not isinstance(found := self._named.of(self.function.body).get(name), Block):
            names = ", ".join(f"`{block.name}`" for block in find(self.function.body, Block))
            fix = f"The blocks are {names}." if names else 'Wrap the computation in `with T.block("name"):`.'
            raise Refusal(f"`{self.function.name}` has no block `{handle.name}`", fix)
        return found

    def uses(self, buffer: Buffer) -> list[Access]:
        return self._uses.of(self.function.body).get(buffer, [])

    @property
    def accesses(self) -> list[Access]:
        return self._accesses.of(self.function.body)

    def path(self, stmt: Stmt) -> Suite:
        """The statements around one, and then itself. This is quicker to find than the rest of its place."""
        return self._paths.of(self.function.body)[stmt]

    def place(self, stmt: Stmt) -> Position:
        """What surrounds a statement. The path ends in the statement itself."""
        return self._places.of(self.function.body)[stmt]

    @functools.cached_property
    def irregular(self) -> set[str]:
        """The blocks whose axes do not tell the truth about where they run, so that their loops cannot be remade.

        It is settled on the function as written, where bindings are simple. Every primitive then keeps it true.
        """
        places, blocks = self._finder.places(self.original.body), find(self.original.body, Block)
        return {block.name for block in blocks if not runs_once_at_each_point(block, places[block], self.original)}

    def fresh_name(self, hint: str, near: Stmt | None = None) -> str:
        """A name that nothing in the function has; or, for a loop, that nothing around or inside a statement has."""
        body = self.function.body
        taken = {each.name for each in (*self.function.params, *size_vars(self.function))}
        if near is None:
            taken |= {block.name for block in find(body, Block)} | self.renamed.keys()
        scope = statements(body) if near is None else (*self.path(near), *statements(near), *find(body, Allocate))
        names = Names(taken | {each.name for stmt in scope for each in declared(stmt)})
        name = names.fresh(hint)
        while near is None and name in self.reserved:
            name = names.fresh(hint)
        return name

    def replace(self, old: Stmt, new: Stmt | Suite) -> None:
        self.replace_run((old,), new if isinstance(new, tuple) else (new,))

    def replace_run(self, old: Suite, new: Suite) -> None:
        """Replaces statements that stand next to each other."""
        around = self._paths.of(self.function.body).get(old[0], ())

        def visit(suite: Suite) -> Suite:
            if old[0] in suite:
                position = suite.index(old[0])
                return suite[:position] + new + suite[position + len(old) :]
            return tuple(map_suites(stmt, visit) if stmt in around else stmt for stmt in suite)

        self.function = self.function.replace(body=visit(self.function.body))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Undoes the steps taken inside if one of them is refused. The refusal is passed on."""
        function, count, renamed, refilled = self.function, len(self.steps), dict(self.renamed), set(self.refilled)
        said, irregular = len(self.remarks), set(self.irregular)
        try:
            yield
        except Refusal:
            self.function, self.renamed, self.refilled, self.irregular = function, renamed, refilled, irregular
            del self.steps[count:], self.remarks[said:]
            raise

    def allows(self, step: Callable[[], object]) -> bool:
        """Takes the step, and undoes it."""
        is_taken = False
        with suppress(Refusal), self.attempt():
            step()
            is_taken = True
            raise Refusal("it was only a trial", "")
        return is_taken


def _loops_and_blocks(body: Suite) -> dict[Var | str, Stmt]:
    """By their variables and their names."""
    named: dict[Var | str, Stmt] = {}
    for stmt in statements(body):
        if isinstance(stmt, (For, Block)):
            named.setdefault(stmt.var if isinstance(stmt, For) else stmt.name, stmt)
    return named


def _paths(body: Suite) -> dict[Stmt, Suite]:
    paths: dict[Stmt, Suite] = {stmt: (stmt,) for stmt in body}
    for stmt in statements(body):
        for suite in suites(stmt):
            for inner in suite:
                paths[inner] = (*paths[stmt], inner)
    return paths


def primitive(change: Callable[Concatenate[Schedule, Args], Result]) -> Callable[Concatenate[Schedule, Args], Result]:
    """Makes each use of a function one step of the trace. A refused use leaves the schedule as it was."""

    @functools.wraps(change)
    def apply(sch: Schedule, /, *args: Args.args, **keywords: Args.kwargs) -> Result:
        before, count = sch.function, len(sch.steps)
        with sch.attempt():
            result = change(sch, *args, **keywords)
        listed = [*map(_spell, args), *(f"{name}={_spell(value)}" for name, value in keywords.items())]
        results: list[Any] = result if isinstance(result, list) else [] if result is None else [result]
        names = [re.sub(r"\W", "_", each.name) for each in results]
        targets = f"{', '.join(names)} = " if results else ""
        sch.steps[count:] = [
            Step(
                change.__name__, f"{targets}sch.{change.__name__}({', '.join(listed)})", sch.line, before, sch.function
            )
        ]
        return result

    return apply


def _spell(value: Any) -> str:
    match value:
        case Var(name):
            return name
        case BlockName(name):
            return f"sch.get_block({quoted(name)})"
        case Buffer(name) | str(name):
            return quoted(name)
        case [Stmt(), *_]:
            lines = join_origins(stmt.origin for stmt in statements(tuple(value))).lines or [0]
            return quoted(f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]}-{lines[-1]}")
        case [*items]:
            inner = ", ".join(map(_spell, items))
            return f"({inner})" if isinstance(value, tuple) else f"[{inner}]"
    return str(value)


def with_distinct_block_names(function: LoopFunction) -> LoopFunction:
    names = Names()

    def rename(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block) and (name := names.fresh(stmt.name)) != stmt.name:
            return stmt.replace(name=name)
        return stmt

    body = map_statements(function.body, rename)
    return function if body == function.body else function.replace(body=body)
