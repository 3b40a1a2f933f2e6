"""The graph in the trace: what is in each box, where it runs, and which code it became."""

from examples import PROGRAMS
from tests.support.programs import compiled

BRANCHING = """
@R.function
def main(c: R.Tensor((), "bool"), x: R.Tensor((4,), "float32")):
    if c:
        y = R.exp(x)
    else:
        y = x
    return R.nn.relu(y)
"""


def example(name, **options):
    return compiled((PROGRAMS / name).read_text(), **options)


def test_boxes_have_devices_and_copies_join_them():
    compilation = example("two_devices.relay")
    graph, sources = compilation.trace.graph, compilation.report.sources
    work = [box for box in graph.boxes if box.kind in ("call", "copy")]
    assert [(box.kind, box.device) for box in work] == [
        ("call", "llvm"), ("copy", "opencl"), ("call", "opencl"), ("copy", "llvm"), ("call", "llvm"),
    ]  # fmt: skip
    assert [operation.name for operation in work[2].operations] == ["linear", "add"]
    assert f"void {work[2].kernels[0]}(" in sources.opencl
    assert not work[0].kernels and f"@{work[0].function}(" in sources.llvm
    crossings = [each for each in graph.arrows if graph.boxes[each.source].device != graph.boxes[each.target].device]
    assert [graph.boxes[arrow.target].kind for arrow in crossings] == ["copy", "copy"]


def test_a_branch_holds_its_calls_and_its_results_meet_again():
    graph = compiled(BRANCHING).trace.graph
    titles = [box.title for box in graph.boxes]
    assert [(box.title, graph.branches[box.branch].title) for box in graph.boxes if box.branch is not None] == [
        ("exp", "then"),
        ("copy", "else"),  # both branches have to write the same memory
    ]
    into_merge = {titles[each.source]: each.is_control for each in graph.arrows if titles[each.target] == "End if"}
    assert into_merge == {"exp": False, "copy": False}
    assert [titles[each.target] for each in graph.arrows if each.is_control] == ["exp", "copy"]


def test_without_fusion_each_operator_has_a_box():
    graph = example("cnn.py", disable_pass=["FuseOps"]).trace.graph
    calls = [box for box in graph.boxes if box.kind == "call"]
    assert [box.title for box in calls[:3]] == ["conv2d", "add", "relu"]
    assert all(box.kernels and len(box.operations) == 1 for box in calls)


def test_loops_alone_have_no_graph():
    assert example("vector_add.py").trace.graph is None
