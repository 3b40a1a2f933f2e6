"""Scan as opset 8 has it: every tensor has a batch axis first, and each sequence may have a length of its own."""

from __future__ import annotations

from collections.abc import Sequence

from compiler.frontends.onnx.converter import OnnxNode, Subgraph, converts
from compiler.frontends.onnx.operators.control import scan
from compiler.ir.graph import Operand


@converts("Scan", until=9)
def batched_scan(
    node: OnnxNode,
    lengths: Operand | None,
    *inputs: Operand,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Operand]:
    """The rows beyond a sequence's length are zeros."""
    batch, longest = node.static_size(inputs[-1], 0), node.static_size(inputs[-1], 1)
    counts, states = node.ints(lengths) if lengths else (longest,) * batch, len(inputs) - num_scan_inputs
    if len(counts) != batch or not all(1 <= count <= longest for count in counts):
        raise node.invalid(f"It needs a length from 1 to {longest} for each of its {batch} sequences.")

    def padded(rows: Operand, count: int) -> Operand:
        return node.call("nn.pad", rows, pad_width=[0, longest - count, *[0] * (2 * node.rank(rows) - 2)])

    results = []
    for place, count in enumerate(counts):
        own = [node.pick(each, place) for each in inputs]
        own[states:] = (node.slice(each, 0, 0, count) for each in own[states:])
        outputs = scan(node, *own, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        results.append([*outputs[:states], *(padded(each, count) for each in outputs[states:])])
    return [node.stack(each, 0) for each in zip(*results, strict=True)]
