"""A grid of images with their labels, to check that the labels match the objects."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from ...datasets.records import Record
from ...fileio.images import write_image
from ...fileio.video import read_image_or_frame
from ...utils.errors import InputError
from ...visualization.drawing import draw_outlines, draw_text, get_class_color
from .dataset_statistics import DatasetStatistics

_NUM_COLUMNS, _NUM_ROWS = 4, 3
_TILE_WH = np.array([480, 360])
# A tile is scaled up until the object at its center is this many pixels long.
_MIN_OBJECT_LENGTH, _MAX_SCALE = 36, 4


def write_contact_sheet(statistics: DatasetStatistics, path: Path) -> bool:
    """Save crops of up to 12 images that include the rarest classes. Return ``False`` if no image is readable."""
    tiles = []
    for record, label in _select_records(statistics):
        try:
            tiles.append(_render_tile(statistics, record, label))
        except InputError:  # decode_images reports corrupt images
            continue
    if not tiles:
        return False
    num_columns = min(_NUM_COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % num_columns)
    rows = [np.hstack(tiles[start : start + num_columns]) for start in range(0, len(tiles), num_columns)]
    write_image(path, np.vstack(rows))
    return True


def _select_records(statistics: DatasetStatistics) -> list[tuple[Record, int | None]]:
    """Select the records to show, each with the class index to center on, if any."""
    records = [record for record in statistics.records if record.path]
    indices_by_label: dict[int, list[int]] = {}
    for index, record in enumerate(records):
        for label in set(statistics.get_labels(record.objects).tolist()):
            indices_by_label.setdefault(label, []).append(index)
    num_tiles = min(_NUM_COLUMNS * _NUM_ROWS, len(records))
    rarest_labels = sorted(indices_by_label, key=lambda label: len(indices_by_label[label]))[: num_tiles // 2]
    selected: dict[int, int | None] = {
        indices_by_label[label][len(indices_by_label[label]) // 2]: label for label in rarest_labels
    }
    labeled_indices = sorted(set().union(*indices_by_label.values()))
    candidates = labeled_indices if len(labeled_indices) >= num_tiles else range(len(records))
    for num_samples in (num_tiles - len(selected), num_tiles):  # the first pass may select some records again
        for position in np.linspace(0, len(candidates) - 1, num_samples).round().astype(int):
            if len(selected) < num_tiles:
                selected.setdefault(candidates[position], None)
    return [(records[index], label) for index, label in sorted(selected.items())]


def _render_tile(statistics: DatasetStatistics, record: Record, label: int | None) -> np.ndarray:
    image = read_image_or_frame(record.path, record.frame)
    labels, size = statistics.get_labels(record.objects), np.array(record.size)
    scale, center = (_TILE_WH / size).min(), size / 2
    boxes = record.objects['xyxy'][labels == label if label is not None else slice(None)]
    if len(boxes):
        lengths = (boxes[:, 2:] - boxes[:, :2]).max(1)
        median_index = lengths.argsort()[len(boxes) // 2]
        scale = max(scale, min(_MIN_OBJECT_LENGTH / lengths[median_index], _MAX_SCALE))
        center = (boxes[median_index, :2] + boxes[median_index, 2:]) / 2
    crop_wh = np.minimum(_TILE_WH / scale, size).astype(int).clip(1)
    left, top = origin = np.clip(center - crop_wh / 2, 0, size - crop_wh).astype(int)
    width, height = np.minimum((crop_wh * scale).round().astype(int).clip(1), _TILE_WH)
    crop = image[top : top + crop_wh[1], left : left + crop_wh[0]]
    tile = np.zeros((*_TILE_WH[::-1], 3), np.uint8)
    tile[:height, :width] = cv2.resize(
        crop, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    polygons = (record.objects['quad'].reshape(-1, 4, 2) - origin) * (width, height) / crop_wh
    draw_outlines(tile, polygons, labels, statistics.classes)
    draw_text(tile, record.id[-55:], np.array([6, _TILE_WH[1] - 10]), 0.45, get_class_color(-1))
    tile[-2:], tile[:, -2:] = 0, 0
    return tile
