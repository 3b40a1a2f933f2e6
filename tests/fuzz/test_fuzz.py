"""Any input gives a result or a diagnostic. `python -m tests.fuzz.campaign` tries many more."""

import pytest

from tests.fuzz.campaign import attempt
from tests.fuzz.inputs import KINDS

_COSTLY = {"records": 1, "stage": 1, "pytorch": 2, "arrays": 4, "schedule": 4, "relay": 5}


def failures(kind, numbers):
    return {number: problem for number in numbers if (problem := attempt(kind, number)[1])}


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_inputs_get_a_result_or_a_diagnostic(kind):
    assert failures(kind, range(_COSTLY.get(kind, 10))) == {}
