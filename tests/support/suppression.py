"""torchvision's `nms`. No wheel of it loads beside PyTorch's CPU build, so without it ONNX Runtime does the work."""

from importlib import import_module
from importlib.util import find_spec

import onnx
import onnxruntime
import torch

_MODEL = """
<ir_version: 10, opset_import: ["" : 21]>
nms (float[1, n, 4] boxes, float[1, 1, n] scores, float overlap) => (int64[?, 3] kept) <int64 all = {1000000}> {
    kept = NonMaxSuppression(boxes, scores, all, overlap)
}
"""


def _by_onnx_runtime(dets: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(_MODEL).SerializeToString())
    given = {"boxes": dets[None], "scores": scores[None, None], "overlap": torch.tensor(iou_threshold)}
    (kept,) = session.run(None, {name: tensor.numpy() for name, tensor in given.items()})
    return torch.tensor(kept[:, 2])


def _of_unknown_length(dets: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    return dets.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.long)


if find_spec("torchvision"):
    import_module("torchvision")
else:
    torch.library.custom_op("torchvision::nms", _by_onnx_runtime, mutates_args=()).register_fake(_of_unknown_length)

nms = torch.ops.torchvision.nms
