"""Tracks, counts, tables and labels from ``aerial detect``."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import get_column

from aerial_cli.main import main
from aerial_plugin import Detections, Detector, Tracker
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.datasets.synthetic import make_video
from aerial_plugin.fileio.images import write_image
from aerial_plugin.fileio.video import VideoReader
from aerial_plugin.inference.frames import VideoFrame
from aerial_plugin.inference.writers import OPTIONAL_WRITERS


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_detect(*arguments, out='out'):
    return main(['detect', '--out', out, *arguments])


def read_csv(path):
    with open(path, encoding='utf-8-sig', newline='') as file:
        return list(csv.DictReader(file))


def read_records(out='out'):
    return [json.loads(line) for line in Path(out, 'detections.jsonl').read_text().splitlines()]


def test_detect_tracks_and_counts_under_camera_motion(capsys):
    clip, line = make_video(12, 60, (448, 384), pixels_per_metre=7, avenues=False), (224, 30, 224, 350)
    for directory in ('a', 'b'):
        for index, frame in enumerate(clip.frames):
            write_image(Path(f'{directory}/{index}.bmp'), frame)
    assert run_detect('a', 'b', '--sequence', '--line', *map(str, line), '--save', 'csv') == 0

    # Each object's first and last position, in the first frame's pixels.
    to_first = clip.cameras[0] @ np.linalg.inv(np.vstack([clip.cameras[-1], (0, 0, 1)]))
    starts, ends = clip.rboxes[0, :, :2], clip.rboxes[-1, :, :2] @ to_first[:, :2].T + to_first[:, 2]
    has_crossed = ((starts[:, 0] > 224) != (ends[:, 0] > 224)) & (np.abs(starts[:, 1] - 190) < 160)
    expected_counts = Counter('right' if x > 224 else 'left' for x in ends[has_crossed, 0])
    assert sum(expected_counts.values()) >= 2
    counts = [(row['source'], row['direction'], int(row['count'])) for row in read_csv('out/counts.csv')]
    assert counts == [
        (source, direction, expected_counts[direction]) for source in 'ab' for direction in ('left', 'right')
    ]
    assert len(read_csv('out/crossings.csv')) == 2 * sum(expected_counts.values())
    assert all(
        f'{2 * count} vehicle {direction}' in capsys.readouterr().out
        for direction, count in expected_counts.most_common(1)
    )

    frame_detections = [record['detections'] for record in read_records()[:60]]
    assert frame_detections == [detections.to_dicts() for detections in Detector().stream('a', Tracker([line]))]
    assert all(item['track'] or item['score'] > 0.4 for objects in frame_detections for item in objects)
    expected_rows = [
        (
            frame,
            item['track'],
            *np.min(item['polygon'], 0) + 1,
            *np.ptp(item['polygon'], axis=0),
            item['score'],
            -1,
            -1,
            -1,
        )
        for frame, objects in enumerate(frame_detections, 1)
        for item in objects
        if item['track']
    ]
    assert np.allclose(np.loadtxt('out/a.mot.txt', delimiter=','), expected_rows, atol=0.02)
    assert Path('out/a.mot.txt').read_text() == Path('out/b.mot.txt').read_text()
    assert sum(bool(row['track']) for row in read_csv('out/detections.csv')) == 2 * len(expected_rows)
    first_frame, _ = next(iter(VideoReader('out/a.boxes.mp4')))
    assert first_frame[60:320, 223:225].mean((0, 1)) == pytest.approx((0, 255, 255), abs=70)


@pytest.mark.parametrize('format, out', [('dota', 'set'), ('yolo-obb', 'set'), ('yolo-obb', 'set/images')])
def test_label_writers_round_trip_and_never_overwrite(scene, format, out, capsys):
    write_image(Path('set/images/vol é/a.png'), scene.image)
    write_image(Path('set/images/blank.png'), np.full((64, 64, 3), 90, np.uint8))
    arguments = 'set/images', '--save', format, '--no-draw'
    assert run_detect(*arguments, out=out) == 0
    dataset = AerialDataset(out, test_mode=True)
    assert dataset.metainfo['classes'] == ('vehicle',)
    blank, actual = ([item['bbox'] for item in instances] for instances in get_column(dataset, 'instances'))
    polygons = np.array([item['polygon'] for item in read_records(out)[1]['detections']])
    polygons = polygons.clip(0, scene.image.shape[1::-1]) if format == 'yolo-obb' else polygons
    assert not blank and len(actual) > 5 and np.allclose(actual, polygons.reshape(-1, 8), atol=0.02)

    (label,) = Path('set').rglob('a.txt')
    label.write_text('corrected')
    assert run_detect(*arguments, out=out) == 2
    assert 'never replaced' in capsys.readouterr().err and label.read_text() == 'corrected'


@pytest.mark.parametrize(
    'source, directories, expected_splits',
    [
        ('set/images', ['images'], dict(train='images', val=None, test='images')),
        ('set/images/train', ['images/train', 'images/valid'], dict(train='images/train', val='images/valid')),
        ('set/photos', ['photos'], {}),
    ],
)
def test_yolo_writer_creates_data_yaml(source, directories, expected_splits):
    for directory in directories:
        write_image(Path('set', directory, 'a.png'), np.full((64, 64, 3), 90, np.uint8))
    assert run_detect(source, '--save', 'yolo-obb', '--no-draw', out='set') == 0
    assert yaml.safe_load(Path('set/data.yaml').read_text()) == dict(expected_splits, names={0: 'vehicle'})
    # Ultralytics finds a label file by replacing images/ with labels/ in the image's path.
    assert Path(source.replace('images', 'labels').replace('photos', 'labels'), 'a.txt').is_file()


def test_yolo_writer_data_yaml_allows_held_out_validation(scene):
    for name in 'abcd':
        write_image(Path(f'set/images/{name}.png'), scene.image[:160, :160])
    assert run_detect('set/images', '--save', 'yolo-obb', '--no-draw', out='set') == 0
    datasets = AerialDataset('set', val_share=0.25), AerialDataset('set', test_mode=True, val_share=0.25)
    train_paths, val_paths = (set(get_column(dataset, 'img_path')) for dataset in datasets)
    assert len(val_paths) == 1 and train_paths and train_paths.isdisjoint(val_paths)


@pytest.mark.parametrize('class_name, expected_status', [('vehicle', 0), ('ship', 2)])
def test_yolo_writer_preserves_existing_data_yaml(class_name, expected_status):
    write_image(Path('set/images/a.png'), np.full((64, 64, 3), 90, np.uint8))
    expected = f'train: images\nval: ../site-b\nnames: [{class_name}]\n'
    Path('set/data.yaml').write_text(expected)
    assert run_detect('set/images', '--save', 'yolo-obb', '--no-draw', out='set') == expected_status
    assert Path('set/data.yaml').read_text() == expected


def test_csv_writer_escapes_formulas():
    classes = '=1+1', '@a', ' -2', 'a;"b", é'
    detections = Detections(np.float32([[-5, 6, 8, 4, np.pi / 6]] * 4), np.float32([0.5] * 4), np.arange(4), classes)
    writer = OPTIONAL_WRITERS['csv'](Path(), classes)
    with writer.run_files:
        writer.start_run()
        writer.write_frame(None, VideoFrame(Path('+x.jpg'), 0, 0, None), detections)
    rows = read_csv('detections.csv')
    assert [row['label'] for row in rows] == ["'=1+1", "'@a", "' -2", 'a;"b", é']
    assert (rows[0]['source'], rows[0]['x'], rows[0]['degrees']) == ("'+x.jpg", '-5.0', '30.0')


@pytest.mark.parametrize(
    'arguments, message',
    [
        (['a.png', '--track'], 'require a video'),
        (['v.mp4', '--line', '1', '1', '1', '1'], 'two different points'),
        (['v.mp4', '--save', 'dota'], 'not for videos'),
        (['a.png', 'a.jpg', '--save', 'dota'], 'a.txt is the path of two'),
    ],
)
def test_detect_rejects_invalid_options_before_writing(arguments, message, capsys):
    for name in ('a.png', 'a.jpg', 'v.mp4'):
        Path(name).touch()
    assert run_detect(*arguments) == 2
    assert message in capsys.readouterr().err and not Path('out').exists()
