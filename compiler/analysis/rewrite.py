"""The driver for rewrite rules. It keeps the facts up to date, and records each rule that fires."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from compiler.analysis.facts import Facts
from compiler.ir import expr as e
from compiler.ir import stmt as s
from compiler.ir.expr import Expr
from compiler.ir.node import Node
from compiler.ir.visit import (
    LEAVES,
    Replacement,
    map_children,
    map_own_expressions,
    map_statements,
    map_suites,
    own_expressions,
    statements,
)

Change = Callable[[Any, Facts], Replacement | None]
_SUM_OF_PRODUCTS = (e.Add, e.Sub, e.Mul, e.Negate)
MOST_STEPS = 100  # of rewriting a result again. Real programs take under ten


@dataclass(frozen=True, eq=False)
class Rule:
    """Its function returns a node of the same meaning, or None for "does not apply". Its docstring is its law."""

    apply: Change
    classes: tuple[type[Node], ...]

    @property
    def name(self) -> str:
        return self.apply.__name__


def rule(*classes: type[Node]) -> Callable[[Change], Rule]:
    return lambda apply: Rule(apply, classes)


@lru_cache(maxsize=16)
def _by_class(rules: tuple[Rule, ...]) -> dict[type[Node], list[Rule]]:
    return {kind: [each for each in rules if kind in each.classes] for rule in rules for kind in rule.classes}


class EndlessRewriting(Exception):
    """Some rules undo each other, or one applies to its own result. That is a bug in the rules."""


class Rewriter:
    """Rewrites innermost nodes first, and each result again until no rule applies.

    Of a chain of integer `+`, `-` and `*`, rules see only the whole: they treat it as one polynomial. No rule
    sees a variable or a constant by itself.
    """

    def __init__(self, rules: Sequence[Rule], on_fire: Callable[[Rule, Node], None] | None = None) -> None:
        self._rules = _by_class(tuple(rules))
        self._settled: set[tuple[Expr, Facts]] = set()  # no rule applies anywhere in these, under those facts
        self._on_fire = on_fire
        self._fired: list[str] = []  # since the last statement was signed
        self._chain: list[str] = []  # the rules whose results are being rewritten now, oldest first

    def suite(self, suite: s.Suite, facts: Facts) -> s.Suite:
        done: list[s.Stmt] = []
        for stmt in suite:
            for new in self._statement(stmt, facts):
                done.append(new)
                if isinstance(new, s.Let):
                    facts = facts.with_let(new.var, new.value)
        return tuple(done)

    def expr(self, node: Expr, facts: Facts) -> Expr:
        if type(node) in LEAVES or (node, facts) in self._settled:
            return node
        node = self._operands(node, facts)
        if (new := self._apply(node, facts)) is not None:
            node = self.expr(new, facts)
            self._chain.pop()
        self._settled.add((node, facts))
        return node

    def _statement(self, stmt: s.Stmt, facts: Facts) -> s.Suite:
        stmt = map_own_expressions(stmt, lambda child: self.expr(child, facts))
        if self._fired:
            stmt = _signed(stmt, self._fired)
            self._fired = []
        if isinstance(stmt, s.If):
            body = self.suite(stmt.body, facts.assuming(stmt.condition))
            orelse = self.suite(stmt.orelse, facts.assuming(stmt.condition, False)) if stmt.orelse else ()
            stmt = stmt if (body, orelse) == (stmt.body, stmt.orelse) else stmt.replace(body=body, orelse=orelse)
        else:
            stmt = map_suites(stmt, lambda inner: self.suite(inner, _inside(stmt, facts)))
        new = self._apply(stmt, facts)
        if new is None:
            return (stmt,)
        suite = new if isinstance(new, tuple) else (new,)
        if self._fired:
            suite = _sign_changes(stmt, suite, self._fired.pop())
        suite = self.suite(suite, facts)
        self._chain.pop()
        return suite

    def _operands(self, node: Expr, facts: Facts) -> Expr:
        if isinstance(node, _SUM_OF_PRODUCTS) and node.dtype.is_integer:
            return map_children(node, lambda part: self._in_chain(part, facts))
        match node:
            case e.Select(condition, when_true, when_false):
                test = self.expr(condition, facts)
                a, b = self.expr(when_true, facts.assuming(test)), self.expr(when_false, facts.assuming(test, False))
                unchanged = (test, a, b) == (condition, when_true, when_false)
                return node if unchanged else node.replace(condition=test, when_true=a, when_false=b)
            case e.And(left, right) | e.Or(left, right):
                a = self.expr(left, facts)
                b = self.expr(right, facts.assuming(a, isinstance(node, e.And)))
                return node if (a, b) == (left, right) else node.replace(left=a, right=b)
        return map_children(node, lambda part: self.expr(part, facts))

    def _in_chain(self, part: Expr, facts: Facts) -> Expr:
        return self._operands(part, facts) if type(part) in _SUM_OF_PRODUCTS else self.expr(part, facts)

    def _apply(self, node: Node, facts: Facts) -> Any:
        for each in self._rules.get(type(node), ()):
            if (new := each.apply(node, facts)) is not None:
                self._chain.append(each.name)
                if len(self._chain) > MOST_STEPS:
                    names = ", ".join(dict.fromkeys(self._chain[-MOST_STEPS // 2 :]))
                    raise EndlessRewriting(f"after {MOST_STEPS} steps these rules still apply: {names}")
                if self._on_fire:
                    self._on_fire(each, node)
                    self._fired.append(each.name)
                return new
        return None


def _signed(stmt: s.Stmt, rules: Sequence[str]) -> s.Stmt:
    """The names go into the origin, since that is what a statement keeps however it is rebuilt later."""
    return stmt.replace(origin=replace(stmt.origin, rules=tuple(dict.fromkeys([*stmt.origin.rules, *rules]))))


def _sign_changes(old: s.Stmt, new: s.Suite, rule_name: str) -> s.Suite:
    """Signs what took the place of `old`, and each statement within that whose own expressions are new."""
    known = {part for stmt in statements(old) for part in own_expressions(stmt)}

    def sign(stmt: s.Stmt) -> s.Stmt:
        return stmt if known.issuperset(own_expressions(stmt)) else _signed(stmt, [rule_name])

    return tuple(_signed(map_suites(stmt, lambda inner: map_statements(inner, sign)), [rule_name]) for stmt in new)


def _inside(stmt: s.Stmt, facts: Facts) -> Facts:
    if isinstance(stmt, s.For):
        return facts.with_loop(stmt)
    if isinstance(stmt, s.Block):
        facts = facts.assuming(stmt.predicate)
        for axis in stmt.axes:
            facts = facts.with_let(axis.var, axis.value)
    return facts
