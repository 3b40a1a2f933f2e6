"""The plot of a search: which times it shows, and where."""

from itertools import pairwise

import pytest

from compiler.job.tuning import Choice
from compiler.results.search import TaskSummary, Trial, Tuning
from web.tuning.search_plot import BOTTOM, FAILURES_AT, LEFT, RIGHT, TOP, draw_progress, progress_of


def search(kernels, trials):
    """Kernels are (calls, default time), and trials (kernel, time). A trial with no time has crashed."""
    tasks = [TaskSummary(kernel="", name="", calls=calls, choices=99, default_ms=ms) for calls, ms in kernels]
    made = [
        Trial(number=number, task=task, choice=Choice(rule="", decisions={}), outcome="ok" if ms else "crashed", ms=ms)
        for number, (task, ms) in enumerate(trials, 1)
    ]
    return Tuning(search="guided", budget=len(trials), tasks=tasks, trials=made)


def plot(default_ms, times, budget=10):
    return draw_progress(progress_of(search([(1, default_ms)], [(0, ms) for ms in times]), 0), budget)


TWO_KERNELS = search([(3, 10), (1, 4), (5, None)], [(0, 20), (1, 2), (0, 5), (1, None), (1, 3)])


def test_the_whole_counts_every_call_with_the_other_kernels_at_their_best():
    progress = progress_of(TWO_KERNELS, None)
    assert (progress.default_ms, progress.best_ms) == (34, 17)
    assert [each.ms for each in progress.results] == [64, 32, 17, None, 18]
    assert [each.is_new_best for each in progress.results] == [False, True, True, False, False]


def test_a_chosen_kernel_shows_one_call_and_only_its_own_trials():
    progress = progress_of(TWO_KERNELS, 0)
    assert progress.default_ms == 10
    assert [(each.trial.number, each.ms) for each in progress.results] == [(1, 20), (3, 5)]


def test_a_kernel_whose_default_has_no_time_has_no_plot():
    assert progress_of(TWO_KERNELS, 2) is None


def test_equal_factors_are_equal_distances_and_faster_is_lower():
    drawn = plot(10, [100, 1])
    (_, slow), (_, fast) = drawn.points
    assert TOP < slow.y < drawn.default_y < fast.y < BOTTOM
    assert drawn.default_y - slow.y == pytest.approx(fast.y - drawn.default_y, abs=0.2)
    assert dict(drawn.time_ticks) == {"1 ms": fast.y, "10 ms": drawn.default_y, "100 ms": slow.y}


def test_the_line_steps_down_at_each_new_best_and_ends_at_the_last_trial():
    drawn = plot(10, [20, 5, 7, 2, None])
    _, first, _, second, failed = (at for _, at in drawn.points)
    top = drawn.default_y
    assert drawn.best_line == [(LEFT, top), (first.x, top), first, (second.x, first.y), second, (failed.x, second.y)]
    assert failed.y == FAILURES_AT < TOP


def test_the_line_stays_on_the_default_while_nothing_beats_it():
    drawn = plot(10, [20, None, 10])
    assert {at.y for at in drawn.best_line} == {drawn.default_y}


def test_trials_are_placed_along_the_budget_unless_records_brought_more():
    assert plot(1, [1] * 5, budget=10).points[-1][1].x == (LEFT + RIGHT) / 2
    assert plot(1, [1] * 5, budget=2).points[-1][1].x == RIGHT


def test_the_labels_of_two_close_lines_do_not_overlap():
    drawn = plot(10, [1000, 9.9])
    assert drawn.best_label_y - drawn.default_y >= 12


@pytest.mark.parametrize("budget", [1, 7, 32, 101, 2000])
def test_trials_are_marked_at_a_few_whole_numbers(budget):
    ticks = plot(1, [], budget).trial_ticks
    assert ticks[0] == ("0", LEFT)
    assert 2 <= len(ticks) <= 11
    assert ticks[-1][1] <= RIGHT


@pytest.mark.parametrize("spread", [1, 1.3, 3, 40, 1e5])
@pytest.mark.parametrize("default_ms", [0.004, 0.95, 1.2, 2.7, 6.1, 800])
def test_any_range_of_times_gets_marks_that_can_be_read(default_ms, spread):
    heights = [y for _, y in plot(default_ms, [default_ms * spread]).time_ticks]
    assert len(heights) >= 3
    assert BOTTOM >= heights[0] > heights[-1] >= TOP
    assert min(lower - upper for lower, upper in pairwise(heights)) >= 12
