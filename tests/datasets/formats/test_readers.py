import json
import re

import layouts
import numpy as np
import pytest
from helpers import assert_same_outlines, read_label_file

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.ops import as_rboxes

TABLE_TEXTS = {
    'yolo': layouts.YOLO_TEXT + layouts.YOLO_OBB_TEXT,
    'visdrone-det': layouts.VISDRONE_TEXT,
    'visdrone-vid': '1,5,39,23,42,34,1,4,0,1\n2,6,120.5,60,60,20,0,9,1,0\n',
    'mot': layouts.MOT_TEXT,
    'ucas-aod': layouts.UCAS_AOD_TEXT.replace('\t\n', '\n').replace('\t', ' '),
    'uavdt': '1,5,39,23,42,34,1,2,1\n2,6,120.5,60,60,20,3,1,3\n',
    'vedai': '40.5 30 -0.01 11 1 0 20 61 60 21 20 22 40 38\n100 15 1.57 23 0 1 95 105 105 95 0 0 30 30\n',
}
MARKUP_TEXTS = {
    'voc': layouts.VOC_TEXT,
    'labelme': layouts.LABELME_TEXT,
    'cvat': layouts.format_cvat_tracks('a.mp4'),
    'coco': json.dumps(layouts.build_coco_content('a.jpg'), indent=1),
}
TEXT_VARIANTS = dict(
    crlf=lambda text: text.replace('\n', '\r\n'),
    cr=lambda text: text.replace('\n', '\r'),
    bom=lambda text: '\ufeff' + text,
    blank_rows=lambda text: '\n \n' + text.replace('\n', ' \n\n'),
    no_last_newline=str.rstrip,
)
TABLE_VARIANTS = dict(
    title=lambda text: 'Flight 7, été\nclass x y w h\n' + text,
    tabs=lambda text: text.replace(',', '\t').replace(' ', '\t'),
    commas=lambda text: text.replace(' ', ',').replace('\n', ',\n') + ',,,,\n',
    floats=lambda text: ''.join(
        ','.join(str(float(field)) for field in re.split('[ ,]', line)) + '\n' for line in text.splitlines()
    ),
    semicolons=lambda text: text.replace(',', ';').replace(' ', ';').replace('.', ','),
    quotes=lambda text: ''.join('"' + '","'.join(line.replace(',', ' ').split()) + '"\n' for line in text.splitlines()),
)


@pytest.fixture
def read(tmp_path):
    return lambda format, content: read_label_file(format, tmp_path / 'é a_gt_whole.txt', content)


def assert_same_labels(actual, expected):
    assert actual[1] == expected[1] and len(actual[1]) > 1
    for field in set(actual[0].dtype.names) - {'line'}:
        np.testing.assert_array_equal(actual[0][field], expected[0][field])


@pytest.mark.parametrize('variant', [*TEXT_VARIANTS, *TABLE_VARIANTS])
@pytest.mark.parametrize('format', TABLE_TEXTS)
def test_table_readers_accept_resaved_files(read, format, variant):
    assert_same_labels(
        read(format, {**TEXT_VARIANTS, **TABLE_VARIANTS}[variant](TABLE_TEXTS[format])),
        read(format, TABLE_TEXTS[format]),
    )


@pytest.mark.parametrize('variant', TEXT_VARIANTS)
@pytest.mark.parametrize('format', MARKUP_TEXTS)
def test_markup_readers_accept_resaved_files(read, format, variant):
    assert_same_labels(read(format, TEXT_VARIANTS[variant](MARKUP_TEXTS[format])), read(format, MARKUP_TEXTS[format]))


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-16', 'iso-8859-1'])
def test_voc_reader_accepts_declared_encodings_and_any_tag_case(read, encoding):
    text = layouts.VOC_TEXT.replace('utf-8', encoding).replace('bus', ' vélo ').replace('object', 'Object')
    assert read('voc', text.encode(encoding))[1] == ['car', 'vélo']


