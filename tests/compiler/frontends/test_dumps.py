"""Dumps of `tvm.lower`, in the spellings of TVM's two printers, against NumPy."""

import json

import numpy as np
import pytest

from tests.support.programs import checked_outputs, compiled, refusal, run, stage_text

TARGETS = ["llvm", "opencl"]

STRIDED = """#[version = "0.0.5"]
primfn(X_1: handle, Y_1: handle) -> ()
  attr = {"global_symbol": "row_sums", "tir.noalias": True}
  buffers = {Y: Buffer(Y_2: Pointer(float32), float32, [n: int32], [stride: int32], type="auto"),
             X: Buffer(X_2: Pointer(float32), float32, [n, m: int32], [stride_1: int32, stride_2: int32], type="auto")}
  buffer_map = {X_1: X, Y_1: Y} {
  for (i: int32, 0, n) "parallel" {
    Y_2[(i*stride)] = 0f32
    for (k: int32, 1, m) {
      Y_2[(i*stride)] = ((float32*)Y_2[(i*stride)] + (float32*)X_2[((i*stride_1) + (k*stride_2))])
    }
  }
}
"""

SHARED = """@main = primfn(X_1: handle, Y_1: handle) -> ()
  attr = {"from_legacy_te_schedule": True, "global_symbol": "main"}
  buffers = {X: Buffer(X_2: Pointer(float32), float32, [32], []),
             Y: Buffer(Y_2: Pointer(float32), float32, [32], [])}
  buffer_map = {X_1: X, Y_1: Y}
  preflattened_buffer_map = {X_1: X_3: Buffer(X_2, float32, [4, 8], []), Y_1: Y_3: Buffer(Y_2, float32, [4, 8], [])} {
  attr [IterVar(blockIdx.x: int32, (nullptr), "ThreadIndex", "blockIdx.x")] "thread_extent" = 4;
  allocate(X.shared: Pointer(shared float32), float32, [8]), storage_scope = shared {
    attr [IterVar(threadIdx.x: int32, (nullptr), "ThreadIndex", "threadIdx.x")] "thread_extent" = 8;
    X.shared_1: Buffer(X.shared, float32, [2], [], scope="shared")[threadIdx.x] = X[((blockIdx.x*8) + threadIdx.x)]
    BARRIER
    attr [IterVar(threadIdx.x_1: int32, [0:8], "ThreadIndex", "threadIdx.x")] "thread_extent" = 8;
    let cse_var_1: int32 = (7 - threadIdx.x_1)
    Y[((blockIdx.x*8) + threadIdx.x_1)] = X.shared_1[cse_var_1]
  }
}
"""

ALL_REDUCE = """primfn(X_1: handle, Y_1: handle) -> ()
  buffers = {X: Buffer(X_2: Pointer(float32), float32, [4, 8], []), Y: Buffer(Y_2: Pointer(float32), float32, [4], [])}
  buffer_map = {X_1: X, Y_1: Y} {
  attr [IterVar(blockIdx.x: int32, (nullptr), "ThreadIndex", "blockIdx.x")] "thread_extent" = 4;
  attr [Y.rf: Pointer(float32)] "storage_scope" = "local";
  allocate(Y.rf, float32, [1]);
  attr [reduce_temp0: handle] "storage_scope" = "local";
  allocate(reduce_temp0, float32, [1]);
  attr [IterVar(threadIdx.x: int32, (nullptr), "ThreadIndex", "threadIdx.x")] "thread_extent" = 4 {
    Y.rf[0] = -3.40282e+38f32
    for (k: int32, 0, 2) {
      Y.rf[0] = max((float32*)Y.rf[0], (float32*)X_2[(((blockIdx.x*8) + (k*4)) + threadIdx.x)])
    }
    attr [meta[tir.CommReducer][0]] "reduce_scope" = @tir.reinterpret(0u64, dtype=handle);
    @tir.tvm_thread_allreduce(1u32, (float32*)Y.rf[0], True, reduce_temp0, threadIdx.x, dtype=handle)
    if (threadIdx.x == 0) {
      Y_2[blockIdx.x] = (float32*)reduce_temp0[0]
    }
  }
}
"""

