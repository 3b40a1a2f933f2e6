"""Hugging Face's own classes at a tiny size, through both exporters. Each is compiled once, for all its sizes."""

import importlib

import numpy as np
import pytest

import lowerlab

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]

TINY = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
TINY |= {"pad_token_id": 0}


@pytest.fixture
def zoo():
    for package in ("transformers", "onnxscript"):
        pytest.importorskip(package, reason=f"needs {package}")
    zoo = importlib.import_module("benchmarks.model_zoo")
    zoo.torch.manual_seed(0)
    with zoo.torch.no_grad():
        yield zoo


def assert_matches(zoo, subject, folder):
    exported = zoo.export(subject, folder)
    assert len(exported.files) == 2
    for path in exported.files.values():
        with lowerlab.load(path, target="llvm") as compiled:
            assert "specialised" not in [each.code for each in compiled.report.diagnostics]
            for got, wanted in zip(subject.task.do(compiled), exported.expected, strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5, strict=True)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "mpnet"])
def test_an_encoder_takes_two_lengths(zoo, family, tmp_path):
    model = zoo.transformers.AutoModel.from_config(zoo.transformers.AutoConfig.for_model(family, **TINY))
    assert_matches(zoo, zoo.encoding(model, zoo.torch.randint(3, 99, (1, 64))), tmp_path)


@pytest.mark.parametrize(("family", "more"), [("gpt2", {}), ("llama", {"num_key_value_heads": 2}), ("gpt_neox", {})])
def test_a_decoder_generates_with_its_cache(zoo, family, more, tmp_path):
    config = zoo.transformers.AutoConfig.for_model(family, **TINY, **more)
    subject = zoo.decoding(zoo.transformers.AutoModelForCausalLM.from_config(config), zoo.torch.randint(3, 99, (1, 64)))
    assert_matches(zoo, subject, tmp_path)
