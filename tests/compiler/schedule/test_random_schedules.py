"""Random programs under random legal schedules agree across the reference, OpenCL and LLVM."""

from random import Random

import pytest

from tests.support.random_schedules import (
    WiderProposer,
    random_program,
    random_schedule,
    random_tiling,
    rearranging_program,
)
from tests.support.schedules import assert_runs, scheduled


def seeds(quick, total):
    return [pytest.param(seed, marks=() if seed < quick else pytest.mark.long) for seed in range(total)]


@pytest.mark.parametrize("seed", seeds(4, 600))
def test_a_schedule_never_changes_a_result(seed):
    random = Random(seed)
    source, sizes = random_program(random)
    schedule = random_schedule(random, source)
    print(source, schedule, sizes, sep="\n")  # pytest shows it if the case fails
    scheduled(source, schedule, **sizes)
    for target in ("opencl", "llvm"):
        assert_runs(source, schedule, target, **sizes)


@pytest.mark.parametrize("seed", seeds(1, 400))
def test_nor_does_one_that_makes_new_blocks_and_axes(seed):
    random = Random(seed)
    source, sizes = (random_program if seed % 2 else rearranging_program)(random)
    schedule = random_schedule(random, source, proposer=WiderProposer)
    print(source, schedule, sizes, sep="\n")
    scheduled(source, schedule, **sizes)
    for target in ("opencl", "llvm"):
        assert_runs(source, schedule, target, **sizes)


@pytest.mark.parametrize("seed", seeds(2, 100))
def test_every_tiling_is_accepted_and_right(seed):
    source, schedule, sizes = random_tiling(Random(seed))
    print(source, schedule, sizes, sep="\n")
    for target in ("opencl", "llvm"):
        assert_runs(source, schedule, target, **sizes)
