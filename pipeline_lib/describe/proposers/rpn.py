"""The region proposal network of torchvision's Faster R-CNN (ResNet-50 with a feature pyramid, trained on COCO)."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torchvision.models.detection import FasterRCNN, FasterRCNN_ResNet50_FPN_Weights
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList

from resight.pipeline_lib.describe.checkpoints import expecting_weights, find_torchvision_weights, read_tensors
from resight.pipeline_lib.describe.devices import choose_device
from resight.pipeline_lib.describe.tensors import as_tensor, resample, size_at_area, standardise
from resight.pipeline_lib.describe.weights import fingerprint_weights

_SIDE = 896  # close to the 800 x 1067 at which it was trained
_COARSEST_STRIDE = 32


class Rpn:
    def __init__(self, file: Path, side: int, device: torch.device) -> None:
        self._side, self._device = side, device
        detector = FasterRCNN(resnet_fpn_backbone(backbone_name="resnet50", weights=None), num_classes=2)
        self._parts = torch.nn.ModuleDict({"backbone": detector.backbone, "rpn": detector.rpn})
        with expecting_weights(file, "torchvision's fasterrcnn_resnet50_fpn"):
            # torchvision's layers rename the keys of its older files as they load.
            self._parts.load_state_dict({k: v for k, v in read_tensors(file).items() if "roi_heads" not in k})
        for layer in self._parts.modules():
            if hasattr(layer, "eps"):
                layer.eps = 0.0  # type: ignore[assignment]  # as torchvision sets it for the published weights
        self._parts.eval().to(device)
        self.fingerprint = fingerprint_weights(file)

    @torch.inference_mode()
    def propose(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Up to 1,000 boxes, by objectness."""
        width, height = size = size_at_area(pixels, self._side, _COARSEST_STRIDE)
        images = standardise(as_tensor(resample(Image.fromarray(pixels), size)[None])).to(self._device)
        (boxes,), _ = self._parts["rpn"](ImageList(images, [(height, width)]), self._parts["backbone"](images))
        return boxes.cpu().numpy() / np.array(size * 2, np.float32)


def load(weights: str | None, side: int | None, device: str) -> Rpn:
    file = find_torchvision_weights(FasterRCNN_ResNet50_FPN_Weights.COCO_V1.url, weights, "proposer_weights")
    return Rpn(file, side or _SIDE, choose_device(device))