@pytest.mark.parametrize(
    'format, row, cause',
    [
        ('yolo', '0 0.5 0.5 0.1', '4 fields'),
        ('yolo', '0 60 40 40 16', 'not pixels'),
        ('yolo', '1.5 0.5 0.5 0.1 0.1', 'an integer'),
        ('yolo', '0 0.5 inf 0.1 0.1', "'inf' is not a valid number"),
        ('yolo', '0 0.5 0.5 0.3 0.2 1.2', 'last field must be a confidence'),
        ('yolo', '0 0.5 0.5 0.3 0.2 -0.7', 'last field must be a confidence'),
        ('yolo', '0 0.5 0.5 0.3 0.2 -45', 'last field must be a confidence'),
        ('yolo', '0 0.5 0.5 0.3 0.2 0.4 0.4 2 0.6 0.6 2', 'keypoint'),
        ('mot', '1,1,21,31,40,20,1,14,1', 'class must be an integer from 1 to 13'),
        ('mot', '1,1,21,31,40,20', '6 fields'),
        ('ucas-aod', '1 2 3 4 5 6 7 8 9 10 11 12', '12 fields'),
        ('ucas-aod', '1 2 3 4 5 6 7 8 9 10 11 12 13 14', '14 fields'),
        ('visdrone-det', '1,2,3,4,1,12,0,0', 'category must be an integer from 0 to 11'),
        ('visdrone-det', '1,2,3,4,1,4,0,0,7', '9 fields'),
        ('visdrone-det', '1,2,,4,1,4,0,0', '7 fields'),
        ('visdrone-det', '1.054;2;3;4;1;4;0;0', 'thousands'),
        ('visdrone-vid', '0,1,1,2,3,4,1,4,0,0', 'frame must be an integer >= 1'),
        ('uavdt', '1,1,1,2,3,4,1,1,4', 'category must be an integer from 1 to 3'),
    ],
)
def test_table_readers_report_every_invalid_row(read, format, row, cause):
    line = TABLE_TEXTS[format].count('\n') + 1
    with pytest.raises(InputError, match=f'(?s)whole.txt, line {line}: .*{cause}.*line {line + 2}: '):
        read(format, f'{TABLE_TEXTS[format]}{row}\n\n{row}')


@pytest.mark.parametrize(
    'format, old, new, message',
    [
        ('voc', '<cx>60', '<cx>6O', "line 4: <cx> must be a number, got '6O'"),
        ('voc', '2.094395', '120', 'line 4: <angle> must be in radians'),
        ('voc', '<name>bus</name>', '', 'line 5: the object has no <name>'),
        ('voc', '<xmin>120</xmin>', '', 'line 5: <xmin> is missing'),
        ('voc', '</annotation>', '', 'line 7: invalid XML'),
        ('voc', '<annotation>', '<!DOCTYPE a [<!ENTITY b "c">]><annotation>', 'line 2: .*entities'),
        ('voc', '<w>16', '<w>-16', 'line 4: <w> and <h> must be >= 0'),
        ('voc', '<xmin>120</xmin><ymin>60</ymin>', '', 'line 5: unknown box encoding'),
        ('voc', '</bndbox>', '<angle>30</angle></bndbox>', 'line 5: unknown box encoding: <angle>'),
        ('voc', '<name>bus', '<coordinate>geodegree</coordinate><name>bus', "line 5: <coordinate> must be 'pixel'"),
        ('labelme', '"rectangle"', '"cuboid"', r"shapes\[1\]: shape_type must be one of .* got 'cuboid'"),
        ('labelme', '"rectangle"', '"rotation"', r'shapes\[1\]: a rotation cannot have 2 points'),
        ('labelme', '"car"', '""', r'shapes\[0\]: the shape has no label'),
        ('labelme', '180', '"x"', 'points must be a number'),
        ('cvat', '<source>', '<start_frame>0</start_frame><frame_filter>odd</frame_filter><source>', 'frame_filter'),
        ('cvat', '<meta>', '<meta><project><tasks><task/><task/></tasks></project>', 'several tasks'),
        ('coco', '"segmentation"', '"angle": 30, "unused"', 'unknown box encoding: angle=30'),
        ('coco', '"segmentation"', '"rbox": [60, 40, 40, 16, 30], "unused"', r'unknown box encoding: rbox=\[60'),
        ('voc', '</bndbox>', '</bndbox><bndbox/>', 'line 5: an object must have one <bndbox>, got 2'),
        ('coco', '"id": 9', '"id": 3', 'two categories have the same id'),
        ('cvat', 'ybr="80"', '', 'line 9: ybr is missing'),
        ('cvat', '<track id="5"', '<track task_id="2" id="5"', 'several tasks'),
        (
            'coco',
            '"category_id": 9',
            '"category_id": 8',
            r'annotations\[1\] with id 2: category_id 8 is not in categories',
        ),
        ('coco', '"image_id": 7', '"image_id": 8', 'image_id 8 is not in images'),
        ('coco', '"bbox": [', '"bbox": [1, ', r'bbox must be \[x, y, width, height\]'),
        ('coco', '"file_name"', '"name"', 'not COCO JSON.*file_name'),
        ('coco', '"bus"', 'null', 'a category has no name'),
        ('coco', '"images":', '"images"', 'line 2: invalid JSON'),
    ],
)
def test_markup_readers_report_invalid_fields(read, format, old, new, message):
    with pytest.raises(InputError, match=f'whole.txt.*{message}'):
        read(format, MARKUP_TEXTS[format].replace(old, new))


