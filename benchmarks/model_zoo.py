"""Whole models from Hugging Face's own classes, each with its task. To add one, add a row to `MODELS`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
import transformers
from onnxruntime import quantization
from torch.utils._pytree import tree_leaves

from benchmarks.model_tasks import Calls, Generation, Task
from compiler.common.arrays import Array
from lowerlab.tensors import array_of, tensor_of

DYNAMIC = torch.export.Dim.DYNAMIC
TEXT = "A compiler turns a graph of tensor operators into loops, and the loops into kernels that a device can run. " * 4
TOKENS = 8


class Subject(NamedTuple):
    module: torch.nn.Module
    example: tuple[Any, ...]  # the arguments to export it with
    task: Task
    dynamic_shapes: Any = None
    is_pretrained: bool = True
    tolerance: float = 1e-3  # of an output's largest element
    quantize: Callable[[Path], None] | None = None  # rewrites the ONNX file. There is then no `torch.export` form


def calls(*each: tuple[torch.Tensor, ...]) -> Calls:
    return Calls([list(map(array_of, tree_leaves(arguments))) for arguments in each])


def tokens_of(repository: str) -> torch.Tensor:
    return transformers.AutoTokenizer.from_pretrained(repository)(TEXT, return_tensors="pt").input_ids


def encoder(repository: str) -> Subject:
    return encoding(transformers.AutoModel.from_pretrained(repository, dtype=torch.float32), tokens_of(repository))


def encoding(model: transformers.PreTrainedModel, tokens: torch.Tensor) -> Subject:
    """One compilation takes two sequences of 16 tokens, of which one is padded, and then one of 64."""
    mask = (torch.arange(16) < torch.tensor([[16], [11]])).long()
    short, long = (tokens[0, :32].reshape(2, 16).clone(), mask), (tokens[:, :64], torch.ones(1, 64, dtype=torch.long))
    return Subject(model, short, calls(short, long), [{0: DYNAMIC, 1: DYNAMIC}] * 2)


class DecoderStep(torch.nn.Module):
    """Passes the cache in and out as tensors."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, past: list[Any]) -> Any:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, (keys, values) in enumerate(past):
            cache.update(keys, values, layer)
        logits = self.model(input_ids=input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return logits, [(layer.keys, layer.values) for layer in cache.layers]


def decoder(repository: str, dtype: torch.dtype) -> Subject:
    return decoding(transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=dtype), tokens_of(repository))


def decoding(model: transformers.PreTrainedModel, tokens: torch.Tensor) -> Subject:
    """One compilation reads the prompt with an empty cache, and then takes a token at a time."""
    step, mask = DecoderStep(model).eval(), torch.ones(1, 8, dtype=torch.long)
    past = [(keys.clone(), values.clone()) for keys, values in step(tokens[:, :5], mask[:, :5], [])[1]]
    task = Generation(array_of(tokens[:, :28]), [array_of(each[:, :, :0]) for each in tree_leaves(past)], TOKENS)
    shapes = {1: DYNAMIC}, {1: DYNAMIC}, [({2: DYNAMIC}, {2: DYNAMIC})] * len(past)
    tolerance = 1e-3 if model.dtype is torch.float32 else 5e-2
    return Subject(step, (tokens[:, 5:8].clone(), mask, past), task, shapes, tolerance=tolerance)


def classifier(repository: str, stand_in: transformers.PretrainedConfig) -> Subject:
    """If the weights cannot be fetched, they are drawn for the `stand_in`."""
    kind, image = transformers.AutoModelForImageClassification, (torch.randn(1, 3, 224, 224),)
    try:
        return Subject(kind.from_pretrained(repository, dtype=torch.float32), image, calls(image))
    except OSError:
        module = kind.from_config(stand_in)
        module(torch.randn(2, 3, 224, 224))  # fits batch norm's statistics, without which the signal would fade to zero
        return Subject(module, image, calls(image), is_pretrained=False)


def speech_encoder(repository: str) -> Subject:
    """Of thirty seconds of a rising tone."""
    seconds = np.arange(30 * 16_000) / 16_000
    extractor = transformers.AutoFeatureExtractor.from_pretrained(repository)
    features = (extractor(np.sin(400 * seconds**2), sampling_rate=16_000, return_tensors="pt").input_features,)
    return Subject(
        transformers.AutoModel.from_pretrained(repository, dtype=torch.float32).encoder, features, calls(features)
    )


