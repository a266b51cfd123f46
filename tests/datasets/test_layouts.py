import json
import os
import unicodedata

import layouts
import numpy as np
import pytest
from helpers import assert_same_outlines, format_dota_row, get_column, write_split
from layouts import BUS, CAR, put, write_images

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.ops import as_rboxes

HORIZONTAL_CAR = [60, 40, 42, 34, 0]
IMAGE_LAYOUTS = [
    (layouts.dota, CAR),
    (layouts.write_yolo, HORIZONTAL_CAR),
    (layouts.write_yolo_obb, CAR),
    (layouts.write_darknet, HORIZONTAL_CAR),
    (layouts.write_coco, CAR),
    (layouts.write_coco_beside_images, CAR),
    (layouts.write_voc, CAR),
    (layouts.write_cvat_images, CAR),
    (layouts.write_cvat_voc, CAR),
    (layouts.write_dior, CAR),
    (layouts.write_fair1m, CAR),
    (layouts.write_labelme, CAR),
    (layouts.visdrone_det, HORIZONTAL_CAR),
]
SEQUENCE_LAYOUTS = [
    (layouts.write_cvat_video, CAR),
    (layouts.write_cvat_frames, CAR),
    (layouts.visdrone_vid, HORIZONTAL_CAR),
    (layouts.write_uavdt, HORIZONTAL_CAR),
    (layouts.uavdt_videos, HORIZONTAL_CAR),
]


@pytest.fixture
def root(tmp_path):
    return tmp_path / 'vol d’été [1]'


def assert_has_objects(dataset, index, car, names=('car', 'bus')):
    instances = [item for item in dataset.get_data_info(index)['instances'] if not item['ignore_flag']]
    assert tuple(dataset.metainfo['classes'][item['bbox_label']] for item in instances) == names
    assert_same_outlines(as_rboxes(np.array([item['bbox'] for item in instances])), [car, BUS])
    return instances


def load_splits(root, **options):
    train, val = AerialDataset(root, **options), AerialDataset(root, test_mode=True, **options)
    assert train.metainfo['classes'] == val.metainfo['classes']
    assert not set(get_column(train, 'img_path')) & set(get_column(val, 'img_path'))
    return train, val


@pytest.mark.parametrize('write_dataset, car', IMAGE_LAYOUTS)
def test_image_layouts_load_without_options(root, write_dataset, car):
    write_dataset(root)
    for dataset in load_splits(root):
        assert get_column(dataset, 'sequence') == [''] and get_column(dataset, 'width') == [200]
        assert_has_objects(dataset, 0, car)
        assert dataset.get_data_info(0).get('gt_enclosing', [False])[0] == (car is HORIZONTAL_CAR)


@pytest.mark.parametrize('write_dataset, car', SEQUENCE_LAYOUTS)
def test_sequence_layouts_keep_frame_order_and_tracks(root, write_dataset, car):
    write_dataset(root)
    for dataset in load_splits(root, pipeline=[dict(type='LoadImageFromFile')]):
        assert get_column(dataset, 'frame') == [0, 1, 2] and len(set(get_column(dataset, 'sequence')) - {''}) == 1
        for frame in (0, 1):
            assert [item['instance_id'] for item in assert_has_objects(dataset, frame, car)] == [5, 6]
        assert dataset[2]['instances'] == [] and dataset[2]['img'].shape == (100, 200, 3)


def test_uavdt_keeps_regions_and_occlusion_and_pairs_frames(root):
    layouts.uavdt_videos(root)
    frame = AerialDataset(root, split='test', box_type='hbox', pipeline=[dict(type='LoadImageFromFile')])[1]
    assert frame['sequence'] == 'M0203' and frame['img'][-1, -1, 0] == pytest.approx(10, abs=4.9)
    car, _, region = frame['instances']
    assert car['occlusion'] == 2 and (region['bbox'], region['ignore_flag']) == ([0, 0, 30, 20], 1)


