"""Sizes that nothing fixes are chosen so that the model's own checks hold."""

import numpy as np
import pytest

from tests.support.programs import checked_outputs, run

HEAD = '<ir_version: 10, opset_import: ["" : 21]> step (float[held] past, float[added] x, float[total] mask) => (y) {'
JOINED = "present = Concat <axis = 0> (past, x)"
MULTIPLIED = f"{HEAD} {JOINED} y = Mul(present, mask) }}"
GATHERED = f"""{HEAD} {JOINED}
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    last = Constant <value_ints = [-1]> ()
    count = Size(present)
    places = Range(zero, count, one)
    column = Unsqueeze(places, last)
    index = Concat <axis = 1> (column, column)
    row = Unsqueeze(mask, last)
    square = Mul(row, mask)
    y = GatherND(square, index)
}}"""


@pytest.mark.parametrize(
    ("text", "dim", "length"),
    [
        (MULTIPLIED, {}, 16),
        (MULTIPLIED, {"held": 3, "added": 2}, 5),
        (MULTIPLIED, {"total": 11}, 11),
        (GATHERED, {}, 16),
    ],
    ids=["equal", "from the parts", "from the whole", "indexed"],
)
def test_a_mask_is_made_as_long_as_it_has_to_be(text, dim, length):
    assert checked_outputs(text, target="llvm", dim=dim)["0"].shape == (length,)


def test_sizes_that_are_given_are_never_changed():
    report = run(MULTIPLIED, target="llvm", dim={"held": 3, "added": 2, "total": 4}).report
    assert report.status != "ok"


def test_a_formula_that_comes_to_one_broadcasts():
    text = """<ir_version: 10, opset_import: ["" : 21]> shift (float[n] x) => (y) {
        zero = Constant <value_ints = [0]> ()
        one = Constant <value_ints = [1]> ()
        first = Slice(x, zero, one)
        y = Sub(x, first)
    }"""
    imported = run(text, target="llvm").report.model.text
    assert checked_outputs(imported, {"x": np.float32([2, 5, 9])}, target="llvm")["0"].tolist() == [0, 3, 7]
