import pytest
from helpers import read_label_file

from aerial_plugin import InputError
from aerial_plugin.datasets.formats import text as text_format

CLEAN = '1 2 11.5 2 11.5 7 1 7 car 0\n20 20 30 20 30 25 20 25 vélo 1\n'
EXPECTED = [([1, 2, 11.5, 2, 11.5, 7, 1, 7], 'car', 0), ([20, 20, 30, 20, 30, 25, 20, 25], 'vélo', 1)]


def read_objects(tmp_path, content):
    objects, names = read_label_file('dota', tmp_path / 'é a.txt', content)
    return list(zip(objects['quad'].tolist(), names, objects['difficult'].tolist()))


@pytest.mark.parametrize(
    'text',
    [
        CLEAN,
        CLEAN.replace('\n', '\r\n'),
        CLEAN.replace('\n', '\r'),
        '\ufeff' + CLEAN,
        '\n \n' + CLEAN.replace('\n', '  \n\n'),
        'imagesource:GoogleEarth\ngsd:0.146\n' + CLEAN,
        'Flight 7 labels\nx1 y1 x2 y2 x3 y3 x4 y4 class difficult\n' + CLEAN,
        CLEAN + '# 1 2 9 2 9 7 1 7 car 0\n',
        CLEAN.replace(' ', '\t'),
        CLEAN.replace(' ', ', '),
        CLEAN.replace(' ', ';') + ';;;;\n',
        CLEAN.replace(' ', ';').replace('.', ','),
        CLEAN.replace('car 0', '"car"').rstrip(),
        CLEAN.replace('11.5', '1.15e1').replace('vélo 1', 'vélo 1.0'),
    ],
)
def test_dota_reader_accepts_resaved_files(tmp_path, text):
    assert read_objects(tmp_path, text) == EXPECTED


def test_dota_reader_accepts_numeric_and_multiword_classes(tmp_path):
    objects = read_objects(tmp_path, '0 0 9 0 9 5 0 5 small vehicle 1\n0 0 9 0 9 5 0 5 7 0\n')
    assert [item[1:] for item in objects] == [('small vehicle', 1), ('7', 0)]


@pytest.mark.parametrize(
    'row, cause',
    [
        ('0 0.1 0.1 0.3 0.1 0.3 0.2 0.1 1.08', 'YOLO-OBB'),
        ('0 0.5 0.5 0.1 0.1', 'YOLO row'),
        ('1 2 3 4 5 6 car 0', '8 fields'),
        ('1 2 3 4 x 6 7 8 car 0', 'not a valid number'),
        ('1 2 3 4 nan 6 7 8 car 0', "'nan' is not a valid number"),
        ('1,054 2 9 2 9 7 1 7 car 0', 'thousands'),
        ('1,5,2,9,2,9,7,1,7,car', 'decimals need a point'),
        ('1 2 9 2 9 7 1 7 car 0.87', 'an integer'),
        ('#REF! 2 9 2 9 7 1 7 car 0', 'not a valid number'),
        ('1,2,9,2,9,7,1,7,,0', 'no class name'),
        ('stray words', '2 fields'),
    ],
)
def test_dota_reader_reports_file_line_and_cause(tmp_path, row, cause):
    with pytest.raises(InputError, match=f'é a.txt, line 3: .*{cause}'):
        read_objects(tmp_path, CLEAN + row)


@pytest.mark.parametrize('text', ['l 2 9 2 9 7 1 7 car 0', '<annotation>\n<object>\n</annotation>', '{"boxes": []}'])
def test_dota_reader_does_not_skip_invalid_rows_as_headers(tmp_path, text):
    with pytest.raises(InputError, match='line 1'):
        read_objects(tmp_path, text)


def test_dota_reader_reads_header_only_file_as_background(tmp_path):
    assert read_objects(tmp_path, 'imagesource:GF\r\ngsd:null\r\n') == []


def test_text_reader_rejects_other_encodings_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match='line 2: not UTF-8'):
        read_objects(tmp_path, CLEAN.encode('cp1252'))
    with (tmp_path / 'huge.txt').open('wb') as file:
        file.truncate(text_format.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match='at most 256 MB'):
        text_format.read_text(str(tmp_path / 'huge.txt'))