def test_val_share_holds_out_images_or_sequences(root):
    layouts.oirds(root / 'oirds')
    for dataset in load_splits(root / 'oirds', val_share=0.2):
        assert_has_objects(dataset, 0, CAR, ('car', 'truck'))
    layouts.vivid(root / 'vivid')
    assert len(AerialDataset(root / 'vivid')) == 6
    for dataset in load_splits(root / 'vivid', val_share=0.2):
        assert get_column(dataset, 'frame') == [0, 1, 2]
    train, val = load_splits(root / 'vivid/egtest01', val_share=0.2)
    assert (get_column(train, 'frame'), get_column(val, 'frame')) == ([0, 1], [2])


def test_sequences_default_to_directories_of_frame_files(root):
    write_split(root, {'day/x10.jpg': format_dota_row('car'), 'day/x9.jpg': '', 'night/x9.jpg': ''})
    assert get_column(AerialDataset(root), 'sequence') == [''] * 3
    dataset = AerialDataset(root, sequences=True)
    assert list(zip(get_column(dataset, 'sequence'), get_column(dataset, 'frame'))) == [
        ('day', 9),
        ('day', 10),
        ('night', 9),
    ]
    assert get_column(AerialDataset(root, include='*9', exclude='day/*'), 'img_id') == ['night/x9']


@pytest.mark.parametrize(
    'stems, expected',
    [
        (['0', '2'], [0, 2]),
        (['clip_2', 'clip_3'], [1, 2]),
        (['frame_000001'], [1]),
        (['1', '2'], 'from 0 or from 1'),
        (['0', '3'], 'has 3 frames'),
        (['first'], 'not a numbered file'),
    ],
)
def test_video_pairs_with_per_frame_label_files(root, stems, expected):
    for name in ('clip', 'other'):
        layouts.write_video(root / f'videos/{name}.mp4')
    for stem in stems:
        put(root / f'labels/clip/{stem}.txt', layouts.DOTA_TEXT)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            AerialDataset(root)
    else:
        dataset = AerialDataset(root)
        assert get_column(dataset, 'img_id') == [f'clip/{frame}' for frame in expected]
        assert_has_objects(dataset, 0, CAR)


def test_dota_is_recognized_with_numeric_classes(root):
    write_images(root, 'a.jpg')
    put(root / 'a.txt', layouts.DOTA_TEXT.replace('car', '3').replace('bus', '7'))
    assert_has_objects(AerialDataset(root), 0, CAR, ('3', '7'))


def test_unlabeled_media_load_only_in_test_mode(root):
    write_images(root, 'a.jpg')
    layouts.write_video(root / 'b.mp4', 2)
    assert get_column(AerialDataset(root, metainfo=dict(classes='car'), test_mode=True), 'img_id') == [
        'a',
        'b/0',
        'b/1',
    ]
    with pytest.raises(InputError, match='no label files to train on'):
        AerialDataset(root, metainfo=dict(classes='car'))


@pytest.mark.parametrize(
    'write_dataset, options',
    [
        (layouts.write_coco, dict(ann_file='annotations/instances_val2017.json', data_prefix=dict(img='val2017/'))),
        (layouts.write_coco, dict(ann_file='annotations/instances_val2017.json')),
        (layouts.write_yolo_obb, dict(ann_file='data.yaml', test_mode=True)),
        (layouts.write_yolo_obb, dict(data_prefix=dict(img_path='valid/images'))),
        (layouts.write_yolo_obb, dict(split='valid', format='YOLO-OBB')),
        (layouts.write_yolo_obb, dict(data_root='valid')),
        (layouts.write_yolo_obb, dict(data_root='valid/images')),
        (layouts.write_yolo_obb, dict(data_root='data.yaml', split='val')),
        (layouts.write_cvat_images, dict(ann_file='annotations.xml', test_mode=True)),
        (layouts.write_cvat_images, dict(ann_file='annotations.xml', split='val')),
    ],
)
def test_split_can_be_selected_by_path_or_name(root, write_dataset, options):
    write_dataset(root)
    dataset = AerialDataset(**{**options, 'data_root': root / options.get('data_root', '')})
    assert len(dataset) == 1 and 'val' in os.path.relpath(get_column(dataset, 'img_path')[0], root).lower()
    assert_has_objects(dataset, 0, CAR)