def detector(repository: str) -> Subject:
    """One compilation takes two drawings, in which it finds different numbers of things."""
    from benchmarks.detector import Detector, drawing  # only now, since no other model needs torchvision

    few, many = (drawing(3),), (drawing(9),)
    return Subject(Detector(repository), few, calls(few, many))


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, model: onnx.ModelProto, task: Calls) -> None:
        names = [each.name for each in model.graph.input]
        self._feeds = (dict(zip(names, inputs, strict=True)) for inputs in task.inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantized(original: Callable[[], Subject], form: str | None) -> Subject:
    """By ONNX Runtime, to 8 bits: in one of ONNX's two forms, or without a form, dynamically."""
    subject = original()

    def quantize(path: Path) -> None:
        model = onnx.load(path)
        del model.graph.value_info[:]  # the quantiser transposes weights, and then trips over their old shapes
        shared = {"per_channel": True, "reduce_range": True}  # with 8 whole bits, some processors' sums saturate
        if form is None:
            quantization.quantize_dynamic(model, path, **shared)
        else:
            assert isinstance(subject.task, Calls)
            reader, unsigned = _Calibration(model, subject.task), quantization.QuantType.QUInt8
            quantization.quantize_static(
                model, path, reader, quantization.QuantFormat[form], activation_type=unsigned, **shared
            )

    return subject._replace(quantize=quantize)


MINILM, GPT2, SMOLLM = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
_RESNET = partial(classifier, "microsoft/resnet-50", transformers.ResNetConfig(num_labels=1000))

MODELS: dict[str, Callable[[], Subject]] = {
    "minilm": partial(encoder, MINILM),
    "bert-base": partial(encoder, "google-bert/bert-base-uncased"),
    "distilgpt2": partial(decoder, GPT2, torch.float32),
    "distilgpt2-bfloat16": partial(decoder, GPT2, torch.bfloat16),
    "smollm2": partial(decoder, SMOLLM, torch.float32),
    "smollm2-bfloat16": partial(decoder, SMOLLM, torch.bfloat16),
    "vit-base": partial(classifier, "google/vit-base-patch16-224", transformers.ViTConfig(num_labels=1000)),
    "mobilenet-v2": partial(classifier, "google/mobilenet_v2_1.0_224", transformers.MobileNetV2Config(num_labels=1000)),
    "whisper-tiny": partial(speech_encoder, "openai/whisper-tiny"),
    "detr-nms": partial(detector, "facebook/detr-resnet-50"),
    "minilm-dynamic": partial(quantized, partial(encoder, MINILM), None),
    "resnet50-qdq": partial(quantized, _RESNET, "QDQ"),
    "resnet50-qoperator": partial(quantized, _RESNET, "QOperator"),
}


class Exported(NamedTuple):
    files: dict[str, Path]  # by format
    task: Task
    expected: list[Array]  # what PyTorch makes of the task
    is_pretrained: bool
    tolerance: float
    is_quantized: bool


def make(name: str) -> Subject:
    torch.manual_seed(0)
    with torch.no_grad():
        return MODELS[name]()


@torch.no_grad()
def export(subject: Subject, folder: Path) -> Exported:
    """Both exporters run with their defaults, so ONNX's weights are in a file beside the model."""
    module, files = subject.module.eval(), {"ONNX": folder / "model.onnx"}
    structure = torch.utils._pytree.tree_structure(subject.example)

    def call(*inputs: Array) -> list[Array]:
        return list(map(array_of, tree_leaves(module(*structure.unflatten(map(tensor_of, inputs))))))

    expected = subject.task.do(call)
    torch.onnx.export(module, subject.example, files["ONNX"], dynamic_shapes=subject.dynamic_shapes, verbose=False)
    if subject.quantize:
        subject.quantize(files["ONNX"])
    else:
        files["torch.export"] = folder / "model.pt2"
        exported = torch.export.export(module, subject.example, dynamic_shapes=subject.dynamic_shapes)
        torch.export.save(exported, files["torch.export"])
    return Exported(files, subject.task, expected, subject.is_pretrained, subject.tolerance, bool(subject.quantize))
