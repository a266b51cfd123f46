import json
import signal
import weakref
from pathlib import Path

import numpy as np
import pytest
from interrupts import schedule_signal

from aerial_cli import detect_progress
from aerial_cli.main import main
from aerial_plugin import Detector
from aerial_plugin.fileio import images
from aerial_plugin.fileio.images import read_image, write_image
from aerial_plugin.inference import frames, task_queue
from aerial_plugin.models.predictor import TorchPredictor

IMAGE_NAMES = ['a.jpg', 'a.png', 'b.JPG', 'c.tiff', 'd.v1.jpeg', 'été [2]/a.jpg', 'f2.png', 'f10.png']


@pytest.fixture(autouse=True)
def create_input_directory(tmp_path, scene, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [*IMAGE_NAMES, '.hidden.png', '.cache/x.png']:
        write_image(Path('in', name), scene.image)
    Path('in/notes.txt').write_text('no image')


def run_detect(*arguments, out='out'):
    return main(['detect', '--model', 'synthetic', '--out', out, *arguments])


def read_records(out='out'):
    return [json.loads(line) for line in Path(out, 'detections.jsonl').read_text().splitlines()]


def read_output_files():
    return {path.name: path.read_bytes() for path in Path('out').iterdir()}


def test_detect_writes_record_and_visualization_per_image(detector, scene):
    assert run_detect('in') == 0
    expected = ['a.jpg', 'a.png', 'b.JPG', 'c.tiff', 'd.v1.jpeg', 'f2.png', 'f10.png', 'été [2]/a.jpg']
    assert [record['source'] for record in read_records()] == [f'in/{name}' for name in expected]
    assert read_records()[1] == dict(source='in/a.png', frame=0, detections=detector(scene.image).to_dicts())
    assert set(read_records()[1]['detections'][0]) == {'label', 'score', 'rbox', 'polygon'}
    assert len([path for path in Path('out').rglob('*') if path.is_file()]) == len(IMAGE_NAMES) + 1
    assert not np.array_equal(read_image(Path('out/a.boxes.png')), scene.image)


@pytest.mark.parametrize(
    'source, count', [('in/*.png', 3), ('in/**/a.jpg', 2), ('in/été [2]', 1), ('in/été [2]/a.jpg', 1)]
)
def test_detect_expands_globs_and_prefers_existing_names(source, count):
    assert run_detect(source, '--no-draw') == 0
    assert len(read_records()) == count and [path.name for path in Path('out').iterdir()] == ['detections.jsonl']


def test_detect_reports_and_skips_unreadable_images(capsys):
    Path('in/[red]empty.jpg').write_bytes(b'')
    for name in ('a.jpg', 'a.png'):
        Path('in', name).write_bytes(Path('in', name).read_bytes()[:9000])
    assert run_detect('in') == 1
    errors = capsys.readouterr().err
    assert all(f'skipped in/{name}' in errors for name in ('[red]empty.jpg', 'a.jpg', 'a.png'))
    assert len(read_records()) == len(IMAGE_NAMES) - 2


@pytest.mark.parametrize('batch_pixels, expected_batch_sizes', [(0, [1] * 5), (60_000, [2, 2, 1]), (1 << 24, [5])])
def test_detect_batches_stills_without_changing_results(
    detector, scene, monkeypatch, batch_pixels, expected_batch_sizes
):
    crops = [scene.image[96:256, left : left + 160] for left in range(0, 321, 80)]
    for index, crop in enumerate(crops):
        write_image(Path(f'crops/{index}.png'), crop)
    Path('crops/2b.png').write_text('not an image')
    expected = [detector(crop).rboxes for crop in crops]
    actual_batch_sizes, detect_batch = [], Detector._detect_batch

    def record_batch(self, batch):
        actual_batch_sizes.append(len(batch))
        return detect_batch(self, batch)

    monkeypatch.setattr(TorchPredictor, 'batch_pixels', batch_pixels)
    monkeypatch.setattr(Detector, '_detect_batch', record_batch)
    assert run_detect('crops', '--no-draw') == 1
    assert actual_batch_sizes == expected_batch_sizes and sum(map(len, expected)) > 5
    assert [(record['source'], record['frame']) for record in read_records()] == [
        (f'crops/{n}.png', 0) for n in range(5)
    ]
    for record, expected_rboxes in zip(read_records(), expected):
        actual_rboxes = np.reshape([item['rbox'] for item in record['detections']], (-1, 5))
        np.testing.assert_allclose(actual_rboxes, expected_rboxes, atol=0.01)


def test_detect_skips_only_the_image_that_the_mode_rejects(monkeypatch, capsys):
    for name, size in dict(a=40, b=80, c=40).items():
        write_image(Path(f'sizes/{name}.png'), np.zeros((size, size), np.uint8))
    monkeypatch.setattr(images, 'MAX_PIXELS', 100 * 100)
    assert run_detect('sizes', '--mode', 'whole', '--scale', '2') == 1
    assert [record['source'] for record in read_records()] == ['sizes/a.png', 'sizes/c.png']
    assert 'skipped sizes/b.png: the image at scale 2' in capsys.readouterr().err


def test_detect_holds_few_images_above_the_queue_limit(monkeypatch):
    for index in range(30):
        write_image(Path(f'large/{index}.png'), np.zeros((64, 64), np.uint8))
    references, live_counts = [], []

    def record_image(path):
        image = read_image(path)
        references.append(weakref.ref(image))
        live_counts.append(sum(reference() is not None for reference in references))
        return image

    monkeypatch.setattr(frames, 'read_image', record_image)
    monkeypatch.setattr(task_queue, 'MAX_QUEUED_PIXELS', 1000)
    monkeypatch.setattr(TorchPredictor, 'batch_pixels', 500)
    assert run_detect('large') == 0
    assert len(live_counts) == 30 and max(live_counts) <= 5


@pytest.mark.parametrize('out', ['in', 'in/results'])
def test_detect_into_source_directory_preserves_inputs(out):
    expected = [Path('in', name).read_bytes() for name in IMAGE_NAMES]
    assert run_detect('in', out=out) == run_detect('in', out=out) == 0
    assert (
        len(read_records(out)) == len(IMAGE_NAMES)
        and [Path('in', name).read_bytes() for name in IMAGE_NAMES] == expected
    )


@pytest.mark.parametrize('pattern', ['in', 'in/**/*.*'])
def test_detect_excludes_outputs_of_earlier_runs(pattern):
    for run_name in ('run1', 'run2'):
        assert run_detect(pattern, out=f'in/{run_name}') == 0
        assert len(read_records(f'in/{run_name}')) == len(IMAGE_NAMES)
    assert run_detect('in/run1') == 2
    assert run_detect('in/a.jpg', 'in/run1/a.boxes.jpg') == 0 and len(read_records()) == 1
    assert run_detect('in/run1/a.boxes.jpg') == 0 and read_records()[0]['source'] == 'in/run1/a.boxes.jpg'


def test_detect_without_readable_input_preserves_existing_results(capsys):
    assert run_detect('in/a.jpg', '--save', 'csv') == 0
    expected = read_output_files()
    for name in ('a.jpg', 'b.mp4'):
        Path('in', name).write_text('junk')
    assert run_detect('in/a.jpg', 'in/b.mp4', '--save', 'csv', '--track') == 1
    assert read_output_files() == expected and 'No input was readable' in capsys.readouterr().out


@pytest.mark.parametrize('signal_number', [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_detect_interrupt_saves_stills_unless_results_exist(signal_number, monkeypatch, capsys):
    monkeypatch.setattr(TorchPredictor, 'batch_pixels', 0)
    schedule_signal(monkeypatch, signal_number, 2)
    assert run_detect('in', '--no-draw') == 130 and 'frame 0 of in/a.png' in capsys.readouterr().err
    expected = read_output_files()
    assert list(expected) == ['detections.jsonl'] and len(read_records()) == 2
    schedule_signal(monkeypatch, signal_number, 1)
    assert run_detect('in', '--no-draw') == 130 and read_output_files() == expected
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_detect_write_error_preserves_existing_results(capsys):
    run_detect('in/f2.png', '--no-draw')
    expected = read_records()
    Path('out/a.boxes.png').mkdir()
    assert run_detect('in') == 2 and 'a.boxes.png' in capsys.readouterr().err
    assert read_records() == expected and not list(Path('out').glob('.*'))


@pytest.mark.parametrize(
    'arguments, message',
    [
        (['missing'], 'missing: no such file or directory'),
        (['in/*.txt'], 'no images'),
        (['in', '--score-thr', '30'], 'from 0 to 1'),
        (['in', '--model', 'best'], 'not a bundled model'),
        (['in', '--device', 'abacus'], 'abacus'),
        (['in', '--out', 'in/notes.txt'], 'must be a directory'),
    ],
)
def test_detect_reports_invalid_arguments_in_one_line(arguments, message, capsys):
    assert run_detect(*arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not Path('out').exists()


def test_detect_logs_progress_without_terminal(monkeypatch, capsys):
    monkeypatch.setattr(detect_progress, '_LOG_INTERVAL_SECONDS', 0)
    assert run_detect('in/*.png', '--no-draw') == 0
    assert capsys.readouterr().err.splitlines()[:3] == ['Detecting 1/3', 'Detecting 2/3', 'Detecting 3/3']


def test_detect_logs_progress_of_raster_windows(monkeypatch, capsys):
    rasterio = pytest.importorskip('rasterio')
    georeference = dict(crs='EPSG:32633', transform=rasterio.Affine(0.2, 0, 500_000, 0, -0.2, 0))
    with rasterio.open('map.tif', 'w', 'GTiff', 2000, 64, 1, dtype='uint8', **georeference) as dataset:
        dataset.write(np.full((1, 64, 2000), 90, np.uint8))
    monkeypatch.setattr(detect_progress, '_LOG_INTERVAL_SECONDS', 0)
    assert run_detect('map.tif', '--no-draw') == 0
    expected = ['Detecting 0/1, Windows 1/2', 'Detecting 0/1, Windows 2/2', 'Detecting 1/1']
    assert capsys.readouterr().err.splitlines()[:3] == expected


def test_demo_reports_high_recall_and_precision(capsys):
    assert main(['demo', '--out', 'out']) == 0
    rows = [line.replace('│', ' ').split() for line in capsys.readouterr().out.splitlines() if '.boxes.jpg' in line]
    gt_count, true_positives, false_negatives, false_positives = np.array([row[1:5] for row in rows], int).sum(0)
    assert (
        gt_count == true_positives + false_negatives > 100
        and false_negatives < 0.1 * gt_count
        and false_positives < 0.1 * gt_count
    )
    assert len(read_records()) == len(rows) == 4 and all(Path('out', row[0]).is_file() for row in rows)
