"""An ONNX export as the model of a test loop."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.registry import MODELS
from torch import Tensor

from ..engine.aerial_runner import use_sequence_sampler
from ..fileio.settings import changes_pixels, has_type, iter_config_nodes
from ..models.detectors.ufp import build_pred_instances, pop_frame_context
from ..models.detectors.wrapper import BaseDetectorWrapper, convert_to_image
from ..structures.frame_context import StreamState
from .loading import load_export
from .runtimes import choose_runtime

_DEFAULT_SCORE_THRESHOLD = 0.05


@MODELS.register_module()
class OnnxDetector(BaseDetectorWrapper):
    """Runs a file of ``aerial export`` on images that the pipeline has not resized. For inference only.

    Args:
        path: The ONNX file.
        score_thr: Only boxes with a score above this are returned.
        is_two_pass: Run the coarse and the fine pass, instead of one pass over the whole image.
        uses_fusion: Fuse video frames, if the export can.
        runtime: ``'openvino'`` or ``'onnxruntime'``. By default the faster one that is installed.
        float32: Prevent OpenVINO from computing in 16 bits.
    """

    MAIN_MODULE = ''

    def __init__(
        self, path: str, score_thr: float, is_two_pass: bool, uses_fusion: bool, runtime: str | None, float32: bool
    ) -> None:
        super().__init__(None, None)
        model = load_export(Path(path), choose_runtime(runtime, None, float32))
        self.pipeline, self.classes = model.pipeline.replace_score_thr(score_thr), model.classes
        self.is_two_pass, self.uses_fusion = is_two_pass, uses_fusion
        self._stream = StreamState()

    def predict(self, inputs: Sequence[Tensor], data_samples: Sequence[DetDataSample]) -> Sequence[DetDataSample]:
        """Return the samples of the ``(C, H, W)`` images with ``pred_instances``, in source pixels."""
        pipeline, images = self.pipeline, list(map(convert_to_image, inputs))
        contexts = [pop_frame_context(sample, self._stream) for sample in data_samples] if self.uses_fusion else []
        if self.is_two_pass:
            coarse_results = pipeline.run_coarse_pass(images, contexts=contexts)
            results = [predictions for predictions, _ in pipeline.run_fine_pass(images, coarse_results)]
        else:
            results = pipeline.coarse.predict(images, score_thr=pipeline.config.score_thr, contexts=contexts)
        for sample, predictions in zip(data_samples, results):
            sample.pred_instances = build_pred_instances(predictions, pipeline.fine, sample)
        return data_samples


def configure_onnx_test(cfg: Config, path: str, runtime: str | None, float32: bool) -> None:
    """Replace ``cfg.model`` by an :class:`OnnxDetector` with its ``score_thr``, number of passes and use of fusion."""
    nodes = list(iter_config_nodes(cfg.model))
    is_two_pass = has_type(cfg.model, 'UFPDetector')
    uses_fusion = any(has_type(node, 'TemporalDetector') for node in nodes)
    test_cfgs = [node.get('test_cfg') or {} for node in (nodes[:1] if is_two_pass else nodes)]
    thresholds = (test_cfg['score_thr'] for test_cfg in test_cfgs if 'score_thr' in test_cfg)
    options = dict(is_two_pass=is_two_pass, uses_fusion=uses_fusion, runtime=runtime, float32=float32)
    cfg.model = dict(type='OnnxDetector', path=path, score_thr=next(thresholds, _DEFAULT_SCORE_THRESHOLD), **options)
    cfg.resume, cfg.load_from, cfg.custom_hooks = False, None, []
    if uses_fusion:
        use_sequence_sampler(cfg, look_ahead=False)
    for node in iter_config_nodes(cfg.test_dataloader):
        if 'pipeline' in node:  # the export stores its own resizing
            node['pipeline'] = [step for step in node['pipeline'] if not changes_pixels(step)]
