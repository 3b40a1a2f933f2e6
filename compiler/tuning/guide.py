"""Guesses which choices are fastest: at first from the rules' estimates, and then from the trials too."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from compiler.common.arrays import Array
from compiler.job.tuning import Task

_OPENING_TRIALS = 4  # of a task, before there is anything to learn from
_OPTIMISM = 0.5  # in standard deviations of the trees' guesses


def most_promising(task: Task, times: Mapping[int, float | None], random: np.random.Generator) -> list[int]:
    """The numbers of the untried choices, best first. `times` holds the tried ones, with None for a failure."""
    untried = [number for number in random.permutation(len(task.choices)).tolist() if number not in times]
    if len(times) < _OPENING_TRIALS or not any(times.values()):
        return _opening(task, list(times), untried)
    hopes = _hopes(task, times, random)
    return sorted(untried, key=lambda number: hopes[number])


def _opening(task: Task, tried: list[int], untried: list[int]) -> list[int]:
    """The best of each rule, and then the best of the rest. Two with one estimate would teach the same thing twice."""
    ranked = sorted(untried, key=lambda number: task.estimates[number] or math.inf)
    of_each_rule: dict[str, int] = {}
    of_each_estimate: dict[float, int] = {}
    for number in tried + ranked:
        of_each_rule.setdefault(task.choices[number].rule, number)
        of_each_estimate.setdefault(task.estimates[number], number)
    of_each_estimate.pop(0, None)
    ordered = dict.fromkeys([*of_each_rule.values(), *of_each_estimate.values(), *ranked])
    return [number for number in ordered if number not in tried]


def _hopes(task: Task, times: Mapping[int, float | None], random: np.random.Generator) -> Array:
    """The logarithm of each choice's time, by a forest that has learnt how far the estimates are off.

    Where its trees disagree, a choice gets the benefit of the doubt.
    """
    from sklearn.ensemble import ExtraTreesRegressor  # it takes a second to import

    features, expected, tried = _features(task), _logarithms(task.estimates), list(times)
    slowest = max(filter(None, times.values()))
    errors = np.log([times[number] or 2 * slowest for number in tried]) - expected[tried]
    forest = ExtraTreesRegressor(48, max_features=0.5, random_state=int(random.integers(2**31)))
    guesses = np.array([tree.predict(features) for tree in forest.fit(features[tried], errors).estimators_])
    return np.asarray(expected + guesses.mean(axis=0) - _OPTIMISM * guesses.std(axis=0))


def _logarithms(estimates: list[float]) -> Array:
    """A choice with no estimate counts as the equal of the best, so that only its trials can speak against it."""
    least = min(filter(None, estimates), default=1.0)
    return np.asarray(np.log([each or least for each in estimates]))


def _features(task: Task) -> Array:
    """The decisions, and their products in pairs: a tile's area says more than either of its sides."""
    names = sorted({(choice.rule, name) for choice in task.choices for name in choice.decisions})
    table = [
        [each.decisions.get(name, -1) if each.rule == rule else -1 for rule, name in names] for each in task.choices
    ]
    values = np.array(table, np.float32)
    logs = np.log2(np.maximum(values, 0.5))
    sizes = [column for column in range(len(names)) if values[:, column].max() > 2]
    products = [logs[:, first] + logs[:, second] for first, second in combinations(sizes, 2)]
    return np.column_stack([values, *products, np.log1p(task.estimates)]).astype(np.float32)
