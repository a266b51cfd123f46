"""The demo: detection on synthetic scenes and a synthetic video that are not in the training set."""

from __future__ import annotations

from fractions import Fraction
from pathlib import Path

import numpy as np

from ..datasets.synthetic import SyntheticAerialDataset, make_video
from ..datasets.synthetic.video import FRAME_RATE
from ..evaluation.scores import MatchCounts
from ..fileio.video import Timing, VideoWriter
from ..inference.drawing import draw_detections
from ..inference.scoring import score_detections
from ..inference.sources import plan_sources
from ..utils.errors import InputError
from ..visualization.drawing import draw_text
from .batch import FrameResult, OutputOptions, detect_files
from .detector import Detector

# Disjoint from the seeds of the training and validation scenes.
_FIRST_SEED = 2_000_000


def run_demo(output_directory: Path, num_scenes: int = 4) -> dict[str, MatchCounts]:
    """Write scenes, their visualizations and ``detections.jsonl`` to ``output_directory``.

    Returns:
        The match counts by visualization file name. Mostly occluded or truncated vehicles are ignored.

    Raises:
        InputError: If a scene from an earlier run is unreadable.
    """
    dataset = SyntheticAerialDataset(output_directory / 'scenes', num_scenes, _FIRST_SEED, (1024, 640), test_mode=True)
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    sources = plan_sources([Path(sample['img_path']) for sample in samples], output_directory)
    results: list[FrameResult] = []
    detect_files(Detector(), sources, output_directory, results.append, OutputOptions())
    match_counts = {}
    for source, result, sample in zip(sources, results, samples):
        if result.detections is None:
            raise InputError(f'{result.error}; delete it to regenerate it')
        match_counts[source.visualization_path.name] = score_detections([sample], [result.detections]).count_matches(0)
    return match_counts


def write_fusion_demo(path: Path, frame_count: int = 100) -> None:
    """Write a video of traffic under trees, without fusion on the left and with fusion on the right."""
    frames, detector = make_video(_FIRST_SEED, frame_count, pixels_per_metre=8).frames, Detector()
    with VideoWriter(path) as writer:
        for index, (frame, fused) in enumerate(zip(frames, detector.stream(frames))):
            panels = [draw_detections(frame, detections) for detections in (detector(frame), fused)]
            for panel, caption in zip(panels, ('without fusion', 'with fusion')):
                draw_text(panel, caption, np.array([6, len(panel) - 8]), 0.6, (255, 255, 255))
            writer.write(np.hstack(panels), Timing(index / FRAME_RATE, Fraction(FRAME_RATE)))