BLOCKS = """@main = primfn(x: handle, y: handle) -> ()
  buffers = {X: Buffer(X_1: Pointer(global float32), float32, [4, 8], []),
             Y: Buffer(Y_1: Pointer(global float32), float32, [4], [])}
  buffer_map = {x: X, y: Y} {
  block([], "root") {
    tir.reads([])
    tir.writes([])
    S = alloc_buffer(float32[4])
     {
      for (i: int32, 0, 4) {
        for (k: int32, 0, 9) {
          block([4, tir.reduce_axis(0, 8)], "S") as [vi, vk] {
            where((k < 8))
            bind(vi, i)
            bind(vk, k)
            tir.reads([X[vi, 0:8]])
            tir.writes([S[vi]])
            tir.attrs({"layout_free_placeholders": [X]})
            Row = match_buffer(X[vi, 0:8])
            with init() {
              S[vi] = 1f32
            }
            S[vi] = (S[vi] + Row[vk])
        }
      }
      for (j: int32, 0, 4) {
        block([4], "Y") as [vj] {
          bind(vj, j)
          Y[vj] = @tir.exp(S[vj], dtype=float32)
      }
    }
}
"""

OLD_KERNELS = """// attr [T] storage_scope = "global"
allocate T[float32 * n]
// attr [iter_var(blockIdx.x, , blockIdx.x)] thread_extent = ((n + 3)/4)
// attr [iter_var(threadIdx.x, Range(min=0, extent=4), threadIdx.x)] thread_extent = 4
if (likely((((blockIdx.x*4) + threadIdx.x) < n))) {
  T[((blockIdx.x*4) + threadIdx.x)] = (X[((blockIdx.x*4) + threadIdx.x)]*alpha)
}
// attr [iter_var(blockIdx.x, , blockIdx.x)] thread_extent = n
Y[blockIdx.x] = T[((n - blockIdx.x) - 1)]
"""

OLD_ALL_REDUCE = """produce Y {
  // attr [iter_var(blockIdx.x, , blockIdx.x)] thread_extent = 4
  // attr [reduce_temp0] storage_scope = "local"
  allocate reduce_temp0[float32 * 1]
  // attr [iter_var(threadIdx.x, , threadIdx.x)] thread_extent = 8
  // attr [comm_reducer(result=[min(x, y)], lhs=[x], rhs=[y], identity_element=[inff])] reduce_scope = reinterpret(0)
  tvm_thread_allreduce((uint32)1, X[((blockIdx.x*8) + threadIdx.x)], (uint1)1, reduce_temp0, threadIdx.x)
  Y[blockIdx.x] = reduce_temp0[0]
}
"""

DOUBLE = "produce Y {\n  for (i, 0, 4) {\n    Y[i] = (X[i]*2f)\n  }\n}"
X = np.random.default_rng(0).standard_normal((4, 8)).astype("float32")


def primfn(body, x="float32, [4, 8]", y="float32, [4, 8]"):
    """Its body starts on line 4."""
    buffers = f"buffers = {{X: Buffer(X_2: handle, {x}, []), Y: Buffer(Y_2: handle, {y}, [])}}"
    return f"primfn(X_1: handle, Y_1: handle) -> ()\n  {buffers}\n  buffer_map = {{X_1: X, Y_1: Y}} {{\n{body}\n}}\n"


def result(text, target="llvm", **inputs):
    return checked_outputs(text, inputs or {"X": X}, target=target)["Y"]


def assumptions(text):
    report = compiled(text, target="llvm").report
    assert report.status == "ok", report.diagnostics
    return [each for each in report.diagnostics if each.code == "dump-assumption"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (STRIDED, X[:, 1:].sum(1)),
        (SHARED.replace("BARRIER", ""), X[:, ::-1]),
        (ALL_REDUCE, X.max(1)),
        (BLOCKS, np.exp(X.sum(1) + 1)),
    ],
    ids=["strides", "shared", "all-reduce", "blocks"],
)
def test_a_primfn_runs(text, expected, target):
    np.testing.assert_allclose(result(text, target), expected, rtol=1e-5)


@pytest.mark.parametrize("dump", [STRIDED, SHARED.replace("BARRIER", ""), ALL_REDUCE, BLOCKS, DOUBLE])
def test_doubled_spaces_change_nothing(dump):
    """Some published dumps have them."""
    assert stage_text(compiled(dump.replace(" ", "  ")), "Parse") == stage_text(compiled(dump), "Parse")


def test_a_barrier_is_kept():
    text = SHARED.replace("BARRIER", '@tir.tvm_storage_sync("shared", dtype=int32)')
    assert "T.tvm_storage_sync" in stage_text(compiled(text), "Parse")
    np.testing.assert_array_equal(result(text), X[:, ::-1])


@pytest.mark.parametrize("target", TARGETS)
def test_a_launch_of_the_older_form_ends_where_the_next_kernel_begins(target):
    x = X[0, :7]
    np.testing.assert_array_equal(result(OLD_KERNELS, target, X=x, alpha=np.float32(2)), 2 * x[::-1])


