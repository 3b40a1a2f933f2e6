"""The search's decisions, on a made-up device whose times are a formula."""

import math
import statistics
from itertools import product

import pytest

from compiler.job.tuning import Choice, Task
from compiler.tuning.search import History, next_batch, verdict_of_rematch, verdict_without_rematch

SIDES = (1, 2, 4, 8, 16, 32)


def task(name="k", calls=1):
    choices = [Choice(rule="tile", decisions=dict(zip("abcd", each, strict=True))) for each in product(SIDES, repeat=4)]
    return Task(kernel=name, name=name, calls=calls, text="", choices=choices, estimates=[0] * len(choices))


def time_of(choice):
    a, b, c, d = (math.log2(value) for value in choice.decisions.values())
    return 1 + (a + b - 5) ** 2 + abs(c - 3) + d / 2


def started(*tasks, default_ms=10.0):
    history = History(tasks, [], "device")
    for each in tasks:
        history.add(history.record(each, None, ms=default_ms))
    return history


def search(history, budget, seed=0, cost=time_of, **options):
    made = []
    while batch := next_batch(history, budget, seed, **options):
        for choice in batch[1]:
            made.append(history.record(batch[0], choice, ms=cost(choice)))
            history.add(made[-1])
    return made


@pytest.mark.long
def test_learning_beats_chance():
    def best(seed, guided):
        return min(each.ms for each in search(started(task()), 32, seed, guided=guided))

    guided, blind = (statistics.median(best(seed, guided) for seed in range(5)) for guided in (True, False))
    assert guided < blind


@pytest.mark.parametrize("size", [1, 4])
def test_a_search_opens_with_each_rule_and_then_follows_the_estimates(size):
    tiles = [Choice(rule="tile", decisions={"a": side}) for side in SIDES]
    choices = [*tiles, Choice(rule="rows", decisions={"vectors": 2})]
    only = task().replace(choices=choices, estimates=[9, 3, 1, 1, 2, 8, 0])
    made = [each.choice for each in search(started(only), 4, cost=lambda choice: 1.0, size=size)]
    assert made[0] in tiles[2:4], "and not the other, whose estimate is the same"
    assert made[1:] == [choices[-1], tiles[4], tiles[1]]


def test_trials_overrule_estimates_that_are_wrong():
    """The estimates know nothing of `d`, but for a slight liking for its worst values."""
    only = task()
    estimates = [time_of(each) - math.log2(each.decisions["d"]) * 0.55 for each in only.choices]
    made = search(started(only.replace(estimates=estimates)), 24)
    assert made[0].choice.decisions["d"] == 32
    assert min(each.ms for each in made) <= 1.5 < made[0].ms


def test_a_search_goes_on_after_failures_and_ignores_choices_that_are_gone():
    history = started(only := task())
    history.add(history.record(only, Choice(rule="former", decisions={}), ms=1.0))
    made = search(history, 13, cost=lambda choice: None)
    assert len({str(each.choice) for each in made}) == 12


def test_a_stopped_search_goes_on_as_if_it_had_not_been():
    whole = search(started(task()), 16)
    history = started(task())
    for record in whole[:12]:
        history.add(record)
    assert search(history, 16) == whole[12:]
    assert len({str(each.choice) for each in whole}) == 16


def test_trials_go_where_the_time_is():
    made = search(started(task("rare"), task("often", calls=3)), 40, cost=lambda choice: 10.0, guided=False)
    assert [sum(each.kernel == name for each in made) for name in ("rare", "often")] == [8, 32]


@pytest.mark.parametrize(
    ("rounds", "is_kept"),
    [
        ([(1.0, 2.0)] * 7, True),
        ([(1.0, 1.01)] * 15, False),  # sure, but too small to matter
        ([(1.0, 2.0)] * 9 + [(2.0, 1.0)] * 6, False),  # large, but it may be luck
    ],
)
def test_noise_is_no_speed_up(rounds, is_kept):
    history = started(only := task())
    search(history, 4)
    assert (verdict_of_rematch(history, only, rounds).choice is not None) == is_kept


def test_if_no_trial_succeeds_the_default_stays_with_the_reason():
    history = started(only := task())
    for choice, outcome in zip(only.choices, ("crashed", "wrong", "wrong"), strict=False):
        history.add(history.record(only, choice, outcome=outcome, detail="It died."))
    verdict = verdict_without_rematch(history, only)
    assert (verdict.choice, verdict.detail) == (
        None,
        "No trial succeeded (1 crashed, 2 wrong). The first said: It died.",
    )
