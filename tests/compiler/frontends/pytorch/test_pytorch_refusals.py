"""A file that cannot be imported gets a message that names the cause."""

import pickle
import random

import pytest

from compiler.common import limits
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.pytorch.model import import_pytorch
from tests.support.programs import refusal
from tests.support.pytorch_archives import archive, edited


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("state_dict.pth", "bad-model", "`state_dict`"),
        ("state_dict.legacy.pth", "bad-model", "`state_dict`"),
        ("module.pth", "bad-model", "pickled module"),
        ("module.pickle", "bad-model", "pickled module"),
        ("branching.pt", "unsupported", "control flow"),
    ],
)
def test_a_file_without_a_graph_is_told_how_to_export(name, code, words):
    found = refusal(archive(name))
    assert (found.code, words in found.message) == (code, True)
    assert "torch.export.export(" in found.fix and "torch.export.save(" in found.fix


@pytest.mark.parametrize("suffix", [".pt2", ".pt"])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unknown_operators", "`lgamma` (2 nodes: `lgamma`, `lgamma_1`)"),
        ("unsure_alias", "may or may not have changed it"),
        ("training", "At `layers.0/dropout`: lowerlab does not support dropout in training mode"),
    ],
)
def test_what_is_unsupported_is_named(name, suffix, words):
    found = refusal(archive(name + suffix))
    assert (found.code, words in found.message) == ("unsupported", True), found.message


def test_an_archive_without_shapes_asks_for_inputs():
    found = refusal(archive("scripted.pt"))
    assert (found.code, "`input`" in found.message, "numpy.savez" in found.fix) == ("bad-input", True, True)


@pytest.mark.parametrize(
    ("name", "ending", "change", "words"),
    [
        ("cnn.pt2", "weight_0", lambda data: data[:-4], "too short"),
        ("cnn.pt2", "weight_0", lambda data: None, "is missing"),
        ("cnn.pt2", "model.json", lambda data: data[:100], "not as PyTorch writes them"),
        ("cnn.pt2", "weights_config.json", lambda data: data.replace(b'int": 1}', b'int": -1}'), "impossible sizes"),
        ("cnn.pt", "data/0", lambda data: b"", "too short"),
        ("cnn.pt", "data.pkl", lambda data: data[:50], "not a readable pickle"),
        ("cnn.pt", "data.pkl", lambda data: pickle.dumps(print), "`builtins.print`"),
    ],
)
def test_a_damaged_member_is_named(name, ending, change, words):
    found = refusal(edited(archive(name), ending, change))
    assert (found.code, words in found.message) == ("bad-model", True), found.message


def test_a_truncated_archive():
    assert "truncated" in refusal(archive("cnn.pt2")[:-200]).message


def test_an_archive_that_unpacks_past_the_limit():
    found = refusal(edited(archive("cnn.pt2"), "weight_0", lambda _: bytes(limits.allowed("model_mb"))))
    assert (found.code, "limit of 128 MB" in found.message) == ("limit-exceeded", True)


def test_nothing_in_an_archive_is_run(tmp_path):
    marker = tmp_path / "made"

    class MakesFolder:
        def __reduce__(self):
            return type(marker).mkdir, (marker,)

    payload, call = pickle.dumps(MakesFolder()), f"return __import__('os').mkdir({str(marker)!r}) #".encode()
    trace = archive("cnn.pt")
    assert "not one of the tensor constructors" in refusal(payload).message
    assert "not one of the tensor constructors" in refusal(edited(trace, "constants.pkl", lambda _: payload)).message
    assert "__import__" in refusal(edited(trace, ".py", lambda text: text.replace(b"return ", call))).message
    assert not marker.exists()


@pytest.mark.parametrize(
    ("name", "ending"), [("cnn.pt", "data.pkl"), ("cnn.pt", ".py"), ("cnn.pt2", ".json"), ("dynamic.pt2", "model.json")]
)
@pytest.mark.parametrize("trials", [25, pytest.param(400, marks=pytest.mark.long)])
def test_a_changed_digit_never_gives_a_traceback(name, ending, trials):
    draw, refused = random.Random(0), 0

    def change(data):
        digits = [at for at, byte in enumerate(data) if byte < 10 or 48 <= byte < 58]
        at = draw.choice(digits or [0])
        return data[:at] + bytes([draw.randrange(10) + 48 * (data[at] >= 48)]) + data[at + 1 :]

    for _ in range(trials):
        try:
            import_pytorch(edited(archive(name), ending, change), {}, [])
        except DiagnosticError:
            refused += 1
    assert refused
