import pytest
from helpers import get_column, read_label_file
from layouts import put, write_images

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset

ROWS = '40.5 30.0 -0.01 11 1 0 20 61 60 21 20 22 40 38\n100 15 1.57 23 0 1 95 105 105 95 0 0 30 30\n'


def test_vedai_is_recognized_and_gives_corners(tmp_path):
    write_images(tmp_path / 'images', '00000001.png')
    put(tmp_path / 'annotations/00000001.txt', ROWS)
    dataset = AerialDataset(tmp_path)
    actual = [
        (dataset.metainfo['classes'][item['bbox_label']], item['bbox'], item['truncation'], item['occlusion'])
        for item in dataset.get_data_info(0)['instances']
    ]
    assert actual == [
        ('pickup', [20, 20, 61, 22, 60, 40, 21, 38], 0, 0),
        ('boat', [95, 0, 105, 0, 105, 30, 95, 30], 1, 1),
    ]


@pytest.mark.parametrize(
    'row, message',
    [('1 1 0 3 1 0 0 2 2 0 0 0 2 2', 'line 3.*class must be in'), ('33.6 17.9 11 1 0', 'line 3.*5 fields')],
)
def test_vedai_reader_rejects_invalid_rows(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_label_file('vedai', tmp_path / 'a.txt', ROWS + row)


def test_vedai_reader_accepts_undocumented_class_201(tmp_path):
    assert read_label_file('vedai', tmp_path / 'a.txt', ROWS.replace(' 23 ', ' 201 '))[1] == ['pickup', 'other']


def test_vedai_download_keeps_each_scene_in_one_split(tmp_path):
    for size in (512, 1024):
        put(tmp_path / f'Annotations{size}/annotation{size}.txt', '00000001 ' + ROWS)
        put(tmp_path / f'Annotations{size}/fold01test.txt', '00000001\n')
        for stem in ('00000001', '00000002'):
            write_images(tmp_path / f'Vehicules{size}', f'{stem}_co.png', f'{stem}_ir.png')
            put(tmp_path / f'Annotations{size}/{stem}.txt', ROWS)
    dataset = AerialDataset(tmp_path, val_share=0.5)
    actual = sorted(get_column(dataset, 'img_id'))
    stem = actual[0][5:13]
    assert actual == [f'{size}/{stem}_{band}' for size in (1024, 512) for band in ('co', 'ir')]
    assert list(map(len, get_column(dataset, 'instances'))) == [2] * 4
