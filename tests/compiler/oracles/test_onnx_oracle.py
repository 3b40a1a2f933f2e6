"""Holds every ONNX operator that we import to ONNX Runtime, on drawn attributes, types, shapes and values.

A failure names its seed. `OnnxDraw(operator, seed).model()` gives that model and its inputs again.
"""

import pytest

from compiler.frontends.onnx import contributed
from compiler.frontends.onnx.schemas import is_function
from compiler.frontends.onnx.table import CONVERTERS
from tests.compiler.oracles import (  # noqa: F401 - importing a family declares its generators
    onnx_control,
    onnx_elementwise,
    onnx_images,
    onnx_movement,
    onnx_quantization,
    onnx_reductions,
    onnx_selections,
    onnx_sequences,
)
from tests.compiler.oracles.onnx_draws import GENERATORS, SCHEMAS, OnnxDraw
from tests.compiler.oracles.onnx_oracle import oracle_answer
from tests.support.importer_trials import assert_agreement, targets_of, trial

OPERATORS = sorted(GENERATORS)
NOT_DRAWN = {
    "Constant": {"sparse_value", "value_string", "value_strings"},  # refused
    "TfIdfVectorizer": {"pool_strings"},  # refused
    "FlexAttention": {"score_mod", "prob_mod"},  # graphs, which ONNX's node tests have
}


def test_every_operator_has_a_generator():
    defined = {name for name, schemas in SCHEMAS.items() if any(map(is_function, schemas.values()))}
    standard = {name for _, name in CONVERTERS.keys() - contributed.SCHEMAS.keys()}  # see test_contributed.py
    assert set(GENERATORS) == standard | defined - {"Bernoulli"}  # which is random


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_generator_draws_every_attribute_and_input(operator):
    schemas = SCHEMAS[operator].values()
    attributes = {name for schema in schemas for name in schema.attributes} - NOT_DRAWN.get(operator, set())
    inputs = set(range(max(len(schema.inputs) for schema in schemas)))
    for seed in range(200):
        draw = OnnxDraw(operator, seed)
        attributes -= draw.attributes.keys()
        inputs -= {position for position, name in enumerate(draw.operands) if name}
        if not attributes and not inputs:
            break
    assert (attributes, inputs) == (set(), set())


@pytest.mark.parametrize(
    ("seeds", "compiled"),
    [(range(20), 1), pytest.param(range(20, 420), 20, marks=pytest.mark.long)],
    ids=["short", "long"],
)
@pytest.mark.parametrize("operator", OPERATORS)
def test_the_operator_means_what_it_does_in_onnx_runtime(operator, seeds, compiled, record_property):
    outcomes = {}
    for position, seed in enumerate(seeds):
        draw = OnnxDraw(operator, seed)
        answer, (model, inputs) = oracle_answer(draw), draw.model(for_oracle=False)
        for target in targets_of(draw, is_compiled=position < compiled):
            outcomes[seed, target] = (
                trial(draw, model.SerializeToString(), inputs, answer, target) if answer else "invalid"
            )
    assert_agreement(outcomes, record_property)