@pytest.mark.parametrize("target", TARGETS)
def test_the_older_form_spells_out_its_reducer(target):
    np.testing.assert_array_equal(result(OLD_ALL_REDUCE, target, X=X.ravel()), X.min(1))


def test_a_reducer_that_was_left_out_is_said_to_be_assumed():
    [note] = assumptions(ALL_REDUCE)
    assert (note.line, note.caveat) == (14, "an all-reduce was assumed to be a maximum")
    assert "line 12" in note.message


def test_the_metadata_gives_the_reducer():
    def node(kind, **fields):
        return {"type_key": f"tir.{kind}", "attrs": {"dtype": "float32", **fields}}

    nodes = [{"type_key": ""}, {"type_key": "Map", "keys": ["tir.CommReducer"], "data": [2]}, {"data": [3]}]
    nodes += [node("CommReducer", lhs="4", rhs="5", result="6", identity_element="7")]
    nodes += [{"type_key": "Array", "data": [at]} for at in (8, 9, 10, 11)]
    nodes += [node("Var"), node("Var"), node("Add", a="8", b="9"), node("FloatImm", value="0")]
    text = f"{ALL_REDUCE}\n#[metadata]\n{json.dumps({'root': 1, 'nodes': nodes}, indent=2)}"
    assert not assumptions(text)
    np.testing.assert_allclose(result(text), X.reshape(4, 2, 4).max(1).sum(1), rtol=1e-6)
    assert refusal(text.replace('"a": "8"', '"a": "10"')).code == "unsupported"

    for versions, entry in [((text, ALL_REDUCE), "main_2"), ((ALL_REDUCE, text), "main_1")]:
        outputs = checked_outputs("\n".join(versions), {"X": X}, target="llvm", entry=entry)
        np.testing.assert_array_equal(outputs["Y"], X.max(1))  # it does not borrow the other version's metadata
    np.testing.assert_array_equal(result(f"{text}\n{ALL_REDUCE}\n{text}"), result(text))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            """allocate(V: Pointer(global float32x4), float32x4, [8]), storage_scope = global {
              for (i: int32, 0, 8) {
                V_1: Buffer(V, float32x4, [8], [])[i] = (X_3: Buffer(X_2, float32, [32], [])[ramp((i*4), 1, 4)]*2f32)
              }
              for (i_1: int32, 0, 8) {
                Y_2[ramp((i_1*4), 1, 4)] = (V_1[(7 - i_1)] + broadcast(1f32, 4))
              }
            }""",
            (2 * X.reshape(8, 4)[::-1] + 1).reshape(4, 8),
        ),
        (
            """attr [Y] "realize_scope" = "";
            realize(Y, [0:4, 0:8], True {
              for (i: int32, 0, 4) {
                realize(R: Buffer(R_1: Pointer(float32), float32, [4, 9], []), [i:(i + 1), 1:9], True {
                  for (j: int32, 1, 9) "unroll" { R[i, j] = X[i, (j - 1)] }
                  for (j_1: int32, 0, 8) "vectorized" { Y[i, j_1] = R[i, (8 - j_1)] }
                })
              }
            })""",
            X[:, ::-1],
        ),
        (
            """for (i: int32, 0, 32) {
              Y_2[i] = (select(((float32*)X_2[i] < 0f32), 1f32, (float32*)X_2[i]*2f32)
            }""",
            np.where(X < 0, 1, X) * 2,
        ),
        (
            """for (i: int32, 0, 32) {
              Y_2[i] = cast(float32, let d: int32 = (i - 9) in (((d / 4) + (floordiv(d, 4)*10)) + ((d % 4)*100)))
            }""",
            np.reshape([int(d / 4) + d // 4 * 10 + np.fmod(d, 4) * 100 for d in range(-9, 23)], (4, 8)),
        ),
        ("for (i: int32, 0, 32) { Y_2[i] = @tir.round(-2.5f32, dtype=float32) }", np.full((4, 8), -3)),
    ],
    ids=["vectors", "realize", "the unclosed select of 0.7", "division", "round"],
)
def test_constructs_of_a_primfn(body, expected):
    np.testing.assert_allclose(result(primfn(body)), expected, rtol=1e-6)


def test_bools_are_stored_as_int8():
    text = primfn("for (i: int32, 0, 32) { Y_2[i] = cast(int8, ((float32*)X_2[i] < 0f32)) }", y="bool, [4, 8]")
    np.testing.assert_array_equal(result(text), X < 0)


