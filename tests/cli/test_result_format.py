"""``detections.jsonl`` against a file that version 0.5.0 wrote for the same image and weights."""

import json
from pathlib import Path

import numpy as np
from helpers import FIXED_MODEL

from aerial_cli.main import main
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.fileio.images import write_image


def test_detect_writes_the_fields_and_values_of_version_0_5_0(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(Path('a.png'), make_scene(5_000_000, (320, 320), 6).image)
    assert main(['detect', 'a.png', '--model', FIXED_MODEL, '--device', 'cpu', '--out', 'out']) == 0
    actual, expected = (
        json.loads(path.read_text())
        for path in (Path('out/detections.jsonl'), Path(__file__).with_name('detections-0.5.0.jsonl'))
    )
    actual_objects, expected_objects = actual.pop('detections'), expected.pop('detections')
    assert actual == expected and len(expected_objects) > 10
    for actual_object, expected_object in zip(actual_objects, expected_objects, strict=True):
        assert list(actual_object) == list(expected_object) and actual_object['label'] == expected_object['label']
        for key, tolerance in (('score', 1e-4), ('rbox', 0.011), ('polygon', 0.011)):
            np.testing.assert_allclose(actual_object[key], expected_object[key], atol=tolerance)
