"""A dense rotated-box head that predicts the angle by classification.

Shapes: B images, P priors per image, C classes, A anchors per cell. A *row* is the index ``image * P + prior``.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import torch
from mmdet.structures import DetDataSample
from mmengine.model import BaseModule
from mmengine.registry import MODELS, TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops import regularize_rboxes
from ...ops.boxes import check_angle_version
from ..layers import DEFAULT_ACT, DEFAULT_NORM, ConvBlock
from ..task_modules.assigners import BatchAssigner
from ..task_modules.priors import AnchorSizes, PriorGrid, build_level_priors, build_prior_grid
from ..utils import check_channels, expand_per_level
from .angle_cls_loss import compute_losses
from .multi_proxy import INITIAL_LOGIT, MultiProxyClassifier
from .postprocessing import PostprocessConfig, select_rows
from .rows import flatten_maps, gather_rows
from .targets import BatchTargets, gather_ground_truth
from .voting import compute_vote_weights, get_voter_indices

_PROXY_CHANNELS = 16
# The (long, short) sides, in strides, of the one anchor that an anchor-free level uses.
_DEFAULT_ANCHOR = (4, 2.5)


@MODELS.register_module()
class AngleClsHead(BaseModule):
    """Predict class scores, a box and a distribution over angle bins at every prior.

    The defaults are anchor-free. ``configs/tiny_yolo/tiny-yolo_paper_hit-uav.py`` configures it as in the paper.
    Ground truth boxes may be rotated, quadrilateral or horizontal, in any angle convention.

    A horizontal box, or one flagged in ``gt_instances.enclosing``, is compared with the box that encloses the
    prediction. It admits every angle that fits inside it, and is excluded from the angle loss.

    Args:
        num_classes: C. ``AerialRunner`` replaces ``'auto'`` before it builds the head. Built with ``'auto'``, the head
            has one class until it loads a state dict, takes C from that, and cannot be trained.
        in_channels: Channels of every level, or of each.
        strides: Stride of each level, finest first.
        stacked_convs: The number of 3x3 convolutions on each level before the output layers.
        anchors: For each level, A pairs of sides in pixels, in either order.
        angle_version: The convention of the predictions: ``'le90'``, ``'le135'`` or ``'oc'``.
        reg_decoded_bbox: Pass rboxes to ``loss_bbox``, as IoU losses need, instead of the coder's deltas.
        loss_cls: A loss that takes logits and soft targets of the same shape.
        loss_obj: If given, an objectness score, not the class scores, separates objects from background, as in YOLOv3.
        angle_loss_weight: Weight of the cross-entropy on the angle.
        full_angle_ratio: The angle loss decreases to 0 as the aspect ratio falls from this to 1, where the long side is
            arbitrary. 1 weights all boxes equally.
        size_weighting: ``(base_size, max_weight)``: an object's losses are weighted by ``size / base_size``, clamped to
            ``[1, max_weight]``. A crop contains many small objects but few large ones, which would be undertrained.
        multi_proxy: If given, the arguments of a :class:`.MultiProxyClassifier` that computes the scores. Each level is
            first projected to its ``channels``, 16 by default.
        train_cfg: May contain an ``assigner``.
        test_cfg: See :class:`.PostprocessConfig`.

    Raises:
        ValueError: If a setting is invalid, or ``test_cfg`` has an unknown key.
    """

    def __init__(
        self,
        num_classes: int | Literal['auto'],
        in_channels: int | Sequence[int] = 64,
        strides: Sequence[int] = (4, 8, 16, 32),
        stacked_convs: int = 0,
        anchors: Sequence[Sequence[Sequence[float]]] | None = None,
        angle_version: str = 'le90',
        angle_coder: dict = dict(type='AngleBinCoder'),
        bbox_coder: dict = dict(type='CellBoxCoder'),
        reg_decoded_bbox: bool = True,
        loss_cls: dict = dict(type='DenseQualityFocalLoss'),
        loss_obj: dict | None = None,
        loss_bbox: dict = dict(type='PlainRotatedIoULoss', mode='linear', loss_weight=2.0),
        angle_loss_weight: float = 0.2,
        full_angle_ratio: float = 2.0,
        norm_cfg: dict = DEFAULT_NORM,
        act_cfg: dict = DEFAULT_ACT,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
        size_weighting: Sequence[float] = (1, 1),
        multi_proxy: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self._infers_num_classes = num_classes == 'auto'
        self.num_classes = 1 if num_classes == 'auto' else num_classes
        if not isinstance(self.num_classes, int) or self.num_classes < 1:
            raise ValueError(f"num_classes must be an integer >= 1 or 'auto', got {num_classes!r}")
        self.strides = tuple(strides)
        self.in_channels = expand_per_level('in_channels', in_channels, len(strides))
        self.anchors = _parse_anchors(anchors, self.strides)
        self.angle_version = check_angle_version(angle_version)
        self.angle_coder = TASK_UTILS.build(angle_coder)
        self.bbox_coder = TASK_UTILS.build(bbox_coder)
        self.assigner = TASK_UTILS.build((train_cfg or {}).get('assigner', dict(type='NearbyTopKAssigner')))
        if not isinstance(self.assigner, BatchAssigner):
            raise ValueError(
                'with AngleClsHead, train_cfg.assigner must be NearbyTopKAssigner or BestAnchorAssigner, '
                f'got {type(self.assigner).__name__}'
            )
        self.reg_decoded_bbox = reg_decoded_bbox
        self.loss_cls = MODELS.build(loss_cls)
        self.loss_obj = None if loss_obj is None else MODELS.build(loss_obj)
        self.loss_bbox = MODELS.build(loss_bbox)
        self.angle_loss_weight = angle_loss_weight
        self.full_angle_ratio = full_angle_ratio
        self.size_weighting = tuple(size_weighting)
        self.test_cfg = test_cfg or {}
        PostprocessConfig.from_test_cfg(self.test_cfg)  # fail now, not at the first validation

        if multi_proxy is not None and loss_obj is not None:
            raise ValueError(f'multi_proxy classifies the background and requires loss_obj=None, got {loss_obj}')
        self._multi_proxy = multi_proxy
        if self._infers_num_classes and isinstance(counts := (multi_proxy or {}).get('num_proxies'), (list, tuple)):
            self.num_classes = len(counts)
        self._build_classifier()
        self.box_channels = 4 + self.angle_coder.num_bins
        self.towers = nn.ModuleList(
            nn.Sequential(*(ConvBlock(width, width, 3, 1, True, norm_cfg, act_cfg) for _ in range(stacked_convs)))
            for width in self.in_channels
        )
        self.score_convs = self._build_output_convs(self.score_channels, INITIAL_LOGIT if multi_proxy is None else 0.25)
        self.box_convs = self._build_output_convs(self.box_channels, 0.0)

    def _build_classifier(self) -> None:
        """Set ``classifier`` and ``score_channels`` for ``num_classes``."""
        self.classifier: MultiProxyClassifier | None
        if self._multi_proxy is None:
            # The objectness, if any, is channel 0. A single class then needs no channel of its own.
            self.score_channels = self.num_classes + (self.loss_obj is not None and self.num_classes > 1)
            self.classifier = None
        else:
            settings = {'channels': _PROXY_CHANNELS, **self._multi_proxy}
            self.classifier = MultiProxyClassifier(self.num_classes, **settings)
            self.score_channels = self.classifier.proxies.shape[1]

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        bias = weights.get(prefix + ('classifier.priors' if self.classifier else 'score_convs.0.bias'))
        if self._infers_num_classes and bias is not None:
            channels = len(bias) if self.classifier else len(bias) // len(self.anchors[0])
            self.num_classes = max(channels - (self.loss_obj is not None), 1)
            self._build_classifier()
            self.score_convs = self._build_output_convs(self.score_channels, INITIAL_LOGIT)
            self.to(next(self.box_convs.parameters())).train(self.training)
        super()._load_from_state_dict(weights, prefix, *arguments)

    def _build_output_convs(self, channels: int, bias: float) -> nn.ModuleList:
        convs = [nn.Conv2d(width, len(self.anchors[0]) * channels, 1) for width in self.in_channels]
        for conv in convs:
            assert conv.bias is not None
            nn.init.normal_(conv.weight, std=0.01)
            nn.init.constant_(conv.bias, bias)
        return nn.ModuleList(convs)

    def forward(self, features: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Compute the output maps of each level.

        Args:
            features: A ``(B, in_channels, H, W)`` map for each level.

        Returns:
            The ``(B, A * score_channels, H, W)`` score logits (with ``multi_proxy``, the classifier's inputs), and the
            ``(B, A * box_channels, H, W)`` box deltas and angle logits.
        """
        check_channels(self, features, self.in_channels)
        features = [tower(feature) for tower, feature in zip(self.towers, features)]
        score_maps = [conv(feature) for conv, feature in zip(self.score_convs, features)]
        return score_maps, [conv(feature) for conv, feature in zip(self.box_convs, features)]

    def loss(
        self, features: Sequence[Tensor], batch_data_samples: Sequence[DetDataSample] | BatchTargets
    ) -> dict[str, Tensor]:
        """Compute the losses of a batch from the neck's ``features``.

        Raises:
            ValueError: If the head was built with ``num_classes='auto'``.
        """
        if self._infers_num_classes:  # an optimizer may hold the class layers that loading a checkpoint replaced
            raise ValueError("training with num_classes='auto' requires runner_type='AerialRunner'; or set an integer")
        score_maps, box_maps = self(features)
        if isinstance(batch_data_samples, BatchTargets):
            return self.loss_by_targets(score_maps, box_maps, batch_data_samples)
        samples: Sequence[DetDataSample] = batch_data_samples
        return self.loss_by_feat(
            score_maps,
            box_maps,
            [sample.gt_instances for sample in samples],
            [sample.metainfo for sample in samples],
            [sample.get('ignored_instances') for sample in samples],
        )

    def loss_by_feat(
        self,
        score_maps: Sequence[Tensor],
        box_maps: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Sequence[dict],
        batch_gt_instances_ignore: Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        """Compute the losses from the outputs of :meth:`forward`. Priors inside ignored boxes are not negatives.

        Raises:
            ValueError: If the maps do not match ``strides``, or a class index exceeds ``num_classes``.
        """
        self._check_strides(score_maps, batch_img_metas[0])
        device = score_maps[0].device
        gt = gather_ground_truth(batch_gt_instances, device)
        if len(gt.labels) and int(gt.labels.max()) >= self.num_classes:
            raise ValueError(
                f'AngleClsHead has num_classes={self.num_classes}, '
                f'but the ground truth has at least {int(gt.labels.max()) + 1} classes'
            )
        targets = BatchTargets(gt, gather_ground_truth(batch_gt_instances_ignore or [], device))
        return self.loss_by_targets(score_maps, box_maps, targets)

    def loss_by_targets(
        self, score_maps: Sequence[Tensor], box_maps: Sequence[Tensor], targets: BatchTargets
    ) -> dict[str, Tensor]:
        """Compute the losses in float32. With the default losses and no proxies, no value is read on the host."""
        with torch.autocast(score_maps[0].device.type, enabled=False):
            return compute_losses(self, score_maps, box_maps, targets)

    def decode(self, priors: Tensor, outputs: Tensor) -> Tensor:
        """Convert ``(..., 5)`` priors and ``(..., box_channels)`` outputs to rboxes, with unregularized angles."""
        outputs = outputs.float()
        boxes = self.bbox_coder.decode(priors, self.bbox_coder.activate(outputs[..., :4]))
        return torch.cat([boxes, self.angle_coder.decode(outputs[..., 4:])[..., None]], -1)

    def predict(
        self, features: Sequence[Tensor], batch_data_samples: Sequence[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        """Detect objects from the neck's ``features``. See :meth:`predict_by_feat`."""
        metas = [sample.metainfo for sample in batch_data_samples]
        score_maps, box_maps = self(features)
        return self.predict_by_feat(score_maps, box_maps, metas, rescale=rescale)

    def predict_by_feat(
        self,
        score_maps: Sequence[Tensor],
        box_maps: Sequence[Tensor],
        batch_img_metas: Sequence[dict],
        cfg: dict | None = None,
        rescale: bool = False,
    ) -> list[InstanceData]:
        """Convert the outputs of :meth:`forward` to detections.

        Args:
            score_maps: The first output of :meth:`forward`.
            box_maps: The second.
            batch_img_metas: The meta information of each image.
            cfg: Replaces ``test_cfg``.
            rescale: Return boxes in source pixels instead of input pixels.

        Returns:
            Each image's ``(N, 5)`` ``bboxes`` in ``angle_version``, ``scores`` and ``labels``, by descending score.

        Raises:
            ValueError: If the maps do not match ``strides``, or ``cfg`` has an unknown key.
        """
        config = PostprocessConfig.from_test_cfg(self.test_cfg if cfg is None else cfg)
        self._check_strides(score_maps, batch_img_metas[0])
        rboxes, scores, labels, image_indices = self._decode_candidates(config, score_maps, box_maps)
        # Suppression is sequential, so it is faster on the host than on a GPU.
        counts = image_indices.cpu().bincount(minlength=len(batch_img_metas)).tolist()
        candidates = zip(*(column.cpu().split(counts) for column in (rboxes, scores, labels)))
        detections = [
            config.suppress_candidates(image_rboxes, image_scores, image_labels, meta if rescale else {})
            for (image_rboxes, image_scores, image_labels), meta in zip(candidates, batch_img_metas)
        ]
        rboxes, scores, labels = map(torch.cat, zip(*detections))
        counts = [len(image_scores) for _, image_scores, _ in detections]
        columns = regularize_rboxes(rboxes, self.angle_version), scores, labels
        return [
            InstanceData(bboxes=rboxes, scores=scores, labels=labels)
            for rboxes, scores, labels in zip(*(column.to(score_maps[0].device).split(counts) for column in columns))
        ]

    def _decode_candidates(
        self, config: PostprocessConfig, score_maps: Sequence[Tensor], box_maps: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        """Return the rboxes, scores, labels and ascending image indices of a batch's candidates for NMS."""
        priors, score_rows = self.get_prior_grid(score_maps).priors, flatten_maps(score_maps, self.score_channels)
        rows, labels, scores = self._select_candidates(config, score_rows)
        image_indices, prior_indices = rows // len(priors), rows % len(priors)
        if 0 < config.nms_pre < len(rows):
            image_indices, prior_indices, labels, scores = select_rows(
                config.limit_candidates(scores, image_indices), image_indices, prior_indices, labels, scores
            )
        outputs = gather_rows(box_maps, self.box_channels, image_indices, prior_indices).float()
        # Merging needs only the centers and removes most candidates, so only the rest are fully decoded.
        deltas = self.bbox_coder.activate(outputs[:, :4])
        centers = self.bbox_coder.decode_centers(priors.index_select(0, prior_indices), deltas)
        size_wh = [num_cells * self.strides[0] for num_cells in score_maps[0].shape[:1:-1]]
        keep_indices = config.merge_candidates(centers, scores, image_indices * self.num_classes + labels, size_wh)
        image_indices, prior_indices, labels, scores, outputs = select_rows(
            keep_indices, image_indices, prior_indices, labels, scores, outputs
        )
        if not config.vote_radius:
            return self.decode(priors.index_select(0, prior_indices), outputs), scores, labels, image_indices
        voters = self._get_voter_indices(prior_indices, score_maps)
        votes = self._compute_scores(score_rows.index_select(0, (image_indices * len(priors) + voters).flatten()))
        votes = votes.gather(1, labels.repeat(len(voters))[:, None]).view_as(voters)
        outputs = gather_rows(box_maps, self.box_channels, image_indices, voters)
        return self._decode_votes(priors[voters], outputs, votes, config.vote_radius), scores, labels, image_indices

    def predict_in_graph(self, features: Sequence[Tensor], score_thr: Tensor) -> tuple[Tensor, ...]:
        """Detect objects with standard ONNX operators only.

        Args:
            features: A ``(B, in_channels, H, W)`` map for each level.
            score_thr: A scalar that replaces ``test_cfg.score_thr``.

        Returns:
            The ``(N, 5)`` rboxes and the ``(N,)`` scores, labels and image indices of the batch, by descending score.
        """
        config, (score_maps, box_maps) = PostprocessConfig.from_test_cfg(self.test_cfg), self(features)
        sizes_hw = [level.shape[2:] for level in score_maps]
        priors = torch.cat(list(map(build_level_priors, sizes_hw, self.strides, self.anchors)))
        all_scores = self._compute_scores(flatten_maps(score_maps, self.score_channels))
        rows, labels, scores = config.select_candidates_in_graph(all_scores, score_thr, score_maps[0].shape[0])
        image_indices = torch.div(rows, priors.shape[0], rounding_mode='trunc')
        first_rows, box_rows = image_indices * priors.shape[0], flatten_maps(box_maps, self.box_channels)
        if config.vote_radius:
            voters = self._get_voter_indices(rows - first_rows, score_maps)
            votes = all_scores.flatten()[(first_rows + voters) * self.num_classes + labels]
            rboxes = self._decode_votes(priors[voters], box_rows[first_rows + voters], votes, config.vote_radius)
        else:
            rboxes = self.decode(priors[rows - first_rows], box_rows[rows])
        keep_indices = config.suppress_in_graph(rboxes, scores, labels, image_indices)
        keep_indices = keep_indices[(scores[keep_indices] > score_thr).nonzero()[:, 0]]
        columns = regularize_rboxes(rboxes, self.angle_version), scores, labels, image_indices
        return tuple(column[keep_indices] for column in columns)

    def _get_voter_indices(self, prior_indices: Tensor, maps: Sequence[Tensor]) -> Tensor:
        return get_voter_indices(prior_indices, [level.shape[2:] for level in maps], len(self.anchors[0]))

    def _decode_votes(self, priors: Tensor, outputs: Tensor, scores: Tensor, radius: float) -> Tensor:
        """Decode the ``(9, N)`` voters of N candidates to their ``(N, 5)`` weighted mean rboxes."""
        outputs = outputs.float()
        boxes = self.bbox_coder.decode(priors, self.bbox_coder.activate(outputs[..., :4]))
        weights = compute_vote_weights(boxes, scores, radius)
        angles = self.angle_coder.decode((outputs[..., 4:] * weights).sum(0))
        return torch.cat([(boxes * weights).sum(0), angles[:, None]], 1)

    def _compute_scores(self, score_rows: Tensor) -> Tensor:
        return self.activate_logits(self.classifier(score_rows) if self.classifier else score_rows)

    def _select_candidates(self, config: PostprocessConfig, score_rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if not self.classifier:
            return config.select_candidates(self.activate_logits(score_rows))
        rows = self.classifier.find_candidate_rows(score_rows, config.score_thr)
        indices, labels, scores = config.select_candidates(self._compute_scores(score_rows.index_select(0, rows)))
        return rows.index_select(0, indices), labels, scores

    def activate_logits(self, logits: Tensor) -> Tensor:
        """Return ``(..., C)`` class probabilities."""
        scores = logits.float().sigmoid()
        return scores if self.loss_obj is None or self.num_classes == 1 else scores[..., :1] * scores[..., 1:]

    def _check_strides(self, maps: Sequence[Tensor], meta: dict[str, Any]) -> None:
        height, row_counts = meta.get('batch_input_shape', (0,))[0], [level.shape[2] for level in maps]
        if height and any(abs(height / stride - count) > 1 for stride, count in zip(self.strides, row_counts)):
            actual = tuple(round(height / count) for count in row_counts)
            raise ValueError(f'AngleClsHead has strides={self.strides}, but the input feature strides are {actual}')

    def get_prior_grid(self, maps: Sequence[Tensor]) -> PriorGrid:
        """Return the cached priors of ``(B, C, H, W)`` maps."""
        sizes_hw = tuple((level.shape[2], level.shape[3]) for level in maps)
        return build_prior_grid(sizes_hw, self.strides, self.anchors, maps[0].device)


def _parse_anchors(anchors: Sequence[Sequence[Sequence[float]]] | None, strides: Sequence[int]) -> AnchorSizes:
    if anchors is None:
        anchors = [[[side * stride for side in _DEFAULT_ANCHOR]] for stride in strides]
    if len(anchors) != len(strides) or len({len(level) for level in anchors}) != 1:
        raise ValueError(f'anchors must be {len(strides)} lists of equal length, one per stride, got {anchors}')
    return tuple(tuple((max(anchor), min(anchor)) for anchor in level) for level in anchors)