@pytest.mark.parametrize('paths', ['path: ../set\ntrain: images/train\nval: images/val', 'val: ["{}/set/images/val"]'])
def test_data_yaml_may_be_outside_its_dataset(root, paths):
    layouts.write_yolo(root / 'set')
    (root / 'set/data.yaml').unlink()
    put(root / 'configs/mine.yaml', paths.format(root) + '\nnames: [car, bus]')
    dataset = AerialDataset(root / 'configs/mine.yaml', test_mode=True)
    assert get_column(dataset, 'img_path') == [str(root / 'set/images/val/a.jpg')]
    assert_has_objects(dataset, 0, HORIZONTAL_CAR)


def test_label_file_may_include_image_suffix_or_name_its_image(root):
    write_images(root, 'a.jpg', 'b.jpg')
    put(root / 'b.jpg.xml', layouts.VOC_TEXT)
    put(root / 'copy.xml', layouts.VOC_TEXT)
    for index in (0, 1):
        assert_has_objects(AerialDataset(root), index, CAR)


def test_validation_does_not_fall_back_to_training_images(root):
    write_split(root / 'train', {'a.jpg': format_dota_row('car')})
    with pytest.raises(InputError, match='no val split, only train.*val_share'):
        AerialDataset(root, test_mode=True)


def test_pairing_handles_directory_names_case_accents_and_links(root, tmp_path):
    write_images(tmp_path / 'disk/Photos', unicodedata.normalize('NFD', 'Été.JPG'))
    put(tmp_path / 'disk/my boxes/été.XML', layouts.VOC_TEXT)
    root.mkdir()
    (root / 'TRAIN').symlink_to(tmp_path / 'disk')
    (tmp_path / 'disk/loop').symlink_to(tmp_path)
    assert_has_objects(AerialDataset(root), 0, CAR)


def test_format_selects_among_label_sets(root):
    write_split(root, {'a.jpg': format_dota_row('van')}, layouts.SIZE)
    put(root / 'Annotations/a.xml', layouts.VOC_TEXT)
    assert AerialDataset(root).metainfo['classes'] == ('van',)
    assert_has_objects(AerialDataset(root, format='voc'), 0, CAR)


def test_yolo_reads_names_backgrounds_and_corners_past_the_edge(root):
    write_images(root, 'a.jpg', 'b.jpg', 'c.jpg')
    put(root / 'a.txt', '')
    put(root / 'c.txt', '1 0.9 0.1 1.08 0.1 1.08 0.2 0.9 0.2\n')
    assert AerialDataset(root).metainfo['classes'] == ('1',)
    assert AerialDataset(root, metainfo=dict(classes=('car', 'bus'))).get_cat_ids(2) == [1]
    put(root / 'classes.txt', '\ufeffno\r\nvélo cargo\r\n\r\n')
    dataset = AerialDataset(root, box_type='hbox')
    assert dataset.metainfo['classes'] == ('no', 'vélo cargo')
    assert [[item['bbox'] for item in instances] for instances in get_column(dataset, 'instances')] == [
        [],
        [],
        [[180, 10, 216, 20]],
    ]
    put(root / 'classes.txt', 'car\n')
    with pytest.raises(InputError, match='c.txt, line 1: class must be an integer from 0 to 0'):
        AerialDataset(root)


def test_conflicting_names_files_are_rejected(root):
    for split, names in (('train', 'car\nbus'), ('val', 'bus\ncar')):
        write_images(root / split, 'a.jpg')
        put(root / split / 'a.txt', layouts.YOLO_TEXT)
        put(root / split / 'classes.txt', names)
    with pytest.raises(InputError, match='number the classes differently'):
        AerialDataset(root)


def test_coco_keeps_ids_and_bboxes(root):
    write_images(root / 'images', 'x/a.jpg', 'y/a.jpg', 'unlisted.jpg')
    put(root / 'result.json', json.dumps(layouts.build_coco_content('C:\\set\\images\\y\\a.jpg', 'x/a.jpg')))
    dataset = AerialDataset(root, box_type='hbox')
    assert get_column(dataset, 'img_id') == [7, 42] and get_column(dataset, 'img_path')[0].endswith('y/a.jpg')
    assert dataset.metainfo['category_ids'] == [3, 9] and get_column(dataset, 'instances')[0][0]['bbox'] == [
        39,
        23,
        81,
        57,
    ]


