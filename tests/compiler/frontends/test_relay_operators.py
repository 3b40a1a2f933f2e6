"""Relay's operators, with the defaults of printed text, against answers worked out in NumPy."""

import itertools

import numpy as np
import pytest

from tests.support.programs import checked_outputs

RANDOM = np.random.default_rng(0)
SHAPES = {"x": (2, 4, 3, 5), "m": (3, 4), "v": (4,), "u": (4,), "k": (4, 3, 2, 3), "d": (4, 2, 1, 1)}
INPUTS = {name: RANDOM.normal(size=shape).astype("float32") for name, shape in SHAPES.items()}
INPUTS |= {"h": np.float32([-2.5, -0.5, 0.49999997, 1.5]), "i": np.int32([2, -1, 0, 9])}
x, m, v, u, k, d, h, i = INPUTS.values()


def standardized(data, axes):
    return (data - data.mean(axes, keepdims=True)) / np.sqrt(data.var(axes, keepdims=True) + 1e-5)


def scattered(strides, groups):
    """A transposed convolution by its definition: each pixel adds a copy of the kernel to the output."""
    out = np.zeros((2, 3 * groups, 2 * strides[0] + 2, 4 * strides[1] + 3), "float32")
    for channel, row, column in itertools.product(range(4), range(3), range(5)):
        first, top, left = channel // (4 // groups) * 3, row * strides[0], column * strides[1]
        copy = x[:, channel, row, column, None, None, None] * k[channel]
        out[:, first : first + 3, top : top + 2, left : left + 3] += copy
    return out


def interpolated(rows, columns):
    for_rows = np.apply_along_axis(lambda line: np.interp(rows, range(3), line), 2, x)
    return np.apply_along_axis(lambda line: np.interp(columns, range(5), line), 3, for_rows).astype("float32")


def neighbours_squared():
    padded = np.pad(x * x, [(0, 0), (2, 2), (0, 0), (0, 0)])
    return sum(padded[:, first : first + 4] for first in range(5))


