import json
import math

import layouts
import pytest
from helpers import format_dota_row, write_split
from layouts import put

from aerial_cli.main import main
from aerial_plugin.fileio.images import read_image


@pytest.fixture
def check_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        capsys.readouterr()
        status = main(['check-data', *map(str, arguments)])
        return status, *capsys.readouterr()

    return run_command


def test_check_data_prints_summary_and_writes_contact_sheet(check_data, tmp_path):
    layouts.dota(tmp_path / 'set', layouts.DOTA_TEXT.replace('bus', '[red]bus') + format_dota_row('car', 1))
    status, stdout, _ = check_data('set')
    rows = [line.replace('│', ' ').split() for line in stdout.splitlines()]
    assert status == 0 and 'Format: dota' in stdout and '6 rotated, 0 horizontal, 2 difficult' in stdout
    assert ['car', '2', '2', '20', '30', '40'] in rows and ['[red]bus', '1', '1', '60', '60', '60'] in rows
    sheet = read_image(tmp_path / 'out/check-data/contact-sheet.boxes.jpg').astype(int)
    # The image is gray and scaled by 2.4; the bus's top edge is at y = 60.
    assert sheet.shape == (360, 960, 3) and (sheet.max(2) - sheet.min(2))[143:145, 300:420].mean() > 30
    assert check_data('.')[1].count('200x100') == 2


def test_check_data_jsonl_matches_detections_format(check_data, tmp_path):
    layouts.uavdt_videos(tmp_path / 'set')
    status, stdout, _ = check_data('set', '--jsonl')
    lines = [json.loads(line) for line in stdout.splitlines()]
    assert status == 0 and len(lines) == 6 and not (tmp_path / 'out').exists()
    assert (lines[1]['source'], lines[1]['frame'], lines[2]['detections']) == ('set/M0203.mp4', 1, [])
    polygon = [[39, 23], [81, 23], [81, 57], [39, 57]]
    assert lines[1]['detections'][0] == dict(label='car', rbox=[60, 40, 42, 34, 0], polygon=polygon, ignore=False)
    assert [item['ignore'] for item in lines[1]['detections']] == [False, False, True]


@pytest.mark.parametrize('source', ['', 'a.xml'])
def test_check_data_reads_labels_without_images(check_data, tmp_path, source):
    put(tmp_path / 'a.xml', layouts.VOC_TEXT)
    status, stdout, stderr = check_data(tmp_path / source, '--jsonl')
    assert status == 0 and 'without an image' in stderr
    assert json.loads(stdout)['detections'][0]['rbox'] == pytest.approx([60, 40, 40, 16, math.pi / 6])


def test_check_data_skips_and_counts_zero_area_boxes(check_data, tmp_path):
    layouts.write_images(tmp_path / 'images', 'a.jpg', size=(960, 540))
    put(tmp_path / 'annotations/a.txt', '611,158,4,0,1,4,0,0\n' + layouts.VISDRONE_TEXT)
    status, stdout, stderr = check_data('.', '--jsonl')
    assert status == 0 and len(json.loads(stdout)['detections']) == 2
    assert 'a.txt, line 1: a box with zero area is skipped' in stderr and 'Warnings: 1' in stderr


def test_check_data_lists_all_errors_and_omits_invalid_files(check_data, tmp_path):
    labels = {
        'a.png': 'x 1 2 3 4\n' + format_dota_row('car') + '1 2 car\n',
        'b.png': format_dota_row('car'),
        'c.png': '',
        'd.png': '',
    }
    write_split(tmp_path, labels)
    (tmp_path / 'labelTxt/c.txt').write_bytes(b'\xff\xfe')
    (tmp_path / 'images/d.png').write_bytes((tmp_path / 'images/d.png').read_bytes()[:60])
    status, stdout, _ = check_data('.')
    assert status == 1 and 'Errors: 4' in stdout
    assert all(location in stdout for location in ('a.txt, line 1', 'a.txt, line 3', 'c.txt, line 1', 'd.png: '))
    status, stdout, _ = check_data('.', '--jsonl')
    assert status == 1 and [json.loads(line)['source'] for line in stdout.splitlines()] == [
        'images/b.png',
        'images/d.png',
    ]


@pytest.mark.parametrize(
    'arguments, message',
    [(['none'], 'no such file'), (['.'], 'no images and no labels'), (['.', '--format=x'], 'one of')],
)
def test_check_data_rejects_invalid_arguments(check_data, arguments, message):
    status, _, stderr = check_data(*arguments)
    assert status == 2 and message in stderr


def test_check_data_reports_missing_split_paths(check_data, tmp_path):
    layouts.write_yolo(tmp_path)
    put(tmp_path / 'data.yaml', 'train: images/train\nval: images/vla\ntest: images/test\nnames: [car, bus]\n')
    status, stdout, _ = check_data('.')
    assert status == 1 and 'Errors: 1. Warnings: 1.' in stdout and 'data.yaml: val: images/vla' in stdout


def test_check_data_warns_about_duplicate_labels(check_data, tmp_path):
    layouts.write_images(tmp_path, 'a.jpg')
    put(tmp_path / 'a.txt', '0 0.5 0.5 0.3 0.2\n1 0.5 0.5 0.3 0.2\n0 0.5 0.5 0.3 0.2\n')
    status, stdout, stderr = check_data('.', '--jsonl')
    assert status == 0 and [item['label'] for item in json.loads(stdout)['detections']] == ['0', '1']
    assert 'a.txt, line 3: a duplicate label is skipped' in stderr
