"""The kind of job that options ask for, and its way to a child."""

import pytest

from compiler.job.requests import Compile, Export, Run, Shrink, Tune, request_for
from tasks.request_parts import request_as_parts, request_from_parts
from tests.support.jobs import submission


@pytest.mark.parametrize(
    ("options", "to_run", "kind", "fields"),
    [
        ({}, True, Run, ()),
        ({}, False, Compile, ()),
        ({"keep_constants": 0}, True, Compile, (0,)),
        ({"shrink": 5}, True, Shrink, (5, True)),
        ({"shrink": 5}, False, Shrink, (5, False)),
        ({"trials": 8}, True, Tune, ()),
        ({"trials": 8}, False, Compile, ()),
        ({"export": True, "trials": 8, "shrink": 5}, True, Export, ()),
    ],
)
def test_options_name_a_kind_that_arrives_whole(options, to_run, kind, fields):
    asked = submission(inputs=b"\xff", dim={"n": 3}, **options)
    request = request_for(asked, to_run=to_run)
    assert request == kind(asked, *fields) == request_from_parts(request_as_parts(request))