def test_an_older_loop_has_an_extent_and_a_vector_store_leaves_scalars():
    text = """allocate T[float32 * 2 * 4]
    for (i, 0, 2) {
      T[ramp((i*4), 1, 4)] = (X[ramp((i*4), 1, 4)] + x4(1.000000f))
    }
    unrolled (j, 2, 6) {
      Y[(j + -2)] = T[j]
    }"""
    np.testing.assert_allclose(result(text, X=X[0]), X[0, 2:] + 1)


def test_strides_that_share_one_name_become_axes():
    text = """for (i, 0, n) {
      Y[(i*stride)] = 0f
      for (k, 0, m) {
        Y[(i*stride)] = (Y[(i*stride)] + X[((i*stride) + (k*stride))])
      }
    }"""
    np.testing.assert_allclose(result(text), X.sum(1), rtol=1e-5)


def test_a_realized_result_becomes_an_output():
    text = """// attr [compute(Y, 0x1f00)] realize_scope = ""
    realize Y([0, 4], [0, 8]) {
      for (i, 0, 4) {
        realize T([i, 1], [0, 8]) {
          for (j, 0, 8) { T(i, j) =fabs(X(i, j)) }
          for (j, 0, 8) { Y(i, j) =sqrt(T(i, j)) }
        }
      }
    }"""
    np.testing.assert_allclose(result(text), np.sqrt(abs(X)), rtol=1e-6)


@pytest.mark.parametrize(
    ("store", "parameters"),
    [
        ("Y[i] = X[(i + 2)]", "`X: float32[6]`, `Y: float32[4]`."),
        ("Y[i] = (X[i]*2)", "`X: int32[4]`, `Y: int32[4]`."),
        ("Y[i] = ((X[i]*2) + 0.5)", "`X: float64[4]`, `Y: float64[4]`."),
        ("Y[i] = int32((X[i] + (int8)1))", "`X: int8[4]`, `Y: int32[4]`."),
        ("Y[i] = (X[i]*0.5h)", "`X: float16[4]`, `Y: float16[4]`."),
        ("Y[i] = tvm_if_then_else((i < 3), X[(i + 1)], 0f)", "`X: float32[4]`, `Y: float32[4]`."),
        ("for (j, 0, m) { Y[((i*m) + j)] = X[j] }", "`X: float32[m]`, `Y: float32[m * 4]`, `m: int32`."),
        ("Y[i] = X[I[i]]", "`I: int32[4]`, `X: float32[X_dim0]`, `Y: float32[4]`."),
    ],
)
def test_parameters_are_inferred_and_told(store, parameters):
    [note] = assumptions(f"for (i, 0, 4) {{\n  {store}\n}}")
    assert parameters in note.message
    assert note.caveat


def test_two_loops_of_one_name_are_told():
    notes = assumptions("for (i, 0, 2) {\n  for (i, 0, 4) {\n    Y[i] = 1f\n  }\n}")
    assert [note.line for note in notes if "Two loops" in note.message] == [3]


@pytest.mark.parametrize(
    ("before", "prefix", "after"),
    [
        ("It prints this:\n```\n", "", "\n```\nand then it crashes {"),
        (">>> print(tvm.lower(s, [X, Y], simple_mode=True))\n", "", "\n>>> f = tvm.build(s, [X, Y])"),
        ("import tvm\ns = tvm.create_schedule(Y.op)\nmod = tvm.lower(s, [X, Y])\n\n", "", "\n\nSegmentation fault"),
        ("", "[10:31:07] lower.cc:12: ", ""),
        ("Somebody wrote:\n", "> ", ""),
    ],
)
@pytest.mark.parametrize("dump", [DOUBLE, primfn("for (i: int32, 0, 4) {\n    Y[i, 0] = (X[i, 0]*2f32)\n}")])
def test_places_are_those_of_the_paste(dump, before, prefix, after):
    text = before + "\n".join(prefix + line for line in dump.split("\n")) + after
    assert compiled(text, target="llvm").report.status == "ok"
    error = refusal(text := text.replace("(X[", "(@tir.unheard_of(1, dtype=int32)*X["))
    assert error.code == "unsupported"
    assert text.split("\n")[error.line - 1][error.column - 1 :].startswith("@tir.unheard_of")


def test_a_fault_in_the_program_is_found_on_its_line():
    error = run(primfn("for (i: int32, 0, 33) {\n  Y_2[i] = 0f32\n}"), target="llvm").report.diagnostics[0]
    assert (error.code, error.line) == ("out-of-bounds", 5)