@pytest.mark.parametrize(
    'name, text, message',
    [
        ('labelTxt/a.txt', layouts.YOLO_OBB_TEXT, 'a.txt, line 1: this looks like a YOLO-OBB row'),
        ('labels/a.txt', 'car at the left\n', "a.txt, line 1: unknown label format .'car at the left'"),
        ('labels/a.txt', '0 60 40 40 16\n', 'a.txt, line 1: .*not pixels'),
        ('Annotations/a.xml', layouts.VOC_TEXT.replace('200', '400'), 'labels are for 400x100.*image has 200x100'),
        ('labels/a.txt', 'Car 0.00 0 -1.5 58 17 61 20 1.6 1.6 3.6 -0.6 1.7 46 -1.5\n', 'line 1: unknown label format'),
        ('labels/a.txt', '20 20 60 10 70 30 30 40\n', 'line 1: unknown label format'),
        ('labels/a.txt', '1,1,21,31,40,20,1,-1,-1,-1\n', 'line 1: unknown label format'),
        ('images/a.json', '{"objects": [], "size": {}}', r"unknown label format \(keys \['objects', 'size'\]"),
        ('annotations.json', '[{"image": "a.jpg", "annotations": []}]', 'unknown label format .a JSON list'),
        ('project-1.json', '[{"id": 1, "annotations": [{"result": []}]}]', 'unknown label format .a JSON list'),
        ('ann/a.jpg.json', '{"size": {}}', 'unknown label format'),
        ('Annotations/a.json', '{"images": {"id": 1}, "annotations": [{"image_id": 1}]}', 'unknown label format'),
        ('images/a.xml', '\n<doc><annotation/></doc>', 'line 2: unknown label format .root element <doc>'),
        ('_annotations.csv', 'a.jpg,1,2,30,40,car\n', 'line 1: unknown label format'),
        ('gt/gt.txt', '1,5,40,24,42,34,1,3,n/a\n', "line 1: expected \"frame,id.*'n/a' is not a valid number"),
        ('annotations.xml', '', 'annotations.xml, line 1: invalid XML'),
        ('annotations/a.txt', '5,5,-4,4,1,4,0,0\n', 'a.txt, line 1: the width or height is negative'),
    ],
)
def test_invalid_label_file_raises_instead_of_becoming_background(root, name, text, message):
    write_images(root / 'images', 'a.jpg')
    put(root / name, text)
    with pytest.raises(InputError, match=message):
        AerialDataset(root, test_mode=True, metainfo=dict(classes=('car',)))


def test_many_axis_aligned_quads_are_horizontal_labels(root):
    write_split(root, {'a.jpg': ''.join(f'{x / 4} 1 40 1 40 9 {x / 4} 9 car\n' for x in range(100))})
    assert AerialDataset(root).get_data_info(0)['gt_enclosing'].all()
    assert 'gt_enclosing' not in AerialDataset(root, horizontal_labels='upright').get_data_info(0)


def test_class_map_renames_merges_drops_and_ignores(root):
    write_split(
        root, {'a.jpg': ''.join(map(format_dota_row, ('Car', 've\u0301lo', 'tree', 'blur', 'DontCare', 'bus')))}
    )
    dataset = AerialDataset(root, class_map={'car': 'vehicle', 'VÉLO': 'vehicle', 'tree': None, 'blur': 'ignore'})
    actual = [(item['bbox_label'], item['ignore_flag']) for item in get_column(dataset, 'instances')[0]]
    assert dataset.metainfo['classes'] == ('bus', 'vehicle') and actual == [(1, 0), (1, 0), (-1, 1), (-1, 1), (0, 0)]
    assert AerialDataset(root, metainfo=dict(classes=('DontCare',))).get_cat_ids(0) == [0]


