"""Export the baselines RTMDet-R tiny and YOLO26n-obb as ONNX files for ``aerial benchmark``.

Both have folded norms, three classes and random weights, which are as fast as trained ones. They take uint8 images, as
the files of ``aerial export`` do. YOLO26 outputs dense boxes and RTMDet-R raw maps, so neither includes NMS.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import torch
from mmcv.cnn import fuse_conv_bn
from mmengine.hub import get_config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope
from torch import nn

from aerial_plugin.apis.export.graph import Normalization, trace_graph


def build_rtmdet_r_tiny() -> nn.Module:
    """Build RTMDet-R tiny in evaluation mode."""
    cfg = get_config('mmrotate::rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py').model
    cfg.bbox_head.update(num_classes=3, share_conv=False)  # a shared kernel cannot fold each level's norm
    cfg.backbone.init_cfg = None
    with DefaultScope.overwrite_default_scope('mmrotate'):
        return fuse_conv_bn(revert_sync_batchnorm(MODELS.build(cfg)).eval())


def build_yolo26n_obb(decode_boxes: bool = False) -> nn.Module:
    """Build YOLO26n-obb in evaluation mode. Without ``decode_boxes`` it outputs raw maps."""
    os.environ['YOLO_OFFLINE'] = 'true'
    from ultralytics.nn.tasks import OBBModel

    model = OBBModel('yolo26n-obb.yaml', nc=3, verbose=False).eval()
    head = model.model[-1]
    if decode_boxes:
        head.export, head.format = True, 'onnx'
    else:
        head.forward = lambda features: head.forward_head(features, **head.one2many)  # the branch that fuse() keeps
    return model.fuse(verbose=False)


class Uint8InputWrapper(nn.Module):
    """Normalizes ``(N, H, W, 3)`` uint8 images for ``network``."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> Any:
        return self.network(Normalization([1 / 255], [0.0], False, 32, 0)(images))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('out', type=Path, help='output directory')
    parser.add_argument('--size', type=int, nargs=2, default=(640, 512), metavar=('W', 'H'))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    images = torch.zeros(1, *args.size[::-1], 3, dtype=torch.uint8)
    networks = {'yolo26n-obb': build_yolo26n_obb(decode_boxes=True), 'rtmdet-r-tiny': build_rtmdet_r_tiny()}
    for name, network in networks.items():
        model = trace_graph(Uint8InputWrapper(network), dict(images=images), [], {})
        (args.out / f'{name}.onnx').write_bytes(model.SerializeToString())


if __name__ == '__main__':
    main()
