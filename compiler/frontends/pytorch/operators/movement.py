"""Operators that copy a tensor's elements to new places."""

from __future__ import annotations

from compiler.frontends.pytorch.operators.aten import TO_THE_END, Aten, Size, Tensor, terms
from compiler.frontends.pytorch.operators.converter import converts, takes_scalar
from compiler.frontends.pytorch.operators.views import flatten, movedim
from compiler.ir.dtype import UINT8
from compiler.ops.sizes import quotient


def _of_one_type(aten: Aten, tensors: list[Tensor]) -> list[Tensor]:
    dtype = aten.common_type(*tensors)
    return [aten.cast(each, dtype) for each in tensors]


@converts("cat", "concat", "concatenate")
def cat(aten: Aten, tensors: list[Tensor], dim: int = 0) -> Tensor:
    """`torch.tensor([])` may be joined to a tensor of any shape."""
    tensors = _of_one_type(aten, tensors)
    joined = [each for each in tensors if aten.rank(each) != 1 or aten.size(each, 0) != 0] or tensors[:1]
    return joined[0] if len(joined) == 1 else aten.call("concat", aten.tuple_of(joined), axis=dim)


@converts("stack")
def stack(aten: Aten, tensors: list[Tensor], dim: int = 0) -> Tensor:
    return aten.call("stack", aten.tuple_of(_of_one_type(aten, tensors)), axis=dim)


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
        if cut := -shift % max(aten.static(aten.size(x, axis)), 1):
            x = cat(aten, [aten.slice(x, axis, cut, TO_THE_END), aten.slice(x, axis, 0, cut)], axis)
    return x


@converts("pad")
def pad(aten: Aten, x: Tensor, pad: list[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """The amounts start at the last axis, and a negative one crops. Only circular padding sees the cropped tensor."""
    pairs = [(0, 0)] * (aten.rank(x) - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]

    def cropped(tensor: Tensor) -> Tensor:
        for axis, (before, after) in enumerate(pairs):
            tensor = aten.slice(tensor, axis, max(-before, 0), after if after < 0 else TO_THE_END)
        return tensor

    def padded(tensor: Tensor) -> Tensor:
        widths = [max(amount, 0) for pair in pairs for amount in pair]
        fill = int(value) if isinstance(value, bool) else value or 0
        fill = int(fill) % 256 if aten.dtype(x) is UINT8 else fill  # PyTorch wraps round, where `nn.pad` would saturate
        return aten.call("nn.pad", tensor, pad_width=widths, pad_mode=mode, pad_value=fill) if any(widths) else tensor

    return padded(cropped(x)) if mode == "circular" else cropped(padded(x))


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
    *batch, _, height, width = aten.shape(x)
    channels = aten.formula(quotient(terms(aten.size(x, -3)), upscale_factor**2, aten.origin))
    blocks = aten.reshape(x, [*batch, channels, upscale_factor, upscale_factor, height, width])
    woven = movedim(aten, blocks, [-4, -3], [-3, -1])
    return flatten(aten, flatten(aten, woven, -2), -3, -2)


@converts("pixel_unshuffle")
def pixel_unshuffle(aten: Aten, x: Tensor, downscale_factor: int) -> Tensor:
    height, width = (aten.static(aten.size(x, axis)) // downscale_factor for axis in (-2, -1))
    blocks = aten.reshape(x, [*aten.shape(x)[:-2], height, downscale_factor, width, downscale_factor])
    return flatten(aten, movedim(aten, blocks, [-3, -1], [-4, -3]), -5, -3)