FAMILIES = {
    "elementwise": {
        "round(%h)": np.float32([-3, -1, 0, 2]),
        "log2(abs(%v))": np.log2(abs(v)),
        "clip(%i, a_min=-1e+30f, a_max=6f)": np.int32([2, -1, 0, 6]),
        "where(%i, %v, %u)": np.where(i, v, u),
        "nn.leaky_relu(%v)": np.where(v > 0, v, v / 4),
        "nn.prelu(%m, %v)": np.where(m > 0, m, m * v),
        "full(2, shape=[2], dtype='float32')": np.float32([2, 2]),
        "full_like(%i, 3f)": np.int32([3] * 4),
        "arange(1, 7, 2, start=meta[relay.Constant][0], dtype='int32')": np.int32([1, 3, 5]),
        "one_hot(%i, 1f, 0f, depth=3, axis=0)": np.float32(np.arange(3)[:, None] == i),
        "cast(%i, dtype='int64') * -3 /* ty=int64 */": np.int64(i) * -3,
        "maximum(%v, -inff) - -1.5f * 2f": v + 3,
    },
    "reductions": {
        "sum(%x, axis=[0, -1], exclude=True)": x.sum((1, 2)),
        "any(%m > 1f, axis=[1])": (m > 1).any(1),
        "all(%m > -1f, axis=[0], keepdims=True)": (m > -1).all(0, keepdims=True),
        "argmax(%x, axis=[1, 3], keepdims=True)": np.int32(x.swapaxes(1, 2).reshape(2, 1, 3, 1, 20).argmax(4)),
        "argmin(zeros_like(%v), select_last_index=True)": np.int32(3),
        "variance(%m, mean(%m, axis=[1], keepdims=True), axis=[1], unbiased=True)": m.var(1, ddof=1),
        "nn.instance_norm(%x, %v, %u)": standardized(x, (2, 3)) * v[:, None, None] + u[:, None, None],
        "nn.group_norm(%x, %v, %u, num_groups=2, center=False)": (
            standardized(x.reshape(2, 2, -1), 2).reshape(x.shape) * v[:, None, None]
        ),
        "nn.l2_normalize(%m, eps=1e-12f, axis=[1])": m / np.linalg.norm(m, axis=1, keepdims=True),
        "nn.lrn(%x, alpha=0.5f)": x / (2 + 0.1 * neighbours_squared()) ** 0.75,
    },
    "shapes": {
        "reshape(%x, newshape=[0, -4, -1, 2, -3])": x.reshape(2, 2, 2, 15),
        "contrib_reverse_reshape(%x, newshape=[-1, 0])": x.reshape(24, 5),
        "tile(%m, reps=[2, 1, 3])": np.tile(m, (2, 1, 3)),
        "repeat(%m, repeats=2, axis=-1)": np.repeat(m, 2, -1),
        "stack((%v, reverse(%u, axis=0)), axis=1)": np.stack([v, u[::-1]], 1),
        "strided_slice(%m, begin=[1, 1], end=[-1, 2], strides=[1], slice_mode='size')": m[1:, 1:3],
        "strided_slice(%m, begin=[-1i64], end=[-9223372036854775807i64], strides=[-2i64], axes=[1i64])": m[:, ::-2],
        "slice_like(%x, %k)": x[:, :3, :2, :3],
        "take(%m, %i)": m.ravel()[[2, 0, 0, 9]],
        "nn.pad(%v, 0, pad_width=[[2, 1]], pad_mode='edge')": np.pad(v, (2, 1), "edge"),
        "nn.pad(%i, 7f, pad_width=[[1, 0]])": np.int32([7, *i]),
        "nn.pad(%v, max(%i), pad_width=[[0, 2]])": np.float32([*v, 9, 9]),
        "shape_of(%m) + ndarray_size(%m)": np.int32([15, 16]),
    },
    "gathering": {
        "gather(%m, expand_dims(floor_mod(%i, 3), axis=0), axis=0)": np.take_along_axis(m, i[None] % 3, 0),
        "gather_nd(%x, reshape(floor_mod(%i, 2), newshape=[2, 2]))": x[[0, 1], [0, 1]],
        "adv_index((%x, 1, floor_mod(%i, 4)))": x[1, i % 4],
        "trilu(%m, 1)": np.triu(m, 1),
        "trilu(%x, -1, upper=False)": np.tril(x, -1),
    },
    "layers": {
        "nn.matmul(%m, %m, units=None, transpose_a=True)": m.T @ m,
        "nn.dense(cast(%m > 0f, dtype='uint8'), -ones(shape=[1, 4], dtype='int8'), out_dtype='int32')": (
            -np.int32((m > 0).sum(1, keepdims=True))
        ),
        "nn.conv2d(%x, %d, groups=4, channels=8, kernel_size=[1, 1])": np.repeat(x, 2, 1) * d.reshape(8, 1, 1),
        "nn.global_max_pool2d(%x, layout='NHWC')": x.max((1, 2), keepdims=True),
        "nn.adaptive_max_pool2d(%x, output_size=[3, 1])": x.max(3, keepdims=True),
        "nn.conv2d_transpose(%x, %k, channels=3, strides=[2, 1])": scattered((2, 1), 1),
        "nn.conv2d_transpose(%x, %k, strides=[3, 2], padding=[2, 1, 1, 1], output_padding=[0, 1], groups=2)": (
            scattered((3, 2), 2)[:, :, 2:-1, 1:]
        ),
    },
    "images": {
        "nn.upsampling(%x, scale_h=2f, scale_w=3f)": x.repeat(2, 2).repeat(3, 3),
        "image.resize2d(%x, size=[6, 2], roi=[0f, 0f, 0f, 0f])": interpolated(np.arange(6) / 2 - 0.25, [0.75, 3.25]),
        "nn.upsampling(%x, scale_h=2f, scale_w=1f, method='bilinear', align_corners=True)": (
            interpolated(np.linspace(0, 2, 6), range(5))
        ),
        "image.resize2d(%x, size=[3, 3], method='nearest_neighbor', rounding_method='')": x[..., [0, 2, 3]],
        "image.resize2d(%x, size=[3, 3], method='nearest_neighbor')": x[..., [0, 2, 4]],
        "layout_transform(%x, src_layout='NCHW', dst_layout='NHWC')": x.transpose(0, 2, 3, 1),
        "layout_transform(%x, src_layout='NCHW', dst_layout='NCHW2c')": np.moveaxis(x.reshape(2, 2, 2, 3, 5), 2, 4),
        "layout_transform(%x, src_layout='NCH5c', dst_layout='NHC')": x.swapaxes(1, 2).reshape(2, 3, 20),
        "nn.depth_to_space(%x, block_size=2)": x.reshape(2, 2, 2, 3, 5).transpose(0, 3, 1, 4, 2).reshape(2, 1, 6, 10),
        "nn.space_to_depth(nn.depth_to_space(%x, block_size=2), block_size=2)": x,
    },
}


@pytest.mark.parametrize("family", FAMILIES)
def test_operators_give_what_numpy_gives(family):
    calls = FAMILIES[family]
    params = ", ".join(f"%{name}: Tensor[{array.shape}, {array.dtype}]" for name, array in INPUTS.items())
    outputs = checked_outputs(f"def @main({params}) {{(\n" + ",\n".join(calls) + "\n)}", INPUTS, target="llvm")
    for position, (call, wanted) in enumerate(calls.items()):
        got = outputs[str(position)]
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), call
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, err_msg=call)
