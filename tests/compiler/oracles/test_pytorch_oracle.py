"""Holds every ATen converter to PyTorch, on drawn arguments, types, shapes and values, in each form of archive.

A failure names its seed and form. `drawn_case(operator, seed, form)` gives that archive and its inputs again.
"""

from functools import wraps

import pytest

from compiler.frontends.pytorch.operators import table
from tests.compiler.oracles import (  # noqa: F401 - importing a family declares its generators
    pytorch_elementwise,
    pytorch_layers,
    pytorch_movement,
    pytorch_reductions,
    pytorch_selections,
)
from tests.compiler.oracles.pytorch_draws import GENERATORS
from tests.support.importer_trials import assert_agreement, targets_of, trial
from tests.support.oracles import require_oracle

SHORT = ["export", "core", *["trace"] * 6]  # a decomposition takes as long as six exports, or forty traces
LONG = ["export", "core", "export", "export", *["trace"] * 11] * 8
MOST_EXTRA = 40  # cases, drawn until each overload has been called
NEVER_CALLED = ("sym_constrain_range", "sym_constrain_range_for_size")  # this PyTorch drops them where we have a size


def test_every_operator_has_a_generator():
    assert set(GENERATORS) == set(table.CONVERTERS) - {"torchvision.nms"}  # see test_pytorch_data_sizes.py


def watch(monkeypatch, operator):
    """The operator's converters that have not been called yet. A trace or an export may record another name."""
    unused = set(table.CONVERTERS[operator])

    def watched(converter):
        @wraps(converter)
        def noting(*args, **keywords):
            unused.discard(converter)
            return converter(*args, **keywords)

        return noting

    monkeypatch.setitem(table.CONVERTERS, operator, list(map(watched, table.CONVERTERS[operator])))
    return unused


@pytest.mark.parametrize(
    ("first_seed", "forms", "compiled"),
    [(0, SHORT, 1), pytest.param(100, LONG, 8, marks=pytest.mark.long)],
    ids=["short", "long"],
)
@pytest.mark.parametrize("operator", sorted(GENERATORS))
def test_the_operator_means_what_it_does_in_pytorch(
    operator, first_seed, forms, compiled, monkeypatch, record_property
):
    require_oracle("torch")
    from tests.compiler.oracles.pytorch_oracle import drawn_case

    outcomes, unused = {}, watch(monkeypatch, operator)
    for position, form in enumerate([*forms, *["trace", "export"] * (MOST_EXTRA // 2)]):
        if position >= len(forms) and not unused:
            break
        if not (case := drawn_case(operator, seed := first_seed + position, form)):
            outcomes[seed, form] = "invalid"
            continue
        for target in targets_of(case[0], is_compiled=position < compiled):
            outcomes[seed, form, target] = trial(*case, target)
    assert_agreement(outcomes, record_property)
    assert not unused or operator in NEVER_CALLED, "no drawn call reaches these converters"
