"""A detector whose number of results depends on the picture. It needs torchvision and timm."""

from __future__ import annotations

import torch
import torchvision
import transformers
from transformers.image_transforms import center_to_corners_format

LOWEST_SCORE = 0.02  # low, since a drawing shows nothing that the model was trained on
MOST_OVERLAP = 0.5


class Detector(torch.nn.Module):
    """DETR, then a threshold on its scores, and then non-maximum suppression."""

    def __init__(self, repository: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForObjectDetection.from_pretrained(repository, dtype=torch.float32)

    def forward(self, picture: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = self.model(pixel_values=picture)
        scores, labels = found.logits[0].softmax(-1)[:, :-1].max(-1)
        is_likely = scores > LOWEST_SCORE
        boxes, scores, labels = (
            center_to_corners_format(found.pred_boxes[0])[is_likely],
            scores[is_likely],
            labels[is_likely],
        )
        kept = torchvision.ops.nms(boxes, scores, MOST_OVERLAP)
        return boxes[kept], scores[kept], labels[kept]


def drawing(discs: int, side: int = 320) -> torch.Tensor:
    """Coloured discs on grey."""
    picture, places = torch.zeros(1, 3, side, side), torch.linspace(0, 1, side)
    for x, y, size, *colour in torch.rand(discs, 6).tolist():
        is_inside = (places - x) ** 2 + (places[:, None] - y) ** 2 < (0.05 + size / 8) ** 2
        picture[0, :, is_inside] = 4 * torch.tensor(colour)[:, None] - 2
    return picture
