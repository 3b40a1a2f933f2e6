"""Small PyTorch programs that between them use the ATen table. Needs torch."""

import io
import warnings

import torch
from torch import nn
from torch.nn import functional as F


class Program(nn.Module):
    def __init__(self, function, layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x, y):
        return self.function(x, y, *self.layers)


def saved(model, inputs, form, dynamic_shapes=None):
    stream = io.BytesIO()
    inputs = tuple(each.clone() for each in inputs)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        if form == "trace":
            torch.jit.save(torch.jit.trace(model, inputs, check_trace=False), stream)
        else:
            exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
            exported = exported.run_decompositions() if form == "core" else exported
            for graph in (each.graph for each in exported.graph_module.modules()):
                for node in graph.nodes:
                    node.meta.pop("stack_trace", None)  # it holds this machine's paths
            torch.export.save(exported, stream)
    return stream.getvalue()


def in_place(x, y):
    a = x * 2
    row, flat, turned = a[1], a.view(-1), a.transpose(0, 2)
    a[:, 0] = 1
    row.relu_()
    turned[::2] += 3
    flat[5:9].mul_(y[0, :4])
    left, right = a.chunk(2, -1)
    left.sub_(right.clone())
    kept = a.clone()
    a[a > 4] = 0
    a[..., -1].zero_()
    b = y.clone()
    b.unsqueeze_(0).clamp_(-1, 1)
    b[0, torch.tensor([0, -1])] = x[0, :2]
    counts = y.int()
    counts += y.long()
    return a, row, flat, turned, kept, b, counts


