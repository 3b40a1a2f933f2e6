"""Full-size models, and the three ways in which PyTorch saves one. Needs torch, transformers and onnxscript."""

import io
import warnings

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn


class Block(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        out = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        out += self.downsample(x)
        return out.relu_()


class ResNet18(nn.Module):
    """Under the names of timm's weights. timm itself cannot be imported without torchvision."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.maxpool, self.global_pool, self.fc = nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Linear(512, 1000)
        for number, width in enumerate([64, 128, 256, 512], start=1):
            self.add_module(f"layer{number}", nn.Sequential(Block(max(width // 2, 64), width), Block(width, width)))
        self.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))

    def forward(self, x):
        x = self.maxpool(self.bn1(self.conv1(x)).relu_())
        return self.fc(self.global_pool(self.layer4(self.layer3(self.layer2(self.layer1(x))))).flatten(1))


class Classifier(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = transformers.AutoModelForImageClassification.from_config(config)

    def forward(self, x):
        return self.model(x).logits


class Bert(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = transformers.BertModel(config)

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def model_and_inputs(name):
    """Only ResNet-18 is pretrained."""
    torch.manual_seed(0)
    image = {"x": torch.randn(1, 3, 224, 224)}
    small = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 512}
    if name == "resnet18":
        return ResNet18().eval(), image
    if name == "mobilenetv2":
        model = Classifier(transformers.MobileNetV2Config(num_labels=1000))
        with torch.no_grad():  # fits the statistics, without which the signal would fade to zero
            model(torch.randn(2, 3, 224, 224))
        return model.eval(), image
    if name == "vit":
        return Classifier(transformers.ViTConfig(num_labels=1000, **small)).eval(), image
    mask = (torch.arange(16) < torch.tensor([[16], [11]])).long()
    model = Bert(transformers.BertConfig(vocab_size=1000, **small))
    return model.eval(), {"input_ids": torch.randint(1000, (2, 16)), "attention_mask": mask}


def saved(model, inputs, suffix):
    stream, examples = io.BytesIO(), tuple(inputs.values())
    with warnings.catch_warnings(action="ignore"):
        if suffix == "pt2":
            torch.export.save(torch.export.export(model, examples), stream)
        elif suffix == "pt":
            torch.jit.save(torch.jit.trace(model, examples, check_trace=False), stream)
        else:
            return torch.onnx.export(model, examples, verbose=False).model_proto.SerializeToString()
    return stream.getvalue()
