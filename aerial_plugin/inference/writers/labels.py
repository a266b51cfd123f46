"""Detections as pre-labels, for correction in a labeling tool."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from ...structures.detections import Detections
from ...utils.errors import InputError
from ...utils.paths import write_file
from ..frames import VideoFrame
from ..sources import InputSource
from .base import ResultWriter

_IMAGE_DIRECTORY_NAME = 'images'
_SPLIT_KEYS = {'train': 'train', 'valid': 'val', 'val': 'val', 'test': 'test'}


class _LabelWriter(ResultWriter):
    """Writes a label file for each image, even one without objects."""

    DIRECTORY_NAME: str

    def list_output_paths(self, sources: Sequence[InputSource]) -> Iterable[Path]:
        for source in sources:
            if source.is_sequence and not source.frame_paths:
                raise InputError(f'{source.location}: --save writes labels for images, not for videos or streams')
            for image_path in source.frame_paths or [source.path]:
                if (path := self._get_label_path(source, image_path)).exists():  # it may hold corrections
                    raise InputError(f'{path} exists, and labels are never replaced; choose another --out')
                yield path

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        assert frame.image is not None and isinstance(frame.source, Path)
        size_wh = detections.survey.size if detections.survey else frame.image.shape[1::-1]
        write_file(self._get_label_path(source, frame.source), ''.join(self._format_rows(detections, size_wh)))

    @abstractmethod
    def _format_rows(self, detections: Detections, size_wh: Sequence[int]) -> Iterable[str]: ...

    def _get_label_path(self, source: InputSource, image_path: Path) -> Path:
        directory = Path(os.path.abspath(image_path)).parent
        root = Path(os.path.abspath(self.output_directory / _IMAGE_DIRECTORY_NAME))
        # Labels mirror images/ in the output directory, or for an image outside it, the visualizations.
        if not directory.is_relative_to(root):
            directory = source.get_output_path('') if source.frame_paths else source.visualization_path.parent
            root = self.output_directory.resolve()
        return self.output_directory / self.DIRECTORY_NAME / directory.relative_to(root) / f'{image_path.stem}.txt'


class DotaWriter(_LabelWriter):
    """Writes ``x1 y1 … x4 y4 class 0`` in pixels. Spaces delimit fields, so those in a class name become hyphens."""

    DIRECTORY_NAME = 'labelTxt'

    def _format_rows(self, detections: Detections, size_wh: Sequence[int]) -> Iterable[str]:
        for corners, name in zip(detections.polygons.reshape(-1, 8).tolist(), detections.names):
            yield ('{:.2f} ' * 8).format(*corners) + f'{"-".join(name.split())} 0\n'


class YoloWriter(_LabelWriter):
    """Writes ``class x1 y1 … x4 y4``, normalized by the image size and clipped to [0, 1], as YOLO requires.

    It also creates ``classes.txt`` and ``data.yaml``, unless they exist.
    """

    DIRECTORY_NAME = 'labels'

    def list_output_paths(self, sources: Sequence[InputSource]) -> Iterable[Path]:
        paths = [self.output_directory / name for name in ('classes.txt', 'data.yaml')]
        for path in filter(Path.exists, paths):
            from ...datasets.formats.yolo import read_names

            if read_names(str(path)) != list(self.classes):
                raise InputError(f"{path} does not list the model's classes {list(self.classes)}; choose another --out")
        return [*paths, *super().list_output_paths(sources)]

    def start_run(self) -> None:
        names = ''.join(f'{name}\n' for name in self.classes)
        for name, text in (('classes.txt', names), ('data.yaml', self._format_data_yaml())):
            if not (self.output_directory / name).exists():
                write_file(self.output_directory / name, text)

    def _format_data_yaml(self) -> str:
        """Omit ``path``, so that the splits are relative to the file and the dataset can be moved."""
        image_directory = self.output_directory / _IMAGE_DIRECTORY_NAME
        splits: dict[str, str | None] = {
            key: f'{_IMAGE_DIRECTORY_NAME}/{name}'
            for name, key in _SPLIT_KEYS.items()
            if (image_directory / name).is_dir()
        }
        comment = ''
        if not image_directory.is_dir():
            comment = '# For Ultralytics, put the images into images/, parallel to labels/, and set train and val.\n'
        elif not splits:
            # An empty val lets val_share hold out images. Ultralytics requires the key, and falls back to test.
            splits = dict(train=_IMAGE_DIRECTORY_NAME, val=None, test=_IMAGE_DIRECTORY_NAME)
            comment = '# The images are not split: test equals train. Set val to held-out images.\n'
        text = yaml.safe_dump(dict(splits, names=dict(enumerate(self.classes))), allow_unicode=True, sort_keys=False)
        return comment + text.replace('val: null', 'val:', 1)

    def _format_rows(self, detections: Detections, size_wh: Sequence[int]) -> Iterable[str]:
        polygons = (detections.polygons / size_wh).clip(0, 1).reshape(-1, 8).tolist()
        for label, corners in zip(detections.labels, polygons):
            yield ('{}' + ' {:.7f}' * 8 + '\n').format(label, *corners)
