"""Small synthetic datasets, in the layouts that each format's own tools produce.

Every image is 200x100 and has two objects: ``CAR``, rotated by 30° if the format has angles, and ``BUS``.
"""

import json
import math

import numpy as np
import pytest
from helpers import build_polygon

from aerial_plugin.fileio.images import write_image

SIZE = 200, 100
CAR, BUS = [60, 40, 40, 16, math.pi / 6], [150, 70, 60, 20, 0]
CAR_QUAD, BUS_QUAD = (np.array(build_polygon(rbox).exterior.coords[:4]).ravel().tolist() for rbox in (CAR, BUS))
CAR_XYWH, BUS_XYWH = [39, 23, 42, 34], [120, 60, 60, 20]


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def write_images(directory, *names, size=SIZE):
    for name in names:
        write_image(directory / name, np.full((size[1], size[0], 3), 90, np.uint8))


def write_video(path, frames=3, size=SIZE, **options):
    """Write a video whose frame n has the gray level 10 * n."""
    av = pytest.importorskip('av')
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), 'w') as container:
        stream = container.add_stream('libx264', 25, options={'g': '5', 'crf': '10', **options})
        stream.codec_context.width, stream.codec_context.height = size
        for number in range(frames):
            pixels = np.full((size[1], size[0], 3), 10 * number, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, 'bgr24')))
        container.mux(stream.encode())


def format_row(*values, separator=' '):
    return separator.join(f'{value:.6g}' if isinstance(value, float) else str(value) for value in values) + '\n'


def format_csv_row(*values):
    return format_row(*values, separator=',')


def normalize_coordinates(values):
    return [value / SIZE[index % 2] for index, value in enumerate(values)]


def xywh_to_cxcywh(x, y, w, h):
    return x + w / 2, y + h / 2, w, h


DOTA_TEXT = format_row(*CAR_QUAD, 'car', 0) + format_row(*BUS_QUAD, 'bus', 0)
YOLO_TEXT = format_row(0, *normalize_coordinates(xywh_to_cxcywh(*CAR_XYWH))) + format_row(
    1, *normalize_coordinates(xywh_to_cxcywh(*BUS_XYWH))
)
YOLO_OBB_TEXT = format_row(0, *normalize_coordinates(CAR_QUAD)) + format_row(1, *normalize_coordinates(BUS_QUAD))
VISDRONE_TEXT = format_csv_row(*CAR_XYWH, 1, 4, 0, 1) + format_csv_row(*BUS_XYWH, 1, 9, 1, 0)
VOC_TEXT = """<?xml version="1.0" encoding="utf-8"?>
<annotation>
  <filename>a</filename><size><width>200</width><height>100</height></size>
  <object><name>car</name><robndbox><cx>60</cx><cy>40</cy><w>16</w><h>40</h><angle>2.094395</angle></robndbox></object>
  <object><name>bus</name><bndbox><xmin>120</xmin><ymin>60</ymin><xmax>180</xmax><ymax>80</ymax></bndbox></object>
</annotation>
"""
CVAT_CAR, CVAT_BUS = 'xtl="40" ytl="32" xbr="80" ybr="48" rotation="30"', 'xtl="120" ytl="60" xbr="180" ybr="80"'
CVAT_LABELS = '<labels><label><name>car</name></label><label><name>bus</name></label></labels>'


def dota(root, text=DOTA_TEXT):
    for split in ('train', 'val'):
        write_images(root / split / 'images', 'a.png')
        put(root / split / 'labelTxt-v1.0/labelTxt/a.txt', 'imagesource:GoogleEarth\ngsd:0.1\n' + text)


def write_yolo(root):
    put(root / 'data.yaml', 'path: /home/other/set\ntrain: images/train\nval: images/val\nnames:\n  0: car\n  1: bus\n')
    for split in ('train', 'val'):
        write_images(root / 'images' / split, 'a.jpg')
        put(root / 'labels' / split / 'a.txt', YOLO_TEXT)


def write_yolo_obb(root):
    put(root / 'data.yaml', "train: ../train/images\nval: ../valid/images\nnames: ['car', 'bus']\n")
    put(root / 'README.dataset.txt', 'Exported on 3 May.\n')
    for split in ('train', 'valid'):
        write_images(root / split / 'images', 'a.jpg')
        put(root / split / 'labels/a.txt', YOLO_OBB_TEXT)


