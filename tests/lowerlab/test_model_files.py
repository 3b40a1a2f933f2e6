"""ONNX models whose weights are in other files."""

import unicodedata

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import lowerlab
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx.load import load_model
from compiler.frontends.onnx.model import import_onnx
from compiler.reference.evaluate import evaluate
from lowerlab.model_files import model_in, read_with_data
from tests.support.dense_model import ANSWER, X, dense
from tests.support.processes import lowerlab as command
from tests.support.zips import zipped

SECRET = b"not the model's" * 4000


def saved(folder, model=None, location="model.onnx.data", **how):
    folder.mkdir(parents=True, exist_ok=True)
    how = {"save_as_external_data": True, "location": location, "size_threshold": 0, "convert_attribute": True} | how
    onnx.save(model or dense(), folder / "model.onnx", **how)
    return folder / "model.onnx"


def edited(path, **entries):
    """Every tensor is given these entries, and loses those that are None."""
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        place = {each.key: each.value for each in tensor.external_data} | entries
        del tensor.external_data[:]
        for key in (key for key in place if place[key] is not None):
            tensor.external_data.add(key=key, value=place[key])
    path.write_bytes(model.SerializeToString())
    return path


def assert_is_dense(data):
    np.testing.assert_allclose(evaluate(import_onnx(data, {}, []), {"input.1": X})["0"], ANSWER, atol=1e-4)


def refusal(data):
    with pytest.raises(DiagnosticError) as raised:
        import_onnx(data, {}, [])
    return raised.value.diagnostic.message


def test_the_command_takes_the_folder_and_python_the_path(tmp_path):
    path = saved(tmp_path / "exported")
    np.save(tmp_path / "x.npy", X)
    files = ("--inputs", tmp_path / "x.npy", "--outputs", tmp_path / "y.npz")
    assert command("run", path.parent, "--target", "llvm", *files).returncode == 0
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["0"], ANSWER, atol=1e-4)
    assert lowerlab.export(path, tmp_path / "project", X, target="llvm").report.status == "ok"


@pytest.mark.parametrize("how", [{}, {"all_tensors_to_one_file": False}, {"location": "weights/all.bin"}])
def test_the_ways_in_which_onnx_saves(tmp_path, how):
    (tmp_path / "weights").mkdir()
    assert_is_dense(read_with_data(saved(tmp_path, **how)))


def test_a_tensor_with_no_length_takes_what_its_shape_needs(tmp_path):
    assert_is_dense(read_with_data(edited(saved(tmp_path), length=None)))


def test_tensors_in_branches_and_functions_are_found(tmp_path):
    def constant(name, value):
        return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.full(3, value, "f"), name))

    def vector(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [3])

    stored = [numpy_helper.from_array(np.full(3, 1, "f"), "one")]
    then = helper.make_graph([helper.make_node("Identity", ["one"], ["a"])], "then", [], [vector("a")], stored)
    otherwise = helper.make_graph([constant("two", 2)], "else", [], [vector("two")])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
    body = [constant("ten", 10), helper.make_node("Add", ["p", "ten"], ["q"])]
    nodes = [
        helper.make_node("If", ["flag"], ["chosen"], then_branch=then, else_branch=otherwise),
        helper.make_node("AddTen", ["chosen"], ["y"], domain="own"),
    ]
    graph = helper.make_graph(nodes, "g", [helper.make_tensor_value_info("flag", TensorProto.BOOL, [])], [vector("y")])
    functions = [helper.make_function("own", "AddTen", ["p"], ["q"], body, opsets[:1])]
    path = saved(
        tmp_path, helper.make_model(graph, opset_imports=opsets, functions=functions), all_tensors_to_one_file=False
    )
    assert {each.name for each in tmp_path.iterdir()} == {"model.onnx", "one", "two", "ten"}
    module = import_onnx(read_with_data(path), {}, [])
    assert [evaluate(module, {"flag": np.array(flag)})["0"][0] for flag in (True, False)] == [11, 12]


def test_another_importer_is_given_one_whole_model(tmp_path):
    assert load_model(read_with_data(saved(tmp_path))) == dense()
    assert load_model(dense().SerializeToString()) == dense()