@pytest.mark.parametrize(
    'rotated_directory, horizontal_directory',
    [
        ('labelTxt-v1.0/labelTxt', 'labelTxt-v1.0/{0}_Task2_gt/{0}set_reclabelTxt'),
        ('labelTxt-v1.0/labelTxt', 'labelTxt-v1.0/{}set_reclabelTxt'),
        ('labelTxt-v1.5/DOTA-v1.5_{}', 'labelTxt-v1.5/DOTA-v1.5_{}_hbb'),
        ('labelTxt-v2.0/DOTA-v2.0_{}', 'labelTxt-v2.0/DOTA-v2.0_{}_hbb'),
    ],
)
def test_dota_download_uses_rotated_labels(root, rotated_directory, horizontal_directory):
    layouts.write_dota_download(root, rotated_directory, horizontal_directory)
    for dataset in load_splits(root):
        assert get_column(dataset, 'file_name') == ['P0001.png', 'P0002.png']
        for index in (0, 1):
            assert_has_objects(dataset, index, CAR)
    dataset = AerialDataset(root, ann_file='val/' + horizontal_directory.format('val'))
    assert get_column(dataset, 'instances')[0][0]['bbox'] == layouts.BUS_QUAD


@pytest.mark.parametrize('split, expected', [('train', '101'), ('val', '102'), ('test', '103')])
def test_hrsc_download_follows_image_sets(root, split, expected):
    layouts.write_hrsc(root)
    dataset = AerialDataset(root, split=split)
    assert get_column(dataset, 'img_id') == [expected]
    assert_has_objects(dataset, 0, CAR, ('100000001', '100000013'))


def test_dronevehicle_pairs_each_modality_with_its_labels(root):
    for split in ('train', 'val'):
        for modality, name in (('', 'car'), ('r', 'van')):
            write_images(root / split / f'{split}img{modality}', '00001.jpg')
            put(root / split / f'{split}label{modality}/00001.xml', layouts.DRONEVEHICLE_TEXT.replace('car', name))
    for dataset in load_splits(root):
        assert get_column(dataset, 'img_id') == ['00001', 'infrared/00001']
        assert_has_objects(dataset, 0, CAR)
        assert_has_objects(dataset, 1, CAR, ('van', 'bus'))
        assert dataset.get_data_info(0)['gt_enclosing'].tolist() == [False, True]


def test_ucas_aod_takes_class_from_directory_or_row(root):
    for directory in ('CAR', 'PLANE', 'Neg'):
        write_images(root / directory, 'P0001.png')
    for directory in ('CAR', 'PLANE'):
        put(root / directory / 'P0001.txt', layouts.UCAS_AOD_TEXT)
    dataset = AerialDataset(root)
    assert [dataset.get_cat_ids(index) for index in range(3)] == [[0, 0], [], [1, 1]]
    assert_has_objects(dataset, 2, CAR, ('plane', 'plane'))
    write_images(root / 'AllImages', 'P0001.png')
    put(root / 'labelTxt/P0001.txt', 'car  {}\nbus  {}\n'.format(*layouts.UCAS_AOD_TEXT.splitlines()))
    put(root / 'ImageSets/train.txt', 'P0001\n')
    assert_has_objects(AerialDataset(root), 0, CAR)


@pytest.mark.parametrize('data_root', ['', 'train/MOT17-02'])
def test_mot_reads_one_based_boxes_tracks_and_visibility(root, data_root):
    sequence = root / 'train/MOT17-02'
    write_images(sequence / 'img1', '000001.jpg', '000002.jpg', '000003.jpg')
    put(sequence / 'gt/gt.txt', layouts.MOT_TEXT)
    put(sequence / 'gt/gt_train_half.txt', layouts.MOT_TEXT)
    put(sequence / 'det/det.txt', '1,-1,5,5,9,9,1,-1,-1,-1\n')
    dataset = AerialDataset(root / data_root)
    assert get_column(dataset, 'frame') == [0, 1, 2]
    instances = assert_has_objects(dataset, 1, HORIZONTAL_CAR, ('car', 'bicycle'))
    assert [(item['instance_id'], item['occlusion']) for item in instances] == [(5, 75), (6, 0)]


def test_mot_export_of_cvat_has_names_and_zero_based_boxes(root):
    write_images(root / 'img1', '000001.jpg')
    put(root / 'gt/labels.txt', 'car\nbus\n')
    put(root / 'gt/gt.txt', '1,1,39,23,42,34,1,1,1.0\n1,2,120,60,60,20,1,2,1.0\n')
    assert_has_objects(AerialDataset(root), 0, HORIZONTAL_CAR)