def write_darknet(root):
    put(root / 'obj.names', 'car\nbus\n')
    for split, name in (('train', 'a'), ('val', 'b')):
        write_images(root / 'obj', f'{name}.jpg')
        put(root / f'obj/{name}.txt', YOLO_TEXT)
        put(root / f'{split}.txt', f'data/obj/{name}.jpg\n')


def build_coco_content(*names):
    objects = [(3, CAR_XYWH, CAR_QUAD), (9, BUS_XYWH, BUS_QUAD)]
    return dict(
        images=[dict(id=7 + 35 * index, file_name=name, width=200, height=100) for index, name in enumerate(names)],
        categories=[dict(id=9, name='bus'), dict(id=3, name='car')],
        annotations=[
            dict(
                id=2 * index + offset + 1,
                image_id=7 + 35 * index,
                category_id=category_id,
                bbox=box,
                segmentation=[quad],
            )
            for index in range(len(names))
            for offset, (category_id, box, quad) in enumerate(objects)
        ],
    )


def write_coco(root):
    for split in ('train2017', 'val2017'):
        write_images(root / split, 'a.jpg')
        put(root / f'annotations/instances_{split}.json', json.dumps(build_coco_content('a.jpg')))
        put(root / f'annotations/captions_{split}.json', '{"images": [], "annotations": [{"caption": "A car."}]}')


def write_coco_beside_images(root):
    content = build_coco_content('a.jpg')
    content['categories'] = [dict(id=0, name='traffic')] + [
        dict(category, supercategory='traffic') for category in content['categories']
    ]
    for split in ('train', 'valid'):
        write_images(root / split, 'a.jpg')
        put(root / split / '_annotations.coco.json', json.dumps(content))


def write_voc(root):
    root = root / 'VOCdevkit/VOC2007'
    for split, name in (('train', 'a'), ('val', 'b')):
        write_images(root / 'JPEGImages', f'{name}.jpg')
        write_images(root / 'SegmentationClass', f'{name}.png')
        put(root / f'Annotations/{name}.xml', VOC_TEXT)
        put(root / f'ImageSets/Main/{split}.txt', f'{name}\n')
        put(root / f'ImageSets/Main/car_{split}.txt', f'{name}  1\n')


def write_cvat_images(root):
    images = ''
    for subset in ('Train', 'Validation'):
        write_images(root / 'images' / subset, 'a.jpg')
        images += f'<image name="a.jpg" subset="{subset}" width="200" height="100">\n'
        images += f'<box label="car" {CVAT_CAR}/>\n<box label="bus" {CVAT_BUS}/>\n</image>\n'
    put(
        root / 'annotations.xml',
        f'<annotations>\n<meta><project>{CVAT_LABELS}</project></meta>\n{images}</annotations>',
    )


def format_cvat_tracks(source):
    def format_track(number, label, box):
        boxes = ''.join(f'<box frame="{n}" outside="{int(n == 2)}" occluded="{n}" {box}/>\n' for n in range(3))
        return f'<track id="{number}" label="{label}">\n{boxes}</track>\n'

    meta = f'<meta><task>{CVAT_LABELS}<source>{source}</source></task></meta>\n'
    return f'<annotations>\n{meta}{format_track(5, "car", CVAT_CAR)}{format_track(6, "bus", CVAT_BUS)}</annotations>'


def write_cvat_video(root):
    for split in ('train', 'val'):
        write_video(root / split / 'Clip é.mp4')
        put(root / split / 'annotations.xml', format_cvat_tracks('clip é.MP4'))


def write_cvat_frames(root):
    for split in ('train', 'val'):
        write_images(root / split / 'images', *(f'frame_{number:06}.PNG' for number in range(3)))
        put(root / split / 'annotations.xml', format_cvat_tracks('upload.mp4'))


def visdrone_det(root):
    for split in ('train', 'val', 'test-dev'):
        write_images(root / f'VisDrone2019-DET-{split}/images', 'a.jpg')
        put(root / f'VisDrone2019-DET-{split}/annotations/a.txt', VISDRONE_TEXT)


def visdrone_vid(root):
    rows = [
        f'{frame},{track},{line}' for track, line in zip((5, 6), VISDRONE_TEXT.splitlines(True)) for frame in (2, 1)
    ]
    for split in ('train', 'val'):
        write_images(root / f'VisDrone2019-VID-{split}/sequences/uav1_v', '0000001.jpg', '0000002.jpg', '0000003.jpg')
        put(root / f'VisDrone2019-VID-{split}/annotations/uav1_v.txt', ''.join(rows))


