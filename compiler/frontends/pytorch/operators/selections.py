"""Operators whose results' sizes depend on data."""

from __future__ import annotations

from compiler.frontends.graph import selections
from compiler.frontends.pytorch.operators.aten import Aten, Tensor
from compiler.frontends.pytorch.operators.converter import converts


@converts("nonzero", "argwhere")
def nonzero(aten: Aten, x: Tensor) -> Tensor:
    found = aten.permute(selections.nonzero(aten, x), [1, 0])
    return aten.slice(found, 1, 0, aten.rank(x))


@converts("nonzero_numpy", "where")
def nonzero_by_axis(aten: Aten, condition: Tensor) -> list[Tensor]:
    found = selections.nonzero(aten, condition)
    return [aten.pick(found, axis) for axis in range(aten.static_size(found, 0))]


@converts("masked_select")
def masked_select(aten: Aten, x: Tensor, mask: Tensor) -> Tensor:
    x = aten.call("where", mask, x, x)  # both are broadcast
    places = selections.places_of(aten, aten.broadcast(mask, aten.shape(x)))
    return aten.call("take", selections.flattened(aten, x), places, axis=0)


@converts("_unique2", "_unique")
def unique(
    aten: Aten, x: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> list[Tensor]:
    """On a CPU, PyTorch sorts whether it is asked to or not."""
    found = selections.unique(aten, selections.flattened(aten, x), 0)
    return [found.values, aten.reshape(found.inverse, aten.shape(x)), found.counts]


@converts("unique_dim")
def unique_slices(
    aten: Aten, x: Tensor, dim: int, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> list[Tensor]:
    found = selections.unique(aten, x, dim)
    return [found.values, found.inverse, found.counts]


@converts("torchvision.nms")
def nms(aten: Aten, dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    count = aten.size(scores, 0)
    boxes = aten.reshape(aten.match_cast(dets, aten.sizes([count, 4])), [1, count, 4])
    overlap = aten.number(iou_threshold, aten.dtype(dets))
    return aten.pick(selections.unsuppressed(aten, boxes, aten.reshape(scores, [1, 1, count]), overlap), 2, 1)
