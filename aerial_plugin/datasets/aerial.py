"""The dataset class."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log
from mmengine.registry import DATASETS

from ..utils.errors import InputError
from ..utils.paths import normalize_name
from .classes import DROPPED, HARD_NEGATIVE, UNCLASSED, ClassMap, count_names
from .discovery import DatasetIndex
from .discovery.data_yaml import defines_split
from .reader import DatasetReader
from .records import Record
from .splits import read_selected_records
from .transforms.mosaic import RotatedCropMosaic
from .transforms.pipeline_adapter import adapt_pipeline, get_loaded_box_type


@DATASETS.register_module()
class AerialDataset(BaseDataset):
    """Images or videos with labels in any format of ``docs/data.md``, read without conversion.

    Without ``metainfo=dict(classes=...)``, the classes are those that the files declare, or else the sorted names
    in the labels of all splits. With it, objects of other classes are dropped and counted in the log.

    Args:
        data_root: The directory of the dataset or of one split, or a file that describes it, such as ``data.yaml``.
        split: By default ``val`` in ``test_mode``, otherwise ``train``. A dataset without splits is read completely.
        ann_file: The label directory or file, and ``data_prefix=dict(img_path=...)`` the image directory, if they
            are not found automatically. Both are as in the datasets of mmrotate and mmdet.
        format: The label format, if it is not recognized.
        class_map: Maps a name in the files to its class, to ``None`` to drop it, or to ``'ignore'`` or
            ``'hard-negative'``.
        val_share: If there is no ``val`` split, this fraction of the training images or sequences becomes one.
        include: Patterns such as ``'day/*'``; only images whose id matches one are used. ``exclude`` is the inverse.
        sequences: Whether each image directory is a sequence. By default, if its files are named ``frame<n>``.
        box_type: ``'qbox'`` yields four corners and ``'hbox'`` xyxy boxes. By default, what the pipeline loads.
        horizontal_labels: With ``'enclosing'``, a label without an angle only encloses its object. With
            ``'upright'``, it is the object, at angle 0.
        diff_thr: Objects with a difficult flag above this are ignored in training and evaluation.
        blank_ignored: In training, fill ignored areas with gray, since most stock heads treat them as background.
        look_ahead: Add the pixels of the next frame to each sample, as ``next_frame``, for fusion that needs them.
        download_hint: Where to get the data. It is appended to the error for a missing dataset.
        filter_cfg: ``filter_empty_gt`` drops images without objects, ``min_size`` those with a shorter side in
            pixels, and ``required_name`` those without an object of that name in the files. It has no effect in
            ``test_mode``.
        **kwargs: The other arguments of ``mmengine.dataset.BaseDataset``.

    Raises:
        InputError: If an argument is invalid, the split is missing, or a label file or an image is unreadable.
    """

    def __init__(
        self,
        data_root: str | Path = '',
        split: str | None = None,
        box_type: str | None = None,
        diff_thr: int = 100,
        download_hint: str = '',
        backend_args: None = None,
        *,
        format: str | None = None,
        class_map: Mapping[str, str | None] | None = None,
        val_share: float = 0.0,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        sequences: bool | None = None,
        horizontal_labels: str = 'enclosing',
        blank_ignored: bool = True,
        look_ahead: bool = False,
        lazy_init: bool = False,
        **kwargs: Any,
    ) -> None:
        if box_type not in (None, 'qbox', 'hbox'):
            raise InputError(f"box_type must be 'qbox' or 'hbox', got {box_type!r}")
        if horizontal_labels not in ('enclosing', 'upright'):
            raise InputError(f"horizontal_labels must be 'enclosing' or 'upright', got {horizontal_labels!r}")
        if not 0 <= val_share < 1:
            raise InputError(f'val_share must be >= 0 and < 1, got {val_share}')
        if backend_args is not None:  # mmdet's base configs pass it as None
            raise InputError(f'backend_args must be None, since only local files are read, got {backend_args}')
        self.split, self.format, self.val_share, self.sequences = split, format, val_share, sequences
        self.class_map = ClassMap(class_map)
        self.include, self.exclude = _convert_to_tuple(include), _convert_to_tuple(exclude)
        self.horizontal_labels = horizontal_labels
        self.diff_thr = diff_thr
        self.look_ahead = look_ahead
        self.is_unsplit = False  # whether training and testing would both read all of it
        self.download_hint = download_hint
        # Records are a few arrays each, which loader processes share without the cost of pickling.
        kwargs['serialize_data'] = False
        super().__init__(data_root=str(Path(data_root).expanduser()) if data_root else '', lazy_init=True, **kwargs)
        adapt_pipeline(self.pipeline.transforms, blank_ignored and not self.test_mode)
        self.box_type = box_type or get_loaded_box_type(self.pipeline.transforms)
        if not lazy_init:
            self.full_init()

    def load_data_list(self) -> list[Record]:
        """Read the records of the selected split, and set the classes."""
        index, split = self._build_index()
        given_classes = _convert_to_tuple(self._metainfo.get('classes') or ())
        reader = DatasetReader(index, () if self.class_map.renames else given_classes, self.sequences)
        records = read_selected_records(reader, split, self.test_mode, self.val_share, self.include, self.exclude)
        self._check_records(records, reader)
        has_selection = self.split or self.ann_file or self.val_share or self.include or self.exclude
        self.is_unsplit = not (has_selection or index.listed_splits or any(index.directory_splits))

        if not given_classes and not reader.names.declared:
            reader.read_remaining_names()
        classes = given_classes or self.class_map.infer_classes(reader.names, reader.object_arrays)
        if not classes:
            raise InputError('no labels to infer the classes from: set metainfo=dict(classes=(...))')
        self._metainfo['classes'] = classes
        if reader.names.category_ids:
            self._metainfo['category_ids'] = [reader.names.category_ids.get(normalize_name(name)) for name in classes]
        self._label_table = self.class_map.build_label_table(reader.names, classes)
        has_crops = any(isinstance(transform, RotatedCropMosaic) for transform in self.pipeline.transforms)
        if self.test_mode or not has_crops:
            self._label_table[self._label_table == HARD_NEGATIVE] = DROPPED
        self._is_crop_target = (self._label_table >= 0) | (self._label_table == HARD_NEGATIVE)
        required_name = (self.filter_cfg or {}).get('required_name') or ''
        self._is_required = np.array(
            [normalize_name(name) == normalize_name(required_name) for name in reader.names.spellings], bool
        )
        if required_name and not self.test_mode and not self._is_required.any():
            raise InputError(f'{index.root}: no object has filter_cfg.required_name={required_name!r}')
        for record in records if self.box_type == 'hbox' or self.horizontal_labels == 'upright' else ():
            record.objects['horizontal'] = self.box_type == 'hbox'
        self._has_enclosing = any(record.objects['horizontal'].any() for record in records)
        for warning in (*reader.diagnostics.summarize_warnings(), *self._check_classes(reader, records)):
            print_log(warning, 'current', logging.WARNING)
        return records

    def filter_data(self) -> list[Record]:
        """Return the records that pass ``filter_cfg``."""
        filter_cfg = {} if self.test_mode else self.filter_cfg or {}
        return [
            record
            for record in self.data_list
            if min(record.size) >= filter_cfg.get('min_size', 0)
            and (not filter_cfg.get('filter_empty_gt') or self._is_crop_target[record.objects['name']].any())
            and (not filter_cfg.get('required_name') or self._is_required[record.objects['name']].any())
        ]

    def get_data_info(self, idx: int) -> dict:
        """Return mmdet's fields of an image, its ``sequence`` and ``frame``, and in test mode ``source_labels``."""
        self.full_init()
        record: Record = self.data_list[idx]
        objects = record.objects
        labels = self._label_table[objects['name']]
        labels[(labels == DROPPED) & objects['crowd']] = UNCLASSED
        objects, labels = objects[labels != DROPPED], labels[labels != DROPPED]
        ignored = (labels < 0) | objects['crowd'] | (objects['difficult'] > self.diff_thr)
        columns = dict(
            bbox=objects['quad' if self.box_type == 'qbox' else 'xyxy'],
            bbox_label=labels,
            ignore_flag=ignored.astype(int),
            instance_id=objects['track'],
            **{name: objects[name] for name in ('difficult', 'occlusion', 'truncation')},
        )
        info: dict[str, Any] = dict(
            sample_idx=idx % len(self),
            img_id=record.id if record.coco_id is None else record.coco_id,
            img_path=record.path,
            file_name=Path(record.path).name,
            width=record.size[0],
            height=record.size[1],
            sequence=record.sequence,
            frame=record.frame,
            instances=[dict(zip(columns, row)) for row in zip(*(column.tolist() for column in columns.values()))],
        )
        if self._has_enclosing:
            info['gt_enclosing'] = objects['horizontal'].copy()
        if self.test_mode:
            info['source_labels'] = dict(id=record.id, objects=objects, labels=labels, ignored=ignored)
        return info

    def prepare_data(self, idx: int) -> Any:
        """Run the pipeline on one image. With ``look_ahead``, also on the next frame of its sequence."""
        sample, record = super().prepare_data(idx), self.data_list[idx]
        if self.look_ahead and record.sequence and 0 < idx + 1 < len(self):
            next_record = self.data_list[idx + 1]
            expected = record.sequence, record.frame + 1, record.size
            if (next_record.sequence, next_record.frame, next_record.size) == expected:
                sample['data_samples'].next_frame = super().prepare_data(idx + 1)['inputs']
        return sample

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the class index of each object in one image, for ``ClassBalancedDataset``."""
        instances = self.get_data_info(idx)['instances']
        return [instance['bbox_label'] for instance in instances if instance['bbox_label'] >= 0]

    @property
    def metainfo(self) -> dict:
        """The meta information, with ``classes`` as a tuple. They are missing if ``lazy_init`` finds no data."""
        if 'classes' not in self._metainfo:  # with lazy_init, they have not been inferred yet
            if not Path(self.data_root).exists():  # init_detector asks on machines without the data
                return super().metainfo
            self.full_init()
        return {**super().metainfo, 'classes': _convert_to_tuple(self._metainfo['classes'])}

    def _build_index(self) -> tuple[DatasetIndex, str | None]:
        """Return the index, and the split that remains to be selected from it."""
        root, split = Path(self.data_root), self.split
        prefixes = (Path(self.data_prefix.get(key) or root) for key in ('img_path', 'img'))
        images = next((prefix for prefix in prefixes if prefix != root), None)
        labels = Path(self.ann_file) if self.ann_file else None
        if labels and not labels.exists():
            raise InputError(f'ann_file: no such file or directory: {labels}. {self.download_hint}'.strip())
        # Any directory can be a split, unless a data.yaml defines that split.
        is_directory = split and not (labels or images or self.val_share) and (root / split).is_dir()
        if split and is_directory and not defines_split(root, split):
            root, split = root / split, None
        index = DatasetIndex(root, labels, images, self.format)
        return index, None if index.is_explicit and (labels or images) else split

    def _check_records(self, records: list[Record], reader: DatasetReader) -> None:
        root, warnings = reader.index.root, reader.diagnostics.summarize_warnings()
        if not records and warnings:
            message = f'{root}: no label file has an image. Set data_prefix to the image directory'
            raise InputError('\n'.join([message, *warnings]))
        if not records:
            raise InputError(
                f'no images at {root.absolute()}: expected directories such as train/images and train/labelTxt, or '
                f'another layout in docs/data.md. Set data_root to their parent. {self.download_hint}'.strip()
            )
        if not self.test_mode and not any(record.label_file for record in records):
            raise InputError(f'no label files to train on in {root}; `aerial check-data` shows what is found there')

    def _check_classes(self, reader: DatasetReader, records: list[Record]) -> list[str]:
        """Return warnings about dropped classes. Raise ``InputError`` if all objects are dropped."""
        root, names = reader.index.root, reader.names
        counts = count_names(names, (record.objects for record in records))
        dropped = ', '.join(
            f'{count} of class {name!r}'
            for name, count, label in zip(names.spellings, counts, self._label_table)
            if count and label == DROPPED
        )
        if dropped and not counts[self._is_crop_target].any():
            raise InputError(f'{root} has no object of the classes {self._metainfo["classes"]}, only {dropped}')
        warnings = [f'{root}: dropped objects: {dropped}'] if dropped else []
        unused_keys = [] if self.test_mode else self.class_map.find_unused_keys(names)
        return warnings + [f'{root}: class_map has the key {name!r}, which no label has' for name in unused_keys]


def _convert_to_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    # ('car') is a string, not three classes.
    return (names,) if isinstance(names, str) else tuple(names)