def test_visdrone_reader_keeps_flags(read):
    objects, names = read('visdrone-det', '1,2,3,4,0,0,0,0\n1,2,3,4,0,4,1,2\n1,2,3,4,1,11,0,0\n1,2,3,4,1,10,0,0\n')
    assert names == ['ignored region', 'car', 'others', 'motor'] and objects['xyxy'][0].tolist() == [1, 2, 4, 6]
    assert objects['crowd'].tolist() == [True, True, True, False]
    assert objects[['truncation', 'occlusion']][1].tolist() == (1, 2)


def test_voc_reader_keeps_flags_and_box_types(read):
    flags = '<difficult>1</difficult><occluded>True</occluded><truncated>Unspecified</truncated>'
    objects, _ = read('voc', layouts.VOC_TEXT.replace('<name>bus', f'{flags}<name>bus'))
    assert objects[['horizontal', 'difficult', 'occlusion', 'truncation']].tolist() == [(0, 0, 0, 0), (1, 1, 1, 0)]


def test_axis_aligned_shapes_have_an_angle_only_beside_rotated_ones(read):
    content = layouts.build_coco_content('a.jpg')
    assert not read('coco', json.dumps(content))[0]['horizontal'].any()
    content['annotations'][0].update(segmentation=dict(counts=[1], size=[100, 200]), iscrowd=1)
    objects, _ = read('coco', json.dumps(content))
    assert objects['horizontal'].all() and objects['crowd'].tolist() == [True, False]
    assert not read('cvat', MARKUP_TEXTS['cvat'])[0]['horizontal'].any()
    assert read('cvat', MARKUP_TEXTS['cvat'].replace('rotation="30"', ''))[0]['horizontal'].all()


def test_cvat_reader_declares_labels_missing_from_meta(tmp_path):
    layouts.write_video(tmp_path / 'a.mp4')
    layouts.put(tmp_path / 'a.xml', MARKUP_TEXTS['cvat'].replace('label="car"', 'label="van"'))
    assert AerialDataset(tmp_path).metainfo['classes'] == ('car', 'bus', 'van')


def test_oirds_reader_finds_header_below_title(tmp_path):
    header, car, truck = layouts.build_oirds_rows('a.tif')
    path = tmp_path / 'DataSet1.xls'
    layouts.write_spreadsheet(path, [['Set 1'], [], [name.upper() for name in header], car, [], truck, ['.', 'b.tif']])
    objects, names = read_label_file('oirds', path, path.read_bytes())
    assert names == ['car', 'truck'] and objects['line'].tolist() == [4, 6]
    layouts.write_spreadsheet(path, [header, car, [*truck[:3], '[1 2;3]', 'VAN']])
    with pytest.raises(InputError, match='DataSet1.xls, line 3: Intersection Polygon must be'):
        read_label_file('oirds', path, path.read_bytes())
    with pytest.raises(InputError, match='not a spreadsheet'):
        read_label_file('oirds', path, 'junk')


def test_coco_reader_applies_cvat_rotation(read):
    content = layouts.build_coco_content('a.jpg')
    attributes = dict(rotation=90.0, occluded=True, track_id=4)
    content['annotations'][0].update(bbox=[70, 40, 60, 20], segmentation=[], attributes=attributes)
    content['annotations'][1].update(segmentation=[], attributes=dict(rotation=0.0))
    assert read('coco', json.dumps(content))[0]['xyxy'][0] == pytest.approx([90, 20, 110, 80])
    assert_same_outlines(as_rboxes(read('coco', json.dumps(content))[0]['quad']), [[100, 50, 20, 60, 0], layouts.BUS])
    attributes['rotation'] = 30.0
    objects, _ = read('coco', json.dumps(content))
    assert_same_outlines(as_rboxes(objects['quad']), [[100, 50, 60, 20, np.pi / 6], layouts.BUS])
    assert objects[['horizontal', 'occlusion', 'track']].tolist() == [(False, 1, 4), (False, 0, -1)]


def test_cvat_reader_converts_ellipses(read):
    text = '<annotations><image><ellipse label="a" cx="60" cy="40" rx="20" ry="8" rotation="30"/></image></annotations>'
    assert_same_outlines(as_rboxes(read('cvat', text)[0]['quad']), [layouts.CAR])


def test_voc_reader_fits_polygons_with_more_than_four_points(read):
    values = [10, 10, 20, 12, 50, 10, 50, 30, 10, 30]
    polygon = layouts.format_corners(values, 'polygon', [f'{axis}{n}' for n in range(1, 6) for axis in 'xy'])
    text = layouts.format_voc(f'<name>a</name>{polygon}', f'<name>a</name>{layouts.format_point_list(values)}')
    assert_same_outlines(as_rboxes(read('voc', text)[0]['quad']), [[30, 20, 40, 20, 0]] * 2)


