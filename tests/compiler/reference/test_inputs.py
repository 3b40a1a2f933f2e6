import numpy as np
import pytest

from compiler.frontends.tvmscript.module import parse_module
from compiler.job.options import Options
from compiler.reference.evaluate import evaluate
from compiler.reference.inputs import draw_inputs


@pytest.fixture
def scale(program):
    return program(
        "a: T.handle, b: T.handle, gain: T.float32, shift: T.int8, y: T.handle",
        """
        n = T.int32()
        A = T.match_buffer(a, (n, 2))
        B = T.match_buffer(b, (n + 1,))
        Y = T.match_buffer(y, (n * 2,))
        for i, j in T.grid(n, 2):
            Y[i * 2 + j] = A[i, j] * gain + B[i + 1] + T.Cast("float32", shift)
        """,
    )


def floats(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("given", "dim", "code", "words"),
    [
        ({"gains": floats()}, {}, "undefined-name", "Did you mean `gain`?"),
        ({"A": np.ones((3, 2))}, {}, "dtype-mismatch", "is float64, but the parameter is float32"),
        ({"A": floats(6)}, {}, "shape-mismatch", "has rank 2"),
        ({"A": floats(3, 3)}, {}, "shape-mismatch", "has shape (3, 3), but the program needs (3, 2)"),
        ({"A": floats(3, 2), "B": floats(3)}, {}, "shape-mismatch", "needs (4,), since `n` is 3 (from `A`)"),
        ({"A": floats(3, 2)}, {"n": 4}, "shape-mismatch", "`n` is 4 (from `--dim`)"),
        ({"Y": floats(5)}, {}, "shape-mismatch", "needs (4,)"),
        ({"B": floats(0)}, {}, "shape-mismatch", "no valid shape"),
        ({}, {"m": 4}, "undefined-name", "can set `n`, `shift`."),
        ({}, {"n": 2**30}, "limit-exceeded", "1,024 MB"),
        ({"shift": 300}, {}, "dtype-mismatch", "the int64 300"),
        ({"shift": 1.5}, {}, "dtype-mismatch", "1.5"),
        ({"gain": 1e300}, {}, "dtype-mismatch", "float32"),
        ({"gain": 2**24 + 1}, {}, "dtype-mismatch", "float32"),
        ({"gain": "two"}, {}, "dtype-mismatch", "float32"),
        ({"gain": floats(1)}, {}, "shape-mismatch", "single number"),
    ],
)
def test_bad_inputs(scale, given, dim, code, words):
    fault = scale.fault(given, dim=dim)
    assert fault.code == code
    assert words in f"{fault.message} {fault.fix}"


def test_layouts_and_scalars_of_other_types_are_converted(scale):
    table = np.arange(6, dtype=">f4").reshape(3, 2)
    values = scale.inputs({"A": np.asfortranarray(table), "gain": np.array(0.1), "shift": np.array(3.0)})
    assert values["A"].tobytes("A") == table.astype(np.float32).tobytes()
    assert (values["gain"].dtype, values["gain"]) == (np.float32, np.float32(0.1))
    assert (values["shift"].dtype, values["shift"]) == (np.int8, 3)


def test_sizes_come_from_shapes_then_dim_then_a_default(scale):
    assert scale.inputs({"B": floats(4)})["Y"].tolist() == [0] * 6
    assert scale.expect(dim={"n": 0}).expected["Y"].shape == (0,)
    expectation = scale.expect()
    assert expectation.values["A"].shape == (8, 2)
    assert [(note.code, note.severity) for note in expectation.diagnostics] == [("default-size", "note")]


def test_a_scalar_and_a_shape_give_each_other_their_size(program):
    fill = program("n: T.int32, a: T.handle", "A = T.match_buffer(a, (n,))\nfor i in range(n):\n A[i] = 1.0")
    assert fill.inputs({"n": np.array(3)})["A"].shape == (3,)
    assert fill.inputs({"A": floats(5)})["n"] == 5
    assert fill.fault({"n": 3, "A": floats(5)}).code == "shape-mismatch"