def test_tvm_runs_a_model_with_external_data(tmp_path, with_tvm):
    result = lowerlab.run(saved(tmp_path), X, engine="tvm", target="llvm")
    np.testing.assert_allclose(result.outputs["0"], ANSWER, atol=1e-4)


def test_a_missing_or_truncated_file_is_named(tmp_path):
    path, data = saved(tmp_path), tmp_path / "model.onnx.data"
    data.write_bytes(data.read_bytes()[:-1])
    assert "`model.onnx.data` is truncated: it has 31,039 bytes, but `bias` takes 320" in refusal(read_with_data(path))
    assert "offset of `weight` in its file is `-4`" in refusal(read_with_data(edited(path, offset="-4")))
    data.unlink()
    assert "external file `model.onnx.data`, which did not come with it" in refusal(read_with_data(path))


@pytest.mark.parametrize("location", ["../secret", "a/../../secret", "..\\secret", "{}/secret", "C:secret"])
def test_a_location_outside_the_folder_is_refused_unread(tmp_path, location):
    (tmp_path / "secret").write_bytes(SECRET)
    path = edited(saved(tmp_path / "model"), location=location.format(tmp_path))
    assert read_with_data(path) == path.read_bytes()
    for data in (path.read_bytes(), zipped({"model/model.onnx": path.read_bytes(), "secret": SECRET})):
        assert "outside its folder" in refusal(data)


@pytest.mark.parametrize(("link", "target", "location"), [("data", "secret", "data"), ("up", ".", "up/secret")])
def test_a_link_that_leaves_the_folder_is_refused_unread(tmp_path, link, target, location):
    (tmp_path / "secret").write_bytes(SECRET)
    path = edited(saved(tmp_path / "model"), location=location)
    (path.parent / link).symlink_to(tmp_path / target)
    assert SECRET[:30] not in read_with_data(path)
    assert f"`{location}` is a symbolic link" in refusal(read_with_data(path))


def test_a_linked_model_gets_no_right_to_the_files_beside_its_target(tmp_path):
    model, download = saved(tmp_path), tmp_path / "download"
    download.mkdir()
    (tmp_path / "private").write_bytes(SECRET)
    (data,) = set(tmp_path.iterdir()) - {model, download, tmp_path / "private"}
    (download / model.name).symlink_to(model)
    (download / data.name).symlink_to(tmp_path / "private")
    assert SECRET[:30] not in read_with_data(download / model.name)


def test_a_model_and_its_data_may_both_be_links_into_the_blobs_of_a_cache(tmp_path):
    blobs, snapshot = saved(tmp_path / "blobs").parent, tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    for number, file in enumerate(list(blobs.iterdir())):
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
        file.rename(blobs / str(number))
    assert_is_dense(read_with_data(model_in(snapshot)))


def test_zips_as_macos_and_windows_make_them(tmp_path):
    model, data = saved(tmp_path, location="é.data").read_bytes(), (tmp_path / "é.data").read_bytes()
    from_a_mac = zipped({"m/": b"", "m/a.onnx": model, "__MACOSX/m/._a.onnx": b"\0\5", "m/???.data": data})
    assert_is_dense(from_a_mac.replace(b"???.data", unicodedata.normalize("NFD", "é.data").encode()))
    in_a_folder = zipped({"??/a.onnx": model, "??/??.data": data})
    assert_is_dense(in_a_folder.replace(b"??/??", "é/é".encode()).replace(b"??/a", "é/a".encode()))
    from_windows = zipped({"m\\A.ONNX": model, "m\\?.data": data})
    assert_is_dense(from_windows.replace(b"?.data", "é.data".encode("cp437")))


def test_a_zip_of_two_models_or_a_damaged_one_is_explained(tmp_path):
    whole = read_with_data(saved(tmp_path))
    assert "2 models: `a.onnx`, `b.onnx`" in refusal(zipped({"a.onnx": b"", "b.onnx": b""}))
    assert "The zip is truncated" in refusal(whole[:-200])
    assert "`model.onnx.data` cannot be unpacked" in refusal(whole[:9000] + bytes(8) + whole[9008:])
    with pytest.raises(IsADirectoryError, match="It holds none"):
        model_in(tmp_path.parent)
