"""YOLO's data.yaml, names files and image lists."""

import os

import pytest
from helpers import get_column
from layouts import YOLO_TEXT, put, write_images

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset

NAMES = 'names: [car, bus]\n'


def write_labeled_images(root, *directories):
    for directory in directories:
        write_images(root / directory, 'a.jpg')
        put(root / directory.replace('images', 'labels') / 'a.txt', YOLO_TEXT)


def list_directories(root, data_root, **options):
    """Return the directory of each image of a split, relative to ``root``, and check that it has its labels."""
    dataset = AerialDataset(root / data_root, **options)
    assert all(dataset.get_cat_ids(index) == [0, 1] for index in range(len(dataset)))
    return [os.path.relpath(os.path.dirname(path), root) for path in get_column(dataset, 'img_path')]


@pytest.mark.parametrize('data_root', ['a', 'a/data.yaml'])
@pytest.mark.parametrize(
    'text, expected_train, expected_val',
    [
        ('train: images/train\nval: ../b/images/train', ['a/images/train'], ['b/images/train']),
        ('path: ../b\ntrain: images/train\nval: images/val', ['b/images/train'], ['b/images/val']),
        ('path: {}/b\ntrain: images/train\nvalidation: images/val', ['b/images/train'], ['b/images/val']),
        ('path: b\ntrain: images/train\nval: images/val', ['b/images/train'], ['b/images/val']),
        ('train: images/val\nval: images/train', ['a/images/val'], ['a/images/train']),
        ('train: [images/train, ../c]\nval: ../images/val', ['c', 'a/images/train'], ['a/images/val']),
        ('train: images/train\nval: list.txt', ['a/images/train'], ['b/images/val']),
        ('train: /old/a/images/train\nval: /old/a/images/val', ['a/images/train'], ['a/images/val']),
    ],
)
def test_data_yaml_resolves_split_paths(tmp_path, monkeypatch, data_root, text, expected_train, expected_val):
    monkeypatch.chdir(tmp_path)
    write_labeled_images(tmp_path, 'a/images/train', 'a/images/val', 'b/images/train', 'b/images/val', 'c')
    put(tmp_path / 'a/list.txt', f'{tmp_path}/b/images/val/a.jpg\n')
    put(tmp_path / 'a/data.yaml', NAMES + text.format(tmp_path))
    assert sorted(list_directories(tmp_path, data_root)) == sorted(expected_train)
    assert list_directories(tmp_path, data_root, test_mode=True) == expected_val


def test_data_yaml_reads_validation_from_sibling_dataset(tmp_path):
    write_labeled_images(tmp_path, 'siteA/images', 'siteA/val/images', 'siteB/images')
    put(tmp_path / 'siteA/data.yaml', NAMES + 'train: images\nval: ../siteB/images\n')
    assert list_directories(tmp_path, 'siteA') == ['siteA/images']
    assert list_directories(tmp_path, 'siteA', split='val') == ['siteB/images']


def test_data_yaml_may_validate_on_training_images_explicitly(tmp_path):
    write_labeled_images(tmp_path, 'images')
    put(tmp_path / 'data.yaml', 'train: images\nval: images\n')
    assert list_directories(tmp_path, '', test_mode=True) == ['images']


@pytest.mark.parametrize(
    'text, message',
    [
        ('train: train/images\nval: valid/images\ntest: test/images', 'val: valid/images: .* does not exist'),
        ('train: train/images\nval: ../other/train/images', 'does not exist'),
        ('train: train/images\nval: [test/images, missing]', 'val: missing: .* does not exist'),
        ('train: train/images\nval: train/labels', 'no image found'),
        ('train: /x/train/images\nval: /y/train/images', 'its only match is the training image'),
        ('train: train/images\nval: list.txt', 'its only match is the training image'),
    ],
)
def test_data_yaml_rejects_unresolved_validation_path(tmp_path, text, message):
    write_labeled_images(tmp_path, 'train/images', 'test/images')
    put(tmp_path / 'list.txt', '/other/train/images/a.jpg\n')
    put(tmp_path / 'data.yaml', NAMES + text)
    assert list_directories(tmp_path, '') == ['train/images']
    with pytest.raises(InputError, match=message):
        AerialDataset(tmp_path, test_mode=True, val_share=0.2)


def test_image_list_without_matches_is_an_error(tmp_path):
    write_labeled_images(tmp_path, 'images')
    put(tmp_path / 'val.txt', 'images/missing.jpg\n')
    with pytest.raises(InputError, match='val.txt: no image found'):
        AerialDataset(tmp_path, test_mode=True)


@pytest.mark.parametrize('names', ["['', bus]", '\n-\n- bus', '{0: "", 1: bus}', '{1: bus}'])
def test_empty_yaml_name_keeps_class_ids(tmp_path, names):
    write_labeled_images(tmp_path, 'images')
    put(tmp_path / 'data.yaml', f'names: {names}\n')
    dataset = AerialDataset(tmp_path)
    assert dataset.metainfo['classes'] == ('0', 'bus') and dataset.get_cat_ids(0) == [0, 1]


@pytest.mark.parametrize(
    'name, text, message',
    [
        ('classes.txt', 'car\n\nbus\n', 'classes.txt, line 2: a blank line'),
        ('data.yaml', NAMES + 'nc: 3', 'nc must equal the number of names, 2, got 3'),
        ('data.yaml', NAMES + 'kpt_shape: [2, 2]', 'keypoint labels'),
    ],
)
def test_ambiguous_names_file_is_rejected(tmp_path, name, text, message):
    write_labeled_images(tmp_path, 'images')
    put(tmp_path / name, text)
    with pytest.raises(InputError, match=message):
        AerialDataset(tmp_path)
