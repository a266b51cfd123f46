import numpy as np
import pytest
from helpers import format_dota_row, get_column, write_split
from PIL import Image

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.fileio.images import write_image


@pytest.fixture
def root(tmp_path):
    root = tmp_path / 'vol d’été [1]'
    write_split(
        root / 'train',
        {
            'a.jpg': format_dota_row('van') + format_dota_row('Car', 1),
            'b.JPG': '',
            'c.tiff': format_dota_row('car') + '1 1 9 1 9 5 1 5 car\n',
            'd.v1.jpeg': None,
        },
    )
    write_split(root / 'val', {'e.png': format_dota_row('van') + format_dota_row('bus')})
    return root


def test_dataset_finds_all_images_and_skips_hidden_files(root):
    (root / 'train/images/._a.jpg').write_bytes(b'junk')
    (root / 'train/labelTxt/._a.txt').write_bytes(b'\xff')
    dataset = AerialDataset(root)
    assert get_column(dataset, 'img_id') == ['a', 'b', 'c', 'd.v1']
    assert [dataset.get_cat_ids(index) for index in range(4)] == [[2, 1], [], [1, 1], []]
    assert (get_column(dataset, 'width')[0], get_column(dataset, 'height')[0]) == (64, 48)


@pytest.mark.parametrize(
    'build_dataset',
    [
        lambda root: AerialDataset(root, test_mode=True),
        lambda root: AerialDataset(root, split='val', lazy_init=True),
        lambda root: AerialDataset(root / 'val'),
        lambda root: AerialDataset(root, ann_file='val/labelTxt/', data_prefix=dict(img_path='val/images/')),
    ],
)
def test_inferred_classes_are_sorted_and_shared_by_splits(root, build_dataset):
    val = build_dataset(root)
    assert val.metainfo['classes'] == AerialDataset(root).metainfo['classes'] == ('bus', 'car', 'van')
    assert val.get_cat_ids(0) == [2, 0]


def test_unlabeled_split_gets_classes_of_other_splits(root):
    write_image(root / 'test/images/f.jpg', np.zeros((8, 8), np.uint8))
    assert AerialDataset(root, split='test', test_mode=True).metainfo['classes'] == ('bus', 'car', 'van')
    with pytest.raises(InputError, match='no label files to train on'):
        AerialDataset(root, split='test')


def test_dataset_applies_classes_indices_and_filters(root):
    dataset = AerialDataset(root, metainfo=dict(classes='car'), filter_cfg=dict(filter_empty_gt=True))
    assert dataset.metainfo['classes'] == ('car',) and get_column(dataset, 'img_id') == ['a', 'c']
    assert get_column(AerialDataset(root, indices=[2, 0]), 'img_id') == ['c', 'a']
    assert len(AerialDataset(root, split='train', test_mode=True, filter_cfg=dict(filter_empty_gt=True))) == 4
    assert [item['ignore_flag'] for item in get_column(AerialDataset(root, diff_thr=0), 'instances')[0]] == [0, 1]
    with pytest.raises(InputError, match=r"\('plane',\).*'van'"):
        AerialDataset(root, metainfo=dict(classes=('plane',)))


def test_required_name_keeps_only_images_with_that_object(root):
    expected = [info for info in map(AerialDataset(root).get_data_info, range(4)) if info['instances']]
    expected_ids = [info['img_id'] for info in expected if any(item['bbox_label'] == 2 for item in info['instances'])]
    merged = dict(metainfo=dict(classes='vehicle'), class_map=dict(car='vehicle', van='vehicle'))
    actual = AerialDataset(root, filter_cfg=dict(required_name='Van'), **merged)
    assert get_column(actual, 'img_id') == expected_ids and 0 < len(expected_ids) < len(expected)
    with pytest.raises(InputError, match="required_name='plane'"):
        AerialDataset(root, filter_cfg=dict(required_name='plane'))


def test_dataset_supports_stock_pipelines(root):
    def load_boxes(box_type, *transforms):
        load = [dict(type='mmdet.LoadImageFromFile'), dict(type='mmdet.LoadAnnotations', box_type=box_type)]
        resize = [dict(type='mmdet.Resize', scale=(128, 96), keep_ratio=True), dict(type='mmdet.PackDetInputs')]
        dataset = AerialDataset(root, box_type=box_type, pipeline=[*load, *transforms, *resize])
        assert len(dataset[1]['data_samples'].gt_instances) == 0
        return dataset[0]['data_samples'].gt_instances.bboxes

    rotated_boxes = load_boxes('qbox', dict(type='ConvertBoxType', box_type_mapping=dict(gt_bboxes='rbox')))
    assert rotated_boxes.regularize_boxes('le90')[0].tolist() == pytest.approx([40, 30, 40, 20, 0], abs=1e-4)
    assert load_boxes('hbox').tensor[0].tolist() == [20, 20, 60, 40]


def test_dataset_skips_degenerate_boxes_and_keeps_boxes_past_the_edge(tmp_path):
    write_split(tmp_path, {'a.jpg': '1 1 5 5 9 9 3 3 car\n50 5 69 5 69 15 50 15 car\n0 0 9 0 0 5 9 5 car\n'})
    assert [item['bbox'][0] for item in get_column(AerialDataset(tmp_path), 'instances')[0]] == [50, 0]


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.tif', 'a.webp'])
def test_dataset_size_matches_decoded_image(tmp_path, name):
    write_split(tmp_path, {name: format_dota_row('car')})
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new('RGB', (64, 48)).save(tmp_path / 'images' / name, exif=exif)
    sample = AerialDataset(tmp_path, pipeline=[dict(type='LoadImageFromFile')])[0]
    assert (sample['height'], sample['width']) == sample['img'].shape[:2]


@pytest.mark.parametrize(
    'path, message',
    [
        ('train/labelTxt/orphan.txt', 'no image.*orphan.txt'),
        ('train/images/a.png', 'has the same name'),
        ('train/images/a.jpg', 'a.jpg: not an image'),
    ],
)
def test_dataset_reports_orphan_and_corrupt_files(root, path, message):
    (root / path).write_text('')
    with pytest.raises(InputError, match=message):
        AerialDataset(root)


def test_dataset_allows_orphan_labels_if_every_image_has_labels(root):
    (root / 'val/labelTxt/orphan.txt').write_text(format_dota_row('van'))
    assert get_column(AerialDataset(root, test_mode=True), 'img_id') == ['e']


def test_missing_dataset_error_includes_download_hint(tmp_path):
    with pytest.raises(InputError, match='nowhere.*train/images.*Ask the library'):
        AerialDataset(tmp_path / 'nowhere', download_hint='Ask the library.')