def promotion(x, y):
    whole, small = (x * 9).int(), y.abs().to(torch.uint8)
    return (
        *(whole + 1.5, whole / 2, whole * y.long()[0, 0], small + y.to(torch.int8), x.half() * y[0, 0],
          (x > 0) + (y > 0)),
        *(whole // 4, whole % -3, torch.fmod(whole, 3), torch.div(whole, 4, rounding_mode="trunc"), x // 0.3, whole**3),
        *(whole.sum(), (x > 0).sum(1), torch.where(x > 0, whole, 0.5), 2 - whole, torch.add(x, whole, alpha=2), 2**x),
        *(whole.clamp(-1.5, 2), torch.cat([whole[0], y]), whole.abs().sqrt(), ~(x > 0) & (y < 0), whole.type_as(y)),
        *((x > 0).cumsum(1), (x > 0) < (y > 0), x.half() / 1e5, whole << 1, torch.logical_or(x, whole),
          x.double() + 0.1),
        (x * 200).to(torch.uint8),
    )  # fmt: skip


def functions(x, y):
    unary = [torch.exp, torch.expm1, torch.erf, torch.sin, torch.atan, torch.asinh, torch.sign, torch.round, torch.frac]
    positive = [torch.log, torch.log1p, torch.log2, torch.log10, torch.rsqrt, torch.reciprocal, torch.exp2]
    return (
        *(f(x) for f in unary), *(f(x.abs()) for f in positive), torch.log1p(x * 1e-9) * 1e9, x.abs() ** 1.7,
        torch.lerp(x, y, 0.3), torch.addcmul(x, y, y, value=2), torch.addcdiv(x, y, x), torch.maximum(x, y),
        torch.nan_to_num(x.log(), 3.0), torch.max(x, y), x.clamp(min=y), x.clamp(1, -1),
        x.masked_fill(y > 0, -torch.inf),
    )  # fmt: skip


def activations(x, y, prelu):
    x = x * 3
    plain = [
        F.relu,
        F.relu6,
        F.gelu,
        F.silu,
        F.selu,
        F.mish,
        F.hardswish,
        F.hardsigmoid,
        F.logsigmoid,
        F.hardtanh,
        F.glu,
    ]
    return (
        *(f(x) for f in plain), F.gelu(x, approximate="tanh"), F.leaky_relu(x, 0.2), F.elu(x, 0.5), F.celu(x, 2.0),
        F.softplus(x, 2, 3), F.threshold(x, 0.5, -1.0), F.hardshrink(x), F.softshrink(x), F.softsign(x), prelu(x),
        x.softmax(1), x.log_softmax(-1), F.dropout(x, 0.5, False), F.normalize(x, dim=1),
    )  # fmt: skip


def shapes(x, y):
    n, rows, width = x.shape
    return (
        x.view(n * rows, -1), x.flatten(1), x.unflatten(-1, (2, -1)), x.permute(2, 0, 1).contiguous(), y.T, x.mT,
        x[:, None].squeeze(), x.movedim(0, -1), y.expand(n, -1, -1), x[..., 1:-1:2], x[:, -1], x.narrow(2, -3, 2),
        *x.split(4, -1), *x.split([1, rows - 1], 1), *x.chunk(3, 1), *y.unbind(0), *x.tensor_split(4, 2),
        x.repeat(2, 1, 1, 2),
        y.repeat_interleave(2, 1), x.flip(0, 2), x.roll((1, -2), (1, 2)), y.roll(3), torch.stack([y, y * 2], -1),
        y.tril(1),
        x.triu(), F.pad(x, (1, -2, 0, 1), value=2.0),
        *(F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")),
        x[..., : width // 2] / width**0.5, *torch.meshgrid(y[0], y[:, 0], indexing="xy"), y.tile(2),
    )  # fmt: skip


def creation(x, y):
    return (
        torch.zeros(x.shape[0], 2), torch.ones_like(x, dtype=torch.int32), x.new_full((2,), 3), torch.full((2,), 7),
        torch.arange(x.shape[-1]), torch.arange(1, 2, 0.25), torch.linspace(-1, 1, 5), torch.eye(2, 3), x.new_ones(()),
        y + torch.tensor([1.0, 2, 3, 4, 5, 6]), torch.empty_like(x).copy_(y),
    )  # fmt: skip


def reductions(x, y):
    return (
        x.sum(), x.sum((0, 2), keepdim=True), x.mean(-1), x.prod(1), x.amax((0, 1)), x.min(), *x.max(1),
        *x.min(0, True),
        x.argmax(), x.argmin(1), (x > 1).any(1), (x > -2).all(), x.var(), x.var(False), x.std(1),
        x.var(0, correction=0),
        x.var(1, False, True), *torch.var_mean(x, 2), x.logsumexp(1), x.norm(), x.norm(1, 2), x.norm(torch.inf, -1),
        x.cumsum(1), x.cumprod(-1), *x.topk(2), *x.topk(2, 1, largest=False), *y.sort(0, True), y.argsort(),
    )  # fmt: skip


def indexing(x, y, embedding):
    rows, places = torch.tensor([1, -1, 0]), y.argsort()[:, :3]
    return (
        x[:, rows], x[rows, :, places], x[:, rows, places], x[:, torch.tensor([True, False, True, True])],
        embedding(places),
        x.index_select(2, places[0]), y.gather(1, places), y.gather(1, places[:2]), y.scatter(1, places, 2.0),
        y.scatter(1, places, x[0]), y.scatter_add(1, places // 2, x[1]), F.one_hot(places, 6),
        y.index_put((rows.abs(),), x[0, 0], accumulate=True),
    )  # fmt: skip


def products(x, y, linear):
    return (
        linear(x), x @ y.T, y @ y[0], torch.bmm(x, x.mT), torch.addmm(y[0], y.T, y, beta=0.5, alpha=2), y[0].dot(y[1]),
        torch.baddbmm(y[:, :4], x, x.mT), torch.outer(y[0], y[1]), torch.einsum("bij,kj->bik", x, y),
    )  # fmt: skip


def pooling(x, y):
    return (
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x[0], 2), F.max_pool1d(y, 2, 1, dilation=2),
        F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False),
        F.avg_pool2d(x, 2, divisor_override=3), F.avg_pool3d(x, 2), F.adaptive_avg_pool2d(x, (3, 4)),
        F.adaptive_avg_pool1d(y, 1), F.adaptive_max_pool2d(x, (3, 1)),
    )  # fmt: skip


def resizing(x, y):
    return (
        *(F.interpolate(x, scale_factor=s, mode=m) for s in (1.1, 1.7, 2)
          for m in ("nearest", "nearest-exact", "bilinear", "bicubic")),
        *(F.interpolate(x, (4, 9), mode=m, align_corners=a) for m in ("bilinear", "bicubic") for a in (False, True)),
        F.interpolate(x, (5, 10)), F.interpolate(y, 11, mode="linear"), F.pixel_shuffle(x, 2),
        F.pixel_unshuffle(x[..., :6], 2),
        F.grid_sample(x, x[:, :, :, :2], align_corners=False),
    )  # fmt: skip


def attention(x, y):
    heads, attend = x.view(2, 4, 3, 2), F.scaled_dot_product_attention
    hidden = torch.tensor([[True, False, True], [False, False, False], [True, True, True]])
    return (
        attend(heads, heads, heads), attend(heads, heads, heads, is_causal=True, scale=0.3),
        attend(heads, heads, heads, hidden),
        attend(heads, heads, heads, y[:3, :3]), attend(heads, heads[:, :2], heads[:, 2:], enable_gqa=True),
    )  # fmt: skip


def transformer(x, y, heads, layer, norm_first):
    padding, causal = torch.arange(4) >= torch.tensor([[4], [3]]), torch.ones(4, 4, dtype=torch.bool).triu(1)
    return (
        *heads(x, x, x, key_padding_mask=padding), heads(x, x * 2, x, need_weights=False)[0],
        layer(x, src_key_padding_mask=padding), norm_first(x, causal),
    )  # fmt: skip


def recurrent(x, y, lstm, gru, rnn, cell):
    outputs, state = lstm(x)
    return outputs, *state, *gru(x), *rnn(x), *cell(y)


def each_layer(x, y, *layers):
    return tuple(layer(y if "1d" in type(layer).__name__ else x) for layer in layers)


def cnn(x, y, *layers):
    return nn.Sequential(*layers)(x)


_PLAIN, _IMAGES = ((2, 4, 6), (4, 6)), ((2, 4, 6, 7), (2, 4, 7))
_ENCODER = {"d_model": 6, "nhead": 2, "dim_feedforward": 8, "batch_first": True}
CASES = {  # a function, the shapes of `x` and `y`, and the layers that it is given
    **{each.__name__: (each, _PLAIN, list)
       for each in (in_place, promotion, functions, shapes, creation, reductions, attention)},
    "activations": (activations, _PLAIN, lambda: [nn.PReLU(4)]),
    "indexing": (indexing, _PLAIN, lambda: [nn.Embedding(6, 3)]),
    "products": (products, _PLAIN, lambda: [nn.Linear(6, 3)]),
    "pooling": (pooling, _IMAGES, list),
    "resizing": (resizing, _IMAGES, list),
    "convolutions": (each_layer, _IMAGES, lambda: [
        nn.Conv2d(4, 2, (2, 3), (2, 1), (1, 0), (1, 2), 2), nn.Conv2d(4, 2, 2, padding="same"),
        nn.Conv1d(4, 2, 3, bias=False),
        nn.Conv3d(2, 1, 2), nn.ConvTranspose2d(4, 2, 3, 2, 1, 1, 2), nn.ConvTranspose1d(4, 2, 2, dilation=2),
    ]),
    "norms": (each_layer, _IMAGES, lambda: [
        nn.BatchNorm2d(4), nn.BatchNorm1d(4, affine=False, track_running_stats=False), nn.LayerNorm((6, 7)),
        nn.RMSNorm(7),
        nn.LayerNorm(7, elementwise_affine=False), nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True),
    ]),
    "cnn": (cnn, _IMAGES, lambda: [
        nn.Conv2d(4, 3, 3, padding=1).to(memory_format=torch.channels_last), nn.BatchNorm2d(3), nn.ReLU(inplace=True),
        nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(27, 5),
    ]),
    "transformer": (transformer, _PLAIN, lambda: [
        nn.MultiheadAttention(6, 2, batch_first=True), nn.TransformerEncoderLayer(**_ENCODER),
        nn.TransformerEncoderLayer(**_ENCODER, activation="gelu", norm_first=True),
    ]),
    "recurrent": (recurrent, _PLAIN, lambda: [
        nn.LSTM(6, 3, 2, bidirectional=True, proj_size=2), nn.GRU(6, 2, batch_first=True), nn.RNN(6, 2, bias=False),
        nn.LSTMCell(6, 2),
    ]),
}  # fmt: skip


def model_and_inputs(name):
    torch.manual_seed(0)
    function, shapes, layers = CASES[name]
    model = Program(function, layers()).eval().requires_grad_(False)
    for weight in model.state_dict().values():  # fresh norms hold only ones and zeros, which would hide a mix-up
        if weight.is_floating_point():
            weight += torch.rand_like(weight) / 4
    return model, tuple(torch.randn(shape) for shape in shapes)


def outputs_of(model, inputs):
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        results = model(*(each.clone() for each in inputs))
    return [each.numpy() for each in (results if isinstance(results, tuple) else [results])]
