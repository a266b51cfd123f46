"""The distribution of a trained detector's features in each class: its modes, and the usage of its proxies.

Shapes: N features, K proxies, D channels.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmengine import Config
from torch import Tensor, nn

from ...datasets.collation import stacking_collate
from ...engine.runner import build_training_set
from ...fileio.checkpoint import read_checkpoint
from ...fileio.model_config import build_standalone_settings, get_child_config
from ...fileio.settings import changes_pixels, get_checkpoint_classes, iter_config_nodes
from ...models.dense_heads.multi_proxy import MultiProxyClassifier
from ...models.dense_heads.targets import gather_ground_truth
from ...models.detectors.wrapper import convert_to_image
from ...models.predictor import TorchPredictor
from ...models.training_batch import build_training_batch, get_ground_truth
from ...ops.clustering import find_modes
from ...utils.errors import InputError
from ...utils.resources import find_model
from ...utils.seeding import use_temporary_seed

# DBSCAN's memory is quadratic in the number of features.
_MAX_FEATURES_PER_CLASS = 1500
# Coarser levels describe the scene more than the object.
_NUM_LEVELS = 3


class ClassFeatures(NamedTuple):
    """The features and proxies of one class, as unit vectors."""

    name: str
    features: np.ndarray  # (N, D)
    num_modes: int
    proxies: np.ndarray  # (K, D): the detector's own, or else the centers of the modes

    @property
    def usage(self) -> np.ndarray:
        """The ``(K,)`` fractions of the features that are nearest to each proxy."""
        if not len(self.features):
            return np.zeros(len(self.proxies))
        return np.bincount((self.features @ self.proxies.T).argmax(1), minlength=len(self.proxies)) / len(self.features)


def analyze_classes(cfg: Config, checkpoint: str, num_samples: int, device: str) -> list[ClassFeatures]:
    """Cluster the features of the objects in random training images, with a fixed seed.

    Args:
        cfg: The model and its training set. The transforms that change pixels are removed from it in place.
        checkpoint: A path, or a bundled model's name.
        num_samples: The number of images.
        device: A torch device name.

    Returns:
        The features of each class of the training set.

    Raises:
        InputError: If the images contain no object.
    """
    path = find_model(checkpoint)
    settings = build_standalone_settings(cfg, get_checkpoint_classes(read_checkpoint(path)[1]))
    # Random rotation and scaling would merge the modes.
    for node in (node for node in iter_config_nodes(cfg.train_dataloader) if 'pipeline' in node):
        node['pipeline'] = [step for step in node['pipeline'] if not changes_pixels(step)]
    dataset = build_training_set(cfg)
    predictor = TorchPredictor(dict(get_child_config(settings, 'fine'), checkpoint=str(path)), 'fine')
    modules = predictor.network.to(device).eval().modules()
    classifier = next((module for module in modules if isinstance(module, MultiProxyClassifier)), None)
    with use_temporary_seed(0):
        indices = np.random.permutation(len(dataset))[:num_samples].tolist()
        features, labels = _collect_features(predictor, classifier, dataset, indices)
        if not len(labels):
            raise InputError(f'no objects in {num_samples} training images of {cfg.filename}')
        return [
            _analyze_class(name, label, np.random.permutation(features[labels == label]), classifier)
            for label, name in enumerate(dataset.metainfo['classes'])
        ]


def _analyze_class(
    name: str, label: int, features: np.ndarray, classifier: MultiProxyClassifier | None
) -> ClassFeatures:
    features = features[:_MAX_FEATURES_PER_CLASS]
    mode_indices = find_modes(features)
    num_modes = int(mode_indices.max(initial=0)) + 1
    if classifier is None:
        proxies = torch.from_numpy((features.T @ (mode_indices[:, None] == np.arange(num_modes))).T)
    else:
        start = sum(classifier.num_proxies[:label])
        proxies = classifier.proxies.detach().cpu()[start : start + classifier.num_proxies[label]]
    return ClassFeatures(name, features, num_modes, F.normalize(proxies, dim=1).numpy())


class _FeatureRecorder(nn.Module):
    """Replaces a ``BoIWLoss``, to record the features and labels of the positives that it would receive."""

    def __init__(self) -> None:
        super().__init__()
        self.batches: list[tuple[Tensor, Tensor]] = []

    def forward(self, features: Tensor, cosines: Any, labels: Tensor) -> dict:
        self.batches.append((F.normalize(features.float(), dim=1).cpu(), labels.cpu()))
        return {}


@torch.no_grad()
def _collect_features(
    predictor: TorchPredictor, classifier: MultiProxyClassifier | None, dataset: Any, indices: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    recorder = _FeatureRecorder()
    if classifier is not None:
        classifier.train().loss_boiw = recorder
    for index in indices:
        sample = stacking_collate([dataset[index]])  # only the first frame of a clip is used
        ground_truth = get_ground_truth(sample['data_samples'][0])
        batch = build_training_batch(predictor, [convert_to_image(sample['inputs'][0])], [ground_truth])
        if classifier is not None:
            predictor.network(**batch, mode='loss')
            continue
        rboxes = gather_ground_truth([batch['data_samples'][0].gt_instances], batch['inputs'].device).rboxes
        grid = 2 * rboxes[None, None, :, :2] / rboxes.new_tensor(batch['inputs'].shape[:1:-1]) - 1
        levels = predictor.network.extract_feat(batch['inputs'])[:_NUM_LEVELS]
        level_features = [F.normalize(F.grid_sample(level, grid, align_corners=False), dim=1) for level in levels]
        # These are the data set's labels, since the batch of a single-class detector has merged them.
        recorder(torch.cat(level_features, 1)[0, :, 0].t(), None, ground_truth.labels[~ground_truth.ignored])
    features, labels = map(torch.cat, zip(*recorder.batches))
    return features.numpy(), labels.numpy()
