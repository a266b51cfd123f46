import json
import os
import zipfile

import numpy as np
import pytest
import torch
from helpers import DEFAULT_CONFIG, SYNTHETIC_CONFIG

from aerial_plugin import Detector, InputError
from aerial_plugin.utils.resources import find_model


@pytest.fixture
def content():
    return torch.load(find_model('synthetic'), weights_only=True)


class DirectoryCreator:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize('is_zip', [True, False])
def test_detector_rejects_code_in_a_checkpoint(tmp_path, content, is_zip):
    content['extra'] = DirectoryCreator(tmp_path / 'executed')
    torch.save(content, tmp_path / 'm.pth', _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match='disallowed global'):
        Detector(tmp_path / 'm.pth')
    assert not (tmp_path / 'executed').exists()


def test_checkpoint_without_settings_requires_a_config_and_its_text_is_not_executed(tmp_path, content, detector, scene):
    content['meta'] = dict(cfg=f'open({str(tmp_path / "executed")!r}, "w")', dataset_meta=dict(classes=('car',)))
    torch.save(content, tmp_path / 'm.pth')
    with pytest.raises(InputError, match='--config'):
        Detector(tmp_path / 'm.pth')
    actual = Detector(tmp_path / 'm.pth', SYNTHETIC_CONFIG)(scene.image)
    np.testing.assert_array_equal(actual.rboxes, detector(scene.image).rboxes)
    assert actual.classes == ('car',) and not (tmp_path / 'executed').exists()
    with pytest.raises(InputError, match='does not match'):
        Detector(tmp_path / 'm.pth', DEFAULT_CONFIG)


@pytest.mark.parametrize(
    'modify_settings, message',
    [
        (lambda settings: settings['model'].update(neck=dict(type='os.getcwd')), 'os.getcwd'),
        (
            lambda settings: settings['model']['train_cfg'].update(
                assigner=dict(type='mmdet.CameraMotionCompensation')
            ),
            'CameraMotion',
        ),
        (lambda settings: settings['model'].update(_scope_='this'), 'this'),
        (lambda settings: settings.update(transforms=[dict(type='LoadImageFromFile')]), 'LoadImageFromFile'),
        (lambda settings: settings.update(format=2), 'upgrade'),
        (lambda settings: settings.pop('model'), 'invalid JSON'),
        (lambda settings: settings['model']['neck'].update(color=1), 'color'),
    ],
)
def test_detector_rejects_stored_settings_outside_the_allowlist(tmp_path, content, modify_settings, message):
    settings = json.loads(content['meta']['aerial_plugin'])
    modify_settings(settings)
    content['meta']['aerial_plugin'] = json.dumps(settings)
    torch.save(content, tmp_path / 'm.pth')
    with pytest.raises(InputError, match=message):
        Detector(tmp_path / 'm.pth')


def write_torchscript_archive(path):
    """Write a checkpoint with the entry by which ``torch.load`` recognizes TorchScript."""
    torch.save(dict(weight=torch.ones(1)), path)
    with zipfile.ZipFile(path, 'a') as archive:
        archive.writestr(f'{path.stem}/constants.pkl', b'')


@pytest.mark.parametrize(
    'write_file, message',
    [
        (lambda path: None, 'not a bundled model .hit-uav'),
        (lambda path: path.write_bytes(find_model('synthetic').read_bytes()[:9999]), 'truncated'),
        (lambda path: torch.save([1, 2], path), 'no weights'),
        (write_torchscript_archive, 'TorchScript'),
    ],
)
def test_detector_rejects_files_that_are_not_checkpoints(tmp_path, write_file, message):
    write_file(tmp_path / 'm.pth')
    with pytest.raises(InputError, match=message):
        Detector(tmp_path / 'm.pth')
