"""Graphs that are large enough for the default schedule's rules, at sizes that suit no tile."""


def graph(inputs, constants, result, dtype="float32"):
    lines = ["@I.ir_module", "class Module:"]
    lines += [f'    I.constant("{name}", shape={shape}, dtype="{dtype}")' for name, shape in constants.items()]
    params = ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")'.replace("'", '"') for name, shape in inputs.items())
    lines += ["    @R.function", f"    def main({params}):"]
    lines += [f'        {name} = Module.constants["{name}"]' for name in constants]
    return "\n".join([*lines, f"        return {result}\n"])


TILES, SLABS, LANES, GROUPS = "register tiles", "slabs of its operands", "in each lane", "a work-group for each row"
OWN, ROWS = "a work-item for each result", "from rows of its operands"

# Each with what the rules say of it for a CPU, and for a GPU.
CASES = {
    "primes": (graph({"a": (37, 41), "b": (41, 43)}, {}, "a @ b"), TILES, SLABS),
    "symbolic batch": (graph({"x": ("n", 40)}, {"w": (40, 50), "b": (50,)}, "R.nn.relu(x @ w + b)"), TILES, SLABS),
    "convolution": (
        graph({"x": (1, 5, 13, 11)}, {"w": (19, 5, 3, 3)}, "R.nn.relu(R.nn.conv2d(x, w, padding=[1]))"),
        TILES,
        SLABS,
    ),
    "strided convolution": (
        graph({"x": (2, 6, 13, 11)}, {"w": (32, 6, 3, 3), "b": (32, 1, 1)}, "R.nn.conv2d(x, w, [2], [1]) + b"),
        TILES,
        ROWS,
    ),
    "grouped convolution": (
        graph({"x": (2, 6, 13, 11)}, {"w": (26, 3, 3, 3), "b": (26, 1, 1)}, "R.nn.conv2d(x, w, [2], groups=2) + b"),
        TILES,
        OWN,
    ),
    "small image": (
        graph({"x": (1, 9, 9, 8)}, {"w": (16, 8, 3, 3)}, 'R.nn.relu(R.nn.conv2d(x, w, data_layout="NHWC"))'),
        "rows along `ax1`",
        SLABS,
    ),
    "padding": (graph({"x": (19, 29, 31)}, {}, "R.nn.pad(x, [0, 0, 1, 2, 2, 1])"), "then copies the inside", ""),
    "columns": (graph({"x": (37, 4099)}, {}, "R.max(x, axis=0)"), TILES, OWN),
    "argmax": (graph({"x": (91, 197)}, {}, "R.argmax(x, axis=1)"), LANES, GROUPS),
    "symbolic row": (graph({"x": (401, "n")}, {}, "R.nn.softmax(x)"), LANES, GROUPS),
    "symbolic depth": (graph({"a": (21, "n"), "b": ("n", 27)}, {}, "a @ b"), TILES, ""),
    "strided pooling": (graph({"x": (1, 12, 31, 33)}, {}, "R.nn.max_pool2d(x, [3, 3], [2, 2], [1])"), TILES, OWN),
    "thin product": (graph({"x": (5, 1100)}, {"w": (21, 1100)}, "R.nn.relu(R.linear(x, w))"), TILES, "share each sum"),
    "vector and matrix": (graph({"v": (300,), "a": (300, 70)}, {}, "R.tanh(v @ a)"), TILES, "share each one"),
    "matrix and vector": (graph({"a": (131, 197), "v": (197,)}, {}, "a @ v"), LANES, GROUPS),
    "softmax": (graph({"x": (3, 41, 197)}, {}, "R.nn.softmax(x)"), LANES, GROUPS),
    "layer norm": (
        graph({"x": ("n", 384)}, {"g": (384,), "b": (384,)}, "R.nn.layer_norm(x, g, b, [-1])"),
        LANES,
        GROUPS,
    ),
    "transpose": (graph({"x": (131, 150)}, {}, "R.permute_dims(x)"), "transposes", "transposes"),
    "broadcast": (graph({"x": (7, 51, 53), "b": (7, 1, 1)}, {}, "R.tanh(x + b)"), "long runs", ""),
}