def test_a_draw_depends_on_the_seed_and_the_name_alone(scale):
    first = scale.inputs()
    np.testing.assert_array_equal(scale.inputs({"A": floats(8, 2)})["B"], first["B"])
    assert not np.array_equal(scale.inputs(seed=1)["B"], first["B"])
    assert first["A"].flat[0] != first["B"].flat[0]


USES = {
    "index": "Y[i] = A[I[i]]",
    "shifted index": "Y[i] = A[I[i] - 3] + A[J[i] * 4 + i % 4]",
    "index of an index": "Y[i] = A[I[J[i]]]",
    "index from two inputs": "Y[i] = A[I[i] + J[i]]",
    "index through memory": "t[i] = I[i]\n Y[i] = A[t[i]]",
    "index from a float": 'Y[i] = A[T.Cast("int32", A[i])]',
    "scalar offset": "Y[i] = A[i // 2 + n]",
    "scalar bound": "for k in range(n * 16):\n  Y[i] += A[k]",
    "row offsets": "for k in range(I[i // 2], I[i // 2 + 1]):\n  Y[i] += A[J[k]]",
    "divisors": 'Y[i] = T.Cast("float32", 100 // I[i] + 100 % (J[i] + 1) + 7 // n)',
    "logarithm": "Y[i] = T.log(A[i] - 2.0)",
    "variance": "Y[i] = T.rsqrt(A[i] * 2.0 + 1e-5)",
    "arcsine": "Y[i] = T.asin(A[i])",
    "countdown": "t[i] = I[i]\n while t[i] != 0:\n  t[i] -= 1\n Y[i] = 1.0",
    "assertion": 'assert n > 20 and n <= 22, "range"\n Y[i] = 1.0',
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_seeded_values_are_usable(program, use):
    uses = program(
        'A: T.Buffer((32,)), I: T.Buffer((32,), "int32"), J: T.Buffer((32,), "int64"), n: T.int32, Y: T.Buffer((32,))',
        f't = T.alloc_buffer((32,), "int32")\nfor i in range(32):\n {use}',
    )
    for seed in range(4):
        output = evaluate(uses.module, uses.inputs(seed=seed))["Y"]
        assert np.isfinite(output).all() and output.any()


def test_seeded_store_indices_do_not_collide(program):
    scatter = program('I: T.Buffer((9,), "int32"), Y: T.Buffer((9,))', "for i in range(9):\n Y[I[i]] = 1.0")
    assert scatter.run()["Y"].all()


def test_weights_of_a_loop_are_scaled_by_fan_in(program):
    values = program(
        "X: T.Buffer((8, 400)), W: T.Buffer((400, 8)), Y: T.Buffer((8, 8))",
        "for i, j, k in T.grid(8, 8, 400):\n Y[i, j] += X[i, k] * W[k, j]",
    ).inputs()
    assert (values["X"].std(), values["W"].std()) == pytest.approx((1, 1 / 20), rel=0.1)


def test_seeded_values_of_a_graph_are_usable():
    module = parse_module("""
@I.ir_module
class Module:
    @T.prim_func
    def gather(A: T.Buffer((4, 5)), I: T.Buffer((40,), "int32"), Y: T.Buffer((4, 40))):
        for i, j in T.grid(4, 40):
            Y[i, j] = A[i, I[j]]

    @R.function
    def main(table: R.Tensor((6, 400), "float32"), rows: R.Tensor((2, 2), "int64"), w: R.Tensor((5, 400), "float32"),
             g: R.Tensor((5,), "float32"), var: R.Tensor((5,), "float32"), columns: R.Tensor((40,), "int32")):
        x = R.take(table, R.reshape(rows, (4,)), axis=0)
        y = R.matmul(x, R.permute_dims(w))
        normal = R.nn.batch_norm(y, g, g, g, var, axis=1, training=False)
        return R.call_tir(Module.gather, (normal[0], columns), out_sinfo=R.Tensor((4, 40), "float32"))
""")
    values, _ = draw_inputs(module, {}, Options())
    assert values["w"].std() == pytest.approx(1 / 20, rel=0.1)
    assert set(values["columns"].tolist()) == set(range(5))
    assert 0.3 < evaluate(module, values)["0"].std() < 10
