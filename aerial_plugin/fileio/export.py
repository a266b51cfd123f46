"""The files of ``aerial export``: their tensor names and metadata. docs/deploy.md specifies the format."""

from __future__ import annotations

import copy
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..utils.errors import InputError
from .allowlist import read_stored_settings
from .onnx_file import import_onnx, read_onnx
from .settings import META_KEY, Settings

FORMAT_VERSION = '1'
INPUTS = ('images', 'score_thr')
GATE_INPUTS = ('patches', 'cells', 'shares', 'crowding', 'facts')
OUTPUTS = ('boxes', 'scores', 'labels', 'image_numbers')
GATE_OUTPUTS = ('openness', 'clear')
# For each fused level: the unfused output with one row per cell, and the fused tensor that the head receives.
FEATURES, FUSED = 'features_{}', 'fused_{}'
# A separate fine detector is a second, disconnected graph whose names have a prefix.
PREFIXES = dict(coarse='', fine='fine_')
_FORMAT_KEY, _CHECKSUM_KEY = f'{META_KEY}.format', f'{META_KEY}.checksum'


class Export(NamedTuple):
    """A validated export: its path, its ``ModelProto`` and its settings."""

    path: Path
    model: Any
    settings: Settings

    def extract_subgraph(self, inputs: Sequence[str], outputs: Sequence[str]) -> Any:
        """Extract the subgraph between the named tensors.

        Args:
            inputs: Its input names. All become required, including those that had a default.
            outputs: Its output names. Unless they include ``GATE_OUTPUTS``, the fusion is bypassed.

        Returns:
            A new ``ModelProto``.
        """
        model = copy.deepcopy(self.model)
        strides = self.settings.model['coarse'].get('fusion', {}).get('strides', ())
        bypassed_levels = () if GATE_OUTPUTS[0] in outputs else range(len(strides))
        sources = {node.output[0]: node.input[0] for node in model.graph.node if node.input}
        # A table of features is a Reshape of a Transpose of the map.
        replacements = {FUSED.format(level): sources[sources[FEATURES.format(level)]] for level in bypassed_levels}
        for node in model.graph.node:
            node.input[:] = [replacements.get(name, name) for name in node.input]
        for default in [tensor for tensor in model.graph.initializer if tensor.name in inputs]:
            model.graph.initializer.remove(default)
        return import_onnx().utils.Extractor(model).extract_model(list(inputs), list(outputs))


def add_metadata(model: Any, settings: Settings) -> None:
    """Add ``settings``, the format version and a checksum to a ``ModelProto``. Its graph must not change afterward."""
    fields = {META_KEY: settings.to_json(), _FORMAT_KEY: FORMAT_VERSION, _CHECKSUM_KEY: _compute_checksum(model)}
    import_onnx().helper.set_model_props(model, dict(fields, classes=json.dumps(settings.classes)))


def is_export(model: Any) -> bool:
    """Return whether a ``ModelProto`` has the format metadata of ``aerial export``."""
    return any(field.key == _FORMAT_KEY for field in model.metadata_props)


def read_export(path: Path) -> Export:
    """Read and validate a file of ``aerial export``.

    Raises:
        InputError: If the file is not an export, has an unknown format version or a wrong checksum, or its settings
            name a disallowed type.
    """
    model = read_onnx(path)
    fields = {field.key: field.value for field in model.metadata_props}
    if not is_export(model):
        raise InputError(f'{path} was not written by `aerial export`; only `aerial benchmark` accepts such files')
    if fields[_FORMAT_KEY] != FORMAT_VERSION:
        raise InputError(f'{path}: unsupported format version {fields[_FORMAT_KEY][:9]!r}; upgrade aerial_plugin')
    if fields.get(_CHECKSUM_KEY) != _compute_checksum(model) or META_KEY not in fields:
        raise InputError(f'{path}: corrupted or modified after export (checksum or metadata mismatch); export it again')
    return Export(path, model, read_stored_settings(path, fields))


def _compute_checksum(model: Any) -> str:
    """Return the CRC-32 of the weights and the nodes. The serialized bytes depend on the protobuf version."""
    crc = 0
    for tensor in model.graph.initializer:
        crc = zlib.crc32(tensor.raw_data, crc)
    for node in model.graph.node:
        crc = zlib.crc32(ascii([node.op_type, *node.input, *node.output]).encode(), crc)
        for attribute in node.attribute:
            crc = zlib.crc32(attribute.t.raw_data + ascii([attribute.i, *attribute.ints]).encode(), crc)
    return f'{crc:08x}'