def random_program(random):
    def size(low, high):
        return random.choice([random.randint(low, high), 1 << random.randint(low.bit_length(), high.bit_length() - 1)])

    batch = random.choice([1, 1, 2, 3, "n"])
    make = random.choice([_product, _product, _convolution, _convolution, _pooling, _rows, _movement])
    inputs, weights, result, dtypes = make(random, size, batch)
    result = random.choice(["{}", "R.nn.relu({})", "R.abs({}) + 1", "R.permute_dims({})"]).format(result)
    if random.random() < 0.4:
        inputs, weights = inputs | weights, {}
    text = graph(inputs, weights, result, random.choice(["float32"] * 4 + dtypes))
    return text, {"n": random.randint(1, 9)} if '"n"' in text else {}


def _product(random, size, batch):
    rows, depth, columns = (
        random.choice([1, size(2, 90), size(9, 90), "n"]),
        size(8, 200),
        random.choice([1, size(9, 130)]),
    )
    shape, result = random.choice(
        [((depth, columns), "x @ w"), ((columns, depth), "R.linear(x, w)"), ((columns, depth), "x @ R.permute_dims(w)")]
    )
    return {"x": (batch, rows, depth)}, {"w": shape, "b": (columns,)}, f"{result} + b", ["int32", "int8", "float16"]


def _convolution(random, size, batch):
    groups, window, stride = random.choice([1, 1, 1, 2, 12]), random.choice([1, 3, 3, 5]), random.choice([1, 1, 2, 3])
    depth, filters = (1, groups * random.choice([1, 2])) if groups > 2 else (size(1, 16), groups * size(2, 40))
    image, kernel, layouts = (batch, depth * groups, size(9, 30), size(9, 30)), (filters, depth, window, window), ""
    if random.random() < 0.3:
        image, kernel = (image[0], *image[2:], image[1]), (*kernel[2:], depth, filters)
        layouts = ', data_layout="NHWC", kernel_layout="HWIO"'
    options = f"strides=[{stride}], padding=[{random.randint(0, 2)}], dilation=[{random.choice([1, 1, 2])}]"
    return {"x": image}, {"w": kernel}, f"R.nn.conv2d(x, w, {options}, groups={groups}{layouts})", ["int32", "float16"]


def _pooling(random, size, batch):
    kind, window = random.choice(["max", "avg"]), random.choice([2, 3])
    options = f"[{window}], [{random.choice([1, 2])}], [{random.randint(0, 1)}], ceil_mode={random.random() < 0.5}"
    return {"x": (batch, size(8, 32), size(16, 40), size(16, 40))}, {}, f"R.nn.{kind}_pool2d(x, {options})", ["float16"]


def _rows(random, size, batch):
    width, axis = size(16, 3000), random.choice([-1, -1, 1])
    result = random.choice(
        [
            *(f"R.nn.{name}(x, axis={axis})" for name in ("softmax", "log_softmax")),
            *(
                f"R.{name}(x, axis={random.choice([axis, None, [1, 2]])})"
                for name in ("sum", "max", "mean", "variance")
            ),
            "R.nn.layer_norm(x, g, g, [-1])",
            "R.nn.rms_norm(x, g)",
            "x - R.mean(x, axis=-1, keepdims=True)",
        ]
    )
    return {"x": (batch, size(8, 64), width)}, {"g": (width,)}, result, ["float16"]


def _movement(random, size, batch):
    shape, order = (batch, size(8, 40), size(16, 70), size(16, 70)), random.sample(range(4), 4)
    result = random.choice(
        [f"R.permute_dims(x, {order})", "x * b", "R.concat((x, x), axis=-1)", "R.where(x > b, x, b)", "R.flip(x, 3)"]
    )
    return (
        {"x": shape},
        {"b": random.choice([shape[2:], (shape[1], 1, 1), (1,)])},
        result,
        ["int64", "uint8", "float16"],
    )