def test_cvat_voc_rotation_zero_is_an_angle_only_beside_rotated_boxes(root):
    write_images(root, 'a.jpg')
    put(root / 'a.xml', layouts.CVAT_VOC_TEXT.replace('30.0', '0.0'))
    assert AerialDataset(root).get_data_info(0)['gt_enclosing'].all()
    write_images(root, 'b.jpg')
    put(root / 'b.xml', layouts.CVAT_VOC_TEXT)
    assert 'gt_enclosing' not in AerialDataset(root).get_data_info(0)


def write_cvat_task(path, frames, frame_filter='', element='task'):
    """Write a task over ``frames`` whose box in frame n has its left edge at n."""
    meta = layouts.format_fields(start_frame=frames[0], stop_frame=frames[-1], frame_filter=frame_filter)
    boxes = ''.join(f'<box frame="{frame}" xtl="{frame}" ytl="1" xbr="90" ybr="9"/>' for frame in frames)
    track = f'<track id="0" label="car">{boxes}</track>'
    put(path, f'<annotations><meta><{element}>{meta}</{element}></meta>{track}</annotations>')


def get_left_edges(dataset):
    return [item['bbox'][0] for instances in get_column(dataset, 'instances') for item in instances]


@pytest.mark.parametrize('element', ['task', 'job'])
def test_cvat_video_yields_only_annotated_frames(root, element):
    layouts.write_video(root / 'clip.mp4', 24)
    write_cvat_task(root / 'annotations.xml', [10, 15, 20], 'step=5', element)
    dataset = AerialDataset(root)
    assert get_column(dataset, 'frame') == get_left_edges(dataset) == [10, 15, 20]


@pytest.mark.parametrize(
    'pattern, numbers, frames, expected',
    [
        ('frame_{:06}', [1, 2, 3], [1, 2, 3], [1, 2, 3]),
        ('frame_{:06}', [2, 4], [2, 4], [2, 4]),
        ('frame_{:06}', range(6), [2, 4], [2, 4]),
        ('frame_{:06}', [1, 2, 3], [0, 1, 2], [1, 2, 3]),  # extracted by FFmpeg
        ('DJI_{}', [70, 80], [2, 4], [70, 80]),
        ('DJI_{}', range(70, 76), [2, 4], [72, 74]),
    ],
)
def test_cvat_frame_numbers_are_absolute(root, pattern, numbers, frames, expected):
    write_images(root / 'images', *(pattern.format(number) + '.png' for number in numbers))
    write_cvat_task(root / 'annotations.xml', frames, f'step={frames[1] - frames[0]}')
    dataset = AerialDataset(root)
    assert get_column(dataset, 'file_name') == [pattern.format(number) + '.png' for number in expected]
    assert get_left_edges(dataset) == frames


def test_cvat_rejects_frame_directory_with_unknown_gaps(root):
    write_images(root / 'images', 'x.png', 'y.png')
    write_cvat_task(root / 'annotations.xml', [0, 1, 2])
    with pytest.raises(InputError, match='the task has 3 frames.*has 2 images'):
        AerialDataset(root)


def test_yolo_polygon_is_fitted_in_pixels(root):
    write_images(root, 'a.jpg')
    closed_polygon = layouts.normalize_coordinates(layouts.CAR_QUAD + layouts.CAR_QUAD[:2])
    put(root / 'a.txt', layouts.format_row(0, *closed_polygon) + layouts.YOLO_TEXT.splitlines()[1])
    assert_has_objects(AerialDataset(root), 0, CAR, ('0', '1'))


def test_duplicate_labels_are_removed_per_frame(root):
    write_images(root / 'sequences/s', '1.jpg', '2.jpg')
    put(root / 'annotations/s.txt', ''.join(f'{frame},1,5,5,9,9,1,4,0,0\n' for frame in (1, 2, 1)))
    assert list(map(len, get_column(AerialDataset(root), 'instances'))) == [1, 1]


