"""Crops bounding boxes from a video frame."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.errors import UserError, require

DEVICE_RESIZE_FILTERS = ("bilinear", "bicubic")  # Pillow's filters that PyTorch implements on every device


def clip_boxes(boxes_xyxy: Any, frame_height: int, frame_width: int) -> np.ndarray:
    """Validates `boxes_xyxy` [N, 4] in pixels, and returns them as int64 [N, 4], rounded and clipped to the frame."""
    try:
        boxes = np.asarray(boxes_xyxy.detach().cpu().double() if isinstance(boxes_xyxy, Tensor) else boxes_xyxy, float)
    except (TypeError, ValueError):
        raise UserError("boxes_xyxy must be numbers in an array, tensor or list of shape [N, 4].") from None
    if boxes.size == 0 or boxes.shape == (4,):
        boxes = boxes.reshape(-1, 4)
    require(boxes.shape[1:] == (4,), f"boxes_xyxy must have shape [N, 4], got {list(boxes.shape)}.")
    is_valid = np.isfinite(boxes).all(1) & (boxes[:, 2:] >= boxes[:, :2]).all(1)
    for index in np.flatnonzero(~is_valid):
        raise UserError(
            f"boxes_xyxy[{index}] is {boxes[index].tolist()}. A box is left, top, right and bottom in pixels, "
            "with left <= right and top <= bottom."
        )
    return boxes.round().clip(0, [frame_width, frame_height, frame_width, frame_height]).astype(np.int64)


def crop_and_resize(frame: Tensor, boxes: np.ndarray, resize: Resize) -> Tensor:
    """Crops non-empty `boxes` [N, 4] from uint8 `frame` [H, W, 3] to uint8 [N, 3, resize.height, resize.width]."""
    planes = frame.permute(2, 0, 1)[None]
    size = (resize.height, resize.width)
    crops = [
        F.interpolate(planes[..., top:bottom, left:right].float(), size, mode=resize.filter, antialias=True)
        for left, top, right, bottom in boxes.tolist()
    ]
    return torch.cat(crops).round_().clamp_(0, 255).to(torch.uint8)