@pytest.mark.parametrize("prefix", ["", "# "])
@pytest.mark.parametrize("dump", [DOUBLE, primfn("Y_2[0] = (X[0]*2f32)", "float32, [4]", "float32, [4]")])
def test_of_a_program_before_and_after_a_change_the_last_is_used_unless_another_is_chosen(dump, prefix):
    lines = [*dump.splitlines(), "---- after ----", *dump.replace("*2f", "*3f").splitlines()]
    text, x = "\n".join(prefix + line for line in lines), X[0, :4]
    note = assumptions(text)[0]
    assert (note.line, note.fix_options) == (7, {"entry": "main_1"})
    assert note.caveat
    assert result(text, X=x)[0] == 3 * x[0]
    assert checked_outputs(text, {"X": x}, target="llvm", entry="main_1")["Y"][0] == 2 * x[0]
    assert refusal(text, entry="main_3").message.endswith("`main`, `main_1`, `main_2`.")


def test_the_entry_is_chosen_among_several():
    text = "".join(f"@{name} = {primfn(f'Y_2[0] = {value}f32')}" for value, name in enumerate(["first", "second"]))
    assert refusal(text).fix_options == {"entry": "first"}
    assert checked_outputs(text, target="llvm", entry="second")["Y"][0, 0] == 1


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        (primfn('attr [X] "pragma_debug_skip_region" = 1;\nY_2[0] = 0f32'), "unsupported", 4),
        (primfn("allocate(F: Pointer(x float32), float32, [4]), storage_scope = wmma.matrix_a;\n0"), "unsupported", 4),
        (primfn('for (i: int32, 0, 4) "thread_binding" {\nY_2[i] = 0f32\n}'), "unsupported", 4),
        (primfn('@tir.call_extern("gemm", X_2, dtype=int32)'), "unsupported", 4),
        (primfn("@tir.tvm_access_ptr(@tir.type_annotation(, dtype=float32), X_2, 0, 4, 1)"), "unsupported", 4),
        (primfn("Y_2[0] = 1f32 if (1 < 0)"), "unsupported", 4),
        (primfn("0", x="float128, [4]"), "unsupported", 2),
        (primfn("0").replace("[4, 8], []", "[4, 8], [16, 1]"), "unsupported", 2),
        ("primfn(args: handle, n: int32) -> int32 {\n0\n}", "unsupported", 1),
        ("for (i, 0, 4) {\nT(i).value[0] =1\n}", "unsupported", 2),
        ("for (i, 0, 4) {\nY[(i + stride)] = 1\n}", "unsupported", 2),
        (primfn("for (i: int32, 0, 4) { 0 }\nY_2[i] = 0f32"), "undefined-name", 5),
        (primfn("Y_2[0] = (float32*)Z[0]"), "undefined-name", 4),
        (primfn(f"Y_2[0] = {'9' * 350}"), "dtype-mismatch", 4),
        (primfn("Y[0] = 0f32"), "shape-mismatch", 4),
        (primfn("Y_2[0] = 0f32\n..."), "syntax", 5),
        (DOUBLE[:-1], "syntax", 4),
        (f"{DOUBLE}\nand another:\n{DOUBLE.replace('Y', 'Z')}", "syntax", 7),
        (f"{DOUBLE}\n...\n{DOUBLE}", "syntax", 6),
        (primfn(f"Y_2[0] = {'(1f32 + ' * 3000}1f32{')' * 3000}"), "limit-exceeded", 4),
    ],
    ids=range(20),
)
def test_refusals(text, code, line):
    error = refusal(text)
    assert (error.code, error.line) == (code, line), error.message


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("OpenCL C", "__kernel void twice(__global float* x) {\n  x[get_global_id(0)] *= 2;\n}"),
        ("CUDA", 'extern "C" __global__ void __launch_bounds__(8) twice(float* x) {\n  x[threadIdx.x] *= 2;\n}'),
        ("LLVM IR", "define i32 @twice(i32 %x) {\n  %y = call i32 @add(i32 %x, i32 %x)\n  ret i32 %y\n}"),
    ],
)
def test_generated_code_is_told_what_it_is(language, code):
    error = refusal(f"The target is opencl, and it builds:\n```\n{code}\n```")
    assert (error.code, error.line) == ("unsupported", 3)
    assert error.message.startswith(f"This is {language}.")
    assert compiled(f"```\n{DOUBLE}\n```\ngives\n```\n{code}\n```", target="llvm").report.status == "ok"