def test_dota_version_defaults_to_oldest_and_follows_ann_file(root):
    layouts.write_dota_download(root, 'labelTxt-v1.0/labelTxt', 'labelTxt-v1.0/{}set_reclabelTxt')
    layouts.write_dota_download(root, 'labelTxt-v1.5/DOTA-v1.5_{}', 'labelTxt-v1.5/DOTA-v1.5_{}_hbb')
    put(root / 'train/labelTxt-v1.5/DOTA-v1.5_train/P0001.txt', layouts.DOTA_TEXT.replace('car', 'van'))
    assert_has_objects(AerialDataset(root), 0, CAR)
    assert_has_objects(AerialDataset(root, ann_file='train/labelTxt-v1.5'), 0, CAR, ('van', 'bus'))


def test_sequence_label_file_of_unknown_format_is_reported(root):
    write_images(root / 'seq', '000001.jpg')
    put(root / 'seq.txt', '1,1,21,31,40,20,1,3,1.0\n')
    with pytest.raises(InputError, match='seq.txt, line 1: unknown label format'):
        AerialDataset(root, test_mode=True, metainfo=dict(classes=('car',)))
    assert get_left_edges(AerialDataset(root, format='mot')) == [20]


@pytest.mark.parametrize('frames', [(0, 1), (1, 2)])
def test_mot_export_of_cvat_numbers_frames_like_its_files(root, frames):
    write_images(root / 'img1', '000000.jpg', '000001.jpg', '000002.jpg')
    put(root / 'gt/labels.txt', 'car')
    put(root / 'gt/gt.txt', ''.join(f'{frame},1,39,23,42,34,1,1,1.0\n' for frame in frames))
    dataset = AerialDataset(root)
    assert list(map(len, get_column(dataset, 'instances'))) == [int(frame in frames) for frame in range(3)]


def test_cvat_subsets_define_splits_of_one_image_directory(root):
    write_images(root / 'images', 'a.jpg', 'b.jpg', 'c.jpg')
    box = '<box label="car" xtl="1" ytl="1" xbr="9" ybr="5"/>'
    subsets = dict(a='Train', b='Validation', c='default')
    images = ''.join(f'<image name="{stem}.jpg" subset="{subset}">{box}</image>' for stem, subset in subsets.items())
    put(root / 'annotations.xml', f'<annotations>{images}</annotations>')
    datasets = *load_splits(root), AerialDataset(root, split='default')
    assert [get_column(dataset, 'file_name') for dataset in datasets] == [['a.jpg'], ['b.jpg'], ['c.jpg']]


def test_voc_export_of_cvat_has_validation_list(root):
    for stem, subset in dict(a='Train', b='Validation').items():
        write_images(root / 'JPEGImages', f'{stem}.jpg')
        put(root / f'Annotations/{stem}.xml', layouts.CVAT_VOC_TEXT)
        put(root / f'ImageSets/Main/{subset}.txt', stem)
    assert [get_column(dataset, 'file_name') for dataset in load_splits(root)] == [['a.jpg'], ['b.jpg']]


def test_coco_export_of_cvat_pairs_each_subset_with_its_directory(root):
    for subset, left in dict(day=10, night=20).items():
        content = layouts.build_coco_content('a.jpg')
        content['annotations'] = [dict(content['annotations'][0], bbox=[left, 1, 9, 9], segmentation=[])]
        write_images(root / 'images' / subset, 'a.jpg')
        put(root / f'annotations/instances_{subset}.json', json.dumps(content))
    assert get_left_edges(AerialDataset(root, include='night/*')) == [20]


def test_duplicate_label_may_start_at_another_corner(root):
    write_images(root, 'a.jpg')
    put(root / 'a.txt', '20 20 60 10 70 30 30 40 car 0\n60 10 70 30 30 40 20 20 car 0\n20 10 70 10 70 40 20 40 car 0\n')
    assert list(map(len, get_column(AerialDataset(root), 'instances'))) == [2]


def test_labelme_ignore_label_is_a_region(root):
    write_images(root, 'a.jpg')
    put(root / 'a.json', layouts.LABELME_TEXT.replace('"bus"', '"__ignore__"'))
    dataset = AerialDataset(root)
    assert dataset.metainfo['classes'] == ('car',)
    assert [item['ignore_flag'] for item in dataset.get_data_info(0)['instances']] == [0, 1]
