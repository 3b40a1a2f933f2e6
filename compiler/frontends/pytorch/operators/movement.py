"""Operators that copy a tensor's elements to new places."""

from __future__ import annotations

from compiler.frontends.graph.builder import Size
from compiler.frontends.graph.movement import blocks_moved, padded
from compiler.frontends.pytorch.operators.aten import Aten, Tensor
from compiler.frontends.pytorch.operators.converter import converts, takes_scalar
from compiler.frontends.pytorch.operators.views import flatten
from compiler.ir.dtype import UINT8


def _of_one_type(aten: Aten, tensors: list[Tensor]) -> list[Tensor]:
    dtype = aten.common_type(*tensors)
    return [aten.cast(each, dtype) for each in tensors]


@converts("cat", "concat", "concatenate")
def cat(aten: Aten, tensors: list[Tensor], dim: int = 0) -> Tensor:
    """`torch.tensor([])` may be joined to a tensor of any shape."""
    tensors = _of_one_type(aten, tensors)
    joined = [each for each in tensors if aten.rank(each) != 1 or aten.size(each, 0) != 0] or tensors[:1]
    return aten.join(joined, dim)


@converts("stack")
def stack(aten: Aten, tensors: list[Tensor], dim: int = 0) -> Tensor:
    return aten.stack(_of_one_type(aten, tensors), dim)


@converts("meshgrid")
def meshgrid(aten: Aten, tensors: list[Tensor], indexing: str = "ij") -> list[Tensor]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [aten.product(aten.shape(tensors[axis])) for axis in axes]
    columns = (
        aten.reshape(each, [-1] + [1] * (len(axes) - 1 - axis)) for each, axis in zip(tensors, axes, strict=True)
    )
    return [aten.broadcast(each, shape) for each in columns]


@converts("repeat", "tile")
def repeat(aten: Aten, x: Tensor, repeats: list[Size]) -> Tensor:
    return aten.call("tile", x, repeats=aten.sizes(repeats))


@converts("repeat_interleave")
def repeat_interleave(
    aten: Aten, x: Tensor, repeats: int, dim: int | None = None, output_size: Size | None = None
) -> Tensor:
    return aten.call("repeat", x, repeats=repeats, axis=dim)


@converts("flip")
@takes_scalar
def flip(aten: Aten, x: Tensor, dims: list[int]) -> Tensor:
    for axis in dims:
        x = aten.call("flip", x, axis=axis)
    return x


@converts("roll")
def roll(aten: Aten, x: Tensor, shifts: list[int], dims: list[int] | None = None) -> Tensor:
    if not dims:
        return aten.reshape(roll(aten, flatten(aten, x), shifts, [0]), aten.shape(x))
    for shift, axis in zip(shifts, dims, strict=True):
        if cut := -shift % max(aten.static_size(x, axis), 1):
            x = cat(aten, [aten.slice(x, axis, cut), aten.slice(x, axis, 0, cut)], axis)
    return x


@converts("pad")
def pad(aten: Aten, x: Tensor, pad: list[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """The amounts start at the last axis, and a negative one crops. Only circular padding sees the cropped tensor."""
    pairs = [(0, 0)] * (aten.rank(x) - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    widths, fill = [amount for pair in pairs for amount in pair], int(value) if isinstance(value, bool) else value or 0
    fill = int(fill) % 256 if aten.dtype(x) is UINT8 else fill  # PyTorch wraps round, where `nn.pad` would saturate
    return padded(aten, x, widths, mode, fill, crops_first=mode == "circular") if any(widths) else x


@converts("constant_pad_nd")
def constant_pad(aten: Aten, x: Tensor, padding: list[int], value: float = 0) -> Tensor:
    return pad(aten, x, padding, "constant", value)


@converts("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def reflection_pad(aten: Aten, x: Tensor, padding: list[int]) -> Tensor:
    return pad(aten, x, padding, "reflect")


@converts("replication_pad1d", "replication_pad2d", "replication_pad3d")
def replication_pad(aten: Aten, x: Tensor, padding: list[int]) -> Tensor:
    return pad(aten, x, padding, "replicate")


@converts("tril")
def tril(aten: Aten, x: Tensor, diagonal: int = 0) -> Tensor:
    return aten.call("tril", x, k=diagonal)


@converts("triu")
def triu(aten: Aten, x: Tensor, diagonal: int = 0) -> Tensor:
    return aten.call("triu", x, k=diagonal)


@converts("pixel_shuffle")
def pixel_shuffle(aten: Aten, x: Tensor, upscale_factor: int) -> Tensor:
    return blocks_moved(aten, x, upscale_factor, "CHW", "CRD", to_space=True)


@converts("pixel_unshuffle")
def pixel_unshuffle(aten: Aten, x: Tensor, downscale_factor: int) -> Tensor:
    return blocks_moved(aten, x, downscale_factor, "CHW", "CRD", to_space=False)