def write_uavdt(root, as_video=False):
    objects = (5, CAR_XYWH, 1), (6, BUS_XYWH, 3)
    rows = ''.join(
        format_csv_row(frame, track, *box, 1, frame, category_id)
        for track, box, category_id in objects
        for frame in (1, 2)
    )
    for split, name in (('train', 'M0101'), ('test', 'M0203')):
        if as_video:
            write_video(root / f'{name}.mp4')
        else:
            write_images(root / 'UAV-benchmark-M' / name, 'img000001.jpg', 'img000002.jpg', 'img000003.jpg')
        labels = root / 'UAV-benchmark-MOTD_v1.0/GT'
        put(labels / f'{name}_gt_whole.txt', rows)
        put(labels / f'{name}_gt.txt', rows)
        put(labels / f'{name}_gt_ignore.txt', format_csv_row(2, 1, 0, 0, 30, 20, 1, -1, -1))
        put(root / f'M_attr/{split}/{name}_attr.txt', '1,0,0,1,0,0,1,0,0,0\n')


def uavdt_videos(root):
    write_uavdt(root, as_video=True)


def write_spreadsheet(path, rows):
    workbook = pytest.importorskip('xlwt').Workbook()
    sheet = workbook.add_sheet('Sheet1')
    for line, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(line, column, cell)
    workbook.save(str(path))


def build_oirds_rows(image):
    def format_polygon(quad):
        return '[' + ';'.join(f'{x:.3f} {y:.3f}' for x, y in zip(quad[::2], quad[1::2])) + ']'

    header = ['Image Path', 'Image Name', 'Target Number', 'Intersection Polygon', 'Mode of Target Type']
    return [
        header,
        ['.', image, 1, format_polygon(CAR_QUAD), 'VEHICLE/CAR'],
        ['.', image, 2, format_polygon(BUS_QUAD), 'TRUCK'],
    ]


def oirds(root):
    for number in (1, 2):
        write_images(root / f'DataSet_{number}', f'{number}_0_257.tif')
        write_spreadsheet(root / f'DataSet_{number}/DataSet{number}.xls', build_oirds_rows(f'{number}_0_257.tif'))


def vivid(root):
    for name in ('egtest01', 'egtest02'):
        for number in (0, 1, 2):
            write_images(root / name, f'frame{number:05}.jpg')
            put(root / name / f'frame{number:05}.txt', DOTA_TEXT)


def format_fields(**fields):
    return ''.join(f'<{tag}>{value}</{tag}>' for tag, value in fields.items())


def format_voc(*objects):
    return '<annotation>\n' + ''.join(f'<object>{content}</object>\n' for content in objects) + '</annotation>\n'


def format_corners(quad, container, tags):
    return f'<{container}>{format_fields(**dict(zip(tags, quad)))}</{container}>'


def format_bndbox(left, top, width, height):
    return format_corners((left, top, left + width, top + height), 'bndbox', ('xmin', 'ymin', 'xmax', 'ymax'))


def format_point_list(quad):
    points = list(zip(quad[::2], quad[1::2]))
    return '<points>' + ''.join(f'<point>{x},{y}</point>' for x, y in (*points, points[0])) + '</points>'


def format_cvat_attributes(**attributes):
    items = (f'<attribute>{format_fields(name=name, value=value)}</attribute>' for name, value in attributes.items())
    return f'<attributes>{"".join(items)}</attributes>'