def test_labelme_reader_converts_each_shape_type(read):
    shapes = [
        dict(shape_type='rectangle', points=[[1, 2], [9, 2], [9, 6], [1, 6]], difficult=True),
        dict(shape_type='circle', points=[[20, 20], [23, 24]]),
        dict(shape_type='line', points=[[0, 0], [5, 5]]),
        dict(shape_type='polygon', points=[[10, 10], [10, 30], [20, 20]], group_id=7),
        dict(points=[[50, 10], [50, 30], [40, 20]], group_id=7),
    ]
    objects, _ = read('labelme', json.dumps(dict(shapes=[dict(shape, label='car') for shape in shapes])))
    assert_same_outlines(as_rboxes(objects['quad']), [[5, 4, 8, 4, 0], [20, 20, 10, 10, 0], [30, 20, 40, 20, 0]])
    assert objects[['horizontal', 'difficult', 'track']].tolist() == [(True, 1, -1), (True, 0, -1), (False, 0, 7)]


@pytest.mark.parametrize('last_fields, expected', [(('0.9', '1'), [-1, -1]), (('7', '1'), [7, 1])])
def test_yolo_reader_distinguishes_confidences_from_track_ids(read, last_fields, expected):
    objects, _ = read('yolo', ''.join(f'0 0.5 0.5 0.3 0.2 {field}\n' for field in last_fields))
    assert objects['track'].tolist() == expected


@pytest.mark.parametrize('tail', ['-1,-1,-1', '4.48,5.5,0'])
def test_mot_reader_reads_mot15_rows_as_pedestrians(read, tail):
    objects, names = read('mot', f'1,1,21,31,40,20,1,{tail}\n1,2,21,31,40,20,0,{tail}\n')
    assert names == ['pedestrian'] * 2 and objects[['crowd', 'occlusion']].tolist() == [(False, 0), (True, 0)]


def test_mot_reader_rejects_visdrone_rows(read):
    with pytest.raises(InputError, match='line 1: .*set format to "visdrone-vid"'):
        read('mot', '1,1,21,31,40,20,1,4,0,1\n')
    assert read('mot', '1,1,21,31,40,20,1,3,1,-1\n')[1] == ['car']


@pytest.mark.parametrize('values', [[10, 10, 50, 10, 50, 30, 10, 30], [10, 10, 20, 12, 50, 10, 50, 30, 10, 30]])
def test_voc_reader_accepts_points_numbered_from_zero(read, values):
    tags = [f'{axis}{number}' for number in range(len(values) // 2) for axis in 'xy']
    text = layouts.format_voc(f'<name>a</name>{layouts.format_corners(values, "bndbox", tags)}')
    assert_same_outlines(as_rboxes(read('voc', text)[0]['quad']), [[30, 20, 40, 20, 0]])


def test_cvat_reader_converts_masks_to_horizontal_boxes(read):
    mask = '<mask label="a" rle="0, 200" left="10" top="30" width="20" height="10"/>'
    box = '<box label="a" xtl="1" ytl="1" xbr="9" ybr="5" rotation="30"/>'
    objects, _ = read('cvat', f'<annotations><image>{mask}{box}</image></annotations>')
    assert objects['xyxy'][0].tolist() == [10, 30, 30, 40] and objects['horizontal'].tolist() == [True, False]


def test_labelme_reader_keeps_rotation_and_difficult_flag_of_rectangle(read):
    points = np.reshape(layouts.CAR_QUAD, (4, 2)).tolist()
    shape = dict(label='car', shape_type='rectangle', points=points, flags=dict(difficult=True))
    objects, _ = read('labelme', json.dumps(dict(shapes=[shape])))
    assert_same_outlines(as_rboxes(objects['quad']), [layouts.CAR])
    assert objects[['horizontal', 'difficult']].tolist() == [(False, 1)]


def test_coco_reader_keeps_difficult_attribute(read):
    content = layouts.build_coco_content('a.jpg')
    content['annotations'][0]['attributes'] = dict(difficult=True)
    assert read('coco', json.dumps(content))[0]['difficult'].tolist() == [1, 0]


def test_yolo_rejects_a_row_that_is_a_triangle_or_a_tracked_box(tmp_path):
    with pytest.raises(InputError, match='line 2: the row may be a triangle'):
        read_label_file('yolo', tmp_path / 'a.txt', '0 0.1 0.1 0.5 0.1 0.3 0.4\n0 0.5 0.5 0.2 0.1 0.87 1\n')