QUADS = dict(car=CAR_QUAD, bus=BUS_QUAD)
DIOR_TAGS = [f'{axis}_{corner}' for corner in ('left_top', 'right_top', 'right_bottom', 'left_bottom') for axis in 'xy']
DIOR_TEXT = format_voc(
    *(
        f'<name>{name}</name>{format_corners(quad, "robndbox", DIOR_TAGS)}<angle>30</angle>'
        for name, quad in QUADS.items()
    )
)
DRONEVEHICLE_TEXT = format_voc(
    '<name>car</name>' + format_corners(CAR_QUAD, 'polygon', [f'{axis}{n}' for n in range(1, 5) for axis in 'xy']),
    '<name>bus</name>' + format_bndbox(*BUS_XYWH),
    '<name>car</name><point><x>5</x><y>5</y></point>',
)
FAIR1M_TEXT = format_voc(
    *(
        f'<coordinate>pixel</coordinate><possibleresult><name>{name}</name></possibleresult>{format_point_list(quad)}'
        for name, quad in QUADS.items()
    )
)
CVAT_VOC_TEXT = format_voc(
    '<name>car</name>' + format_bndbox(40, 32, 40, 16) + format_cvat_attributes(rotation=30.0, track_id=5),
    '<name>bus</name>' + format_bndbox(*BUS_XYWH) + format_cvat_attributes(rotation=0.0),
)
HRSC_TEXT = (
    '<HRSC_Image>\n<Img_SizeWidth>200</Img_SizeWidth><Img_SizeHeight>100</Img_SizeHeight>\n<HRSC_Objects>\n'
    + ''.join(
        f'<HRSC_Object>{format_fields(Class_ID=class_id, box_xmin=1, box_ymin=1, box_xmax=9, box_ymax=9)}'
        f'{format_fields(mbox_cx=cx, mbox_cy=cy, mbox_w=w, mbox_h=h, mbox_ang=angle)}</HRSC_Object>\n'
        for class_id, (cx, cy, w, h, angle) in ((100000001, CAR), (100000013, BUS))
    )
    + '</HRSC_Objects>\n</HRSC_Image>\n'
)
LABELME_TEXT = json.dumps(
    dict(
        shapes=[
            dict(label='car', points=np.reshape(CAR_QUAD, (4, 2)).tolist(), shape_type='rotation', group_id=None),
            dict(label='bus', points=[[180, 80], [120, 60]], shape_type='rectangle', group_id=None),
        ],
        imagePath='a.jpg',
        imageWidth=200,
        imageHeight=100,
    ),
    indent=1,
)
UCAS_AOD_TEXT = ''.join(
    format_row(*(f'{value:e}' for value in (*quad, 30, *xywh)), '', separator='\t')
    for quad, xywh in ((CAR_QUAD, CAR_XYWH), (BUS_QUAD, BUS_XYWH))
)
MOT_TEXT = '1,5,40,24,42,34,1,3,1.0\n2,5,40,24,42,34,1,3,0.25\n1,6,121,61,60,20,1,4,1\n2,6,121,61,60,20,1,4,1\n'


def write_dota_download(root, rotated_directory, horizontal_directory):
    for split in ('train', 'val'):
        for directory, name in (('images/images', 'P0001'), ('images/part4', 'P0002')):
            write_images(root / split / directory, f'{name}.png')
            put(root / split / f'meta/{name}.txt', 'acquisition dates:None\nimagesource:GF\ngsd:0.8\n')
            put(root / split / rotated_directory.format(split) / f'{name}.txt', DOTA_TEXT)
            put(root / split / horizontal_directory.format(split) / f'{name}.txt', format_row(*BUS_QUAD, 'car', 0))


def write_dior(root):
    for directory, split, name in (('trainval', 'train', '01'), ('trainval', 'val', '02'), ('test', 'test', '03')):
        write_images(root / f'JPEGImages-{directory}', f'{name}.jpg')
        put(root / f'Annotations/Oriented Bounding Boxes/{name}.xml', DIOR_TEXT)
        horizontal_text = format_voc('<name>car</name>' + format_bndbox(*CAR_XYWH))
        put(root / f'Annotations/Horizontal Bounding Boxes/{name}.xml', horizontal_text)
        put(root / f'ImageSets/Main/{split}.txt', f'{name}\n')


def write_hrsc(root):
    for directory, split, name in (('Train', 'train', '101'), ('Train', 'val', '102'), ('Test', 'test', '103')):
        for subset in (directory, 'FullDataSet'):
            write_images(root / subset / 'AllImages', f'{name}.bmp')
            write_images(root / subset / 'Segmentations', f'{name}.png')
            put(root / subset / f'Annotations/{name}.xml', HRSC_TEXT)
            put(root / subset / 'sysdata.xml', '<HRSC_DataSet></HRSC_DataSet>')
        put(root / f'ImageSets/{split}.txt', f'{name}\n')


def write_fair1m(root):
    for directory in ('train/part1', 'validation'):
        write_images(root / directory / 'images', '0.tif')
        put(root / directory / 'labelXml/0.xml', FAIR1M_TEXT)


def write_cvat_voc(root):
    for split in ('train', 'val'):
        write_images(root / split / 'JPEGImages', 'a.jpg')
        put(root / split / 'Annotations/a.xml', CVAT_VOC_TEXT)


def write_labelme(root):
    for split in ('train', 'val'):
        write_images(root / split, 'a.jpg')
        put(root / split / 'a.json', LABELME_TEXT)
