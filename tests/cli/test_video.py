"""Video through ``aerial detect`` and ``Detector.stream``, with the default model."""

import json
import signal
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import FIXED_MODEL
from interrupts import schedule_signal

from aerial_cli.main import main
from aerial_plugin import Detector, InputError
from aerial_plugin.datasets.clips.renderer import extract_sprite
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.fileio.images import write_image
from aerial_plugin.fileio.video import RandomAccessReader, VideoReader
from aerial_plugin.ops import rotated_iou

av = pytest.importorskip('av')
FPS = Fraction(30000, 1001)


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode_video(path, frames, fps=FPS, rotation=0, **options):
    with av.open(str(Path(path).absolute()), 'w', options=options) as container:
        stream = container.add_stream('libx264', fps, options=dict(crf='10', preset='veryfast'))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = 'yuv444p'
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), 'bgr24')))
        container.mux(stream.encode())


def run_detect(*arguments):
    return main(['detect', '--out', 'out', *arguments])


def read_records():
    return [json.loads(line) for line in Path('out/detections.jsonl').read_text().splitlines()]


def convert_to_dicts(results):
    return [detections.to_dicts() for detections in results]


def are_scores_equal(actual, expected):
    """Allow for the last decimal, since stills are batched and frames are not."""
    return [item['score'] for item in actual] == pytest.approx([item['score'] for item in expected], abs=2e-5)


def test_detect_video_writes_record_per_frame_and_browser_mp4(clip):
    encode_video('vol é:1.MOV', [frame[:255, :319] for frame in clip.frames])
    assert run_detect('.') == run_detect('.') == 0
    assert [(line['source'], line['frame']) for line in read_records()] == [
        ('vol é:1.MOV', n) for n in range(len(clip.frames))
    ]
    assert [line['detections'] for line in read_records()] == convert_to_dicts(Detector().stream('vol é:1.MOV'))
    output_path = Path('out/vol é:1.MOV.boxes.mp4')
    with av.open(str(output_path.absolute())) as container:
        stream = container.streams.video[0]
        context = stream.codec_context
        assert (context.name, context.pix_fmt, context.width, context.height) == ('h264', 'yuv420p', 320, 256)
        assert (stream.average_rate, stream.frames) == (FPS, len(clip.frames))
    assert output_path.read_bytes().index(b'moov') < output_path.read_bytes().index(b'mdat')
    assert np.median(np.abs(RandomAccessReader(str(output_path)).frame(9).astype(int) - clip.frames[9])) <= 4


@pytest.mark.parametrize('rotation', [90, 180, -90])
def test_detect_applies_display_rotation(clip, rotation):
    encode_video('a.mp4', [np.rot90(frame, -rotation // 90) for frame in clip.frames[:2]], rotation=rotation)
    assert run_detect('a.mp4') == 0
    for path in ('a.mp4', 'out/a.boxes.mp4'):
        assert np.median(np.abs(next(iter(VideoReader(path)))[0].astype(int) - clip.frames[0])) <= 4


def test_detect_fuses_only_consecutive_sequence_frames(clip):
    for number in (8, 9, 10, 11, 13):
        write_image(Path(f'in/f{number}.png'), clip.frames[number])
    runs = {}
    for flags in ((), ('--sequence', '--no-fusion'), ('--sequence',)):
        assert run_detect('in', *flags) == 0
        runs[flags] = [line['detections'] for line in read_records()]
    stills, unfused, fused = runs.values()
    assert all(map(are_scores_equal, stills, unfused))
    assert list(map(are_scores_equal, stills, fused)) == [True, False, False, False, True]
    assert [(line['source'], line['frame']) for line in read_records()][2] == ('in/f10.png', 2)
    assert fused == convert_to_dicts(Detector().stream('in')) and len(RandomAccessReader('out/in.boxes.mp4')) == 5


def test_stream_states_are_independent(clip):
    detector, forward, backward = Detector(), clip.frames[:5], clip.frames[4::-1]
    expected = convert_to_dicts(detector.stream(forward)), convert_to_dicts(detector.stream(backward))
    interleaved = zip(*zip(detector.stream(iter(forward)), detector.stream(backward)))
    assert tuple(map(convert_to_dicts, interleaved)) == expected


@pytest.mark.parametrize('name, options', [('a.mp4', dict(movflags='faststart')), ('a.mkv', {}), ('a.avi', {})])
def test_detect_processes_truncated_video_up_to_error(clip, capsys, name, options):
    encode_video(name, clip.frames * 3, 10, **options)
    assert run_detect(name, '--no-draw') == 0 and len(read_records()) == 3 * len(clip.frames)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    assert run_detect(name) == 1
    count = len(read_records())
    assert count > 5 and f'truncated or corrupt after {count} frames' in capsys.readouterr().err
    assert len(RandomAccessReader(str(next(Path('out').glob('*.mp4'))))) == count
    results = Detector().stream(name)
    assert len(list(islice(results, count))) == count
    with pytest.raises(InputError, match='truncated'):
        next(results)


@pytest.mark.parametrize('signal_number', [signal.SIGINT, signal.SIGTERM])
def test_detect_interrupt_saves_processed_frames(clip, monkeypatch, capsys, signal_number):
    encode_video('a.mp4', clip.frames)
    schedule_signal(monkeypatch, signal_number, 7)
    assert run_detect('a.mp4') == 130 and 'extend to frame 6 of a.mp4' in capsys.readouterr().err
    assert len(read_records()) == len(RandomAccessReader('out/a.boxes.mp4')) == 7
    assert sorted(path.name for path in Path('out').iterdir()) == ['a.boxes.mp4', 'detections.jsonl']


def test_detect_skips_invalid_video(clip, capsys):
    Path('a.mp4').write_text('junk')
    write_image(Path('b.png'), clip.frames[0])
    assert run_detect('.') == 1 and 'a.mp4: not a video' in capsys.readouterr().err and len(read_records()) == 1


def render_car_frames(scene, positions, has_canopy):
    """Yield a frame with a car at each x in ``positions``, or none for ``None``. The canopy spans x from 200 to 270."""
    cars = scene.rboxes[(scene.visibility > 0.99) & (scene.rboxes[:, 2] < 32)]
    detections = Detector()(scene.image)
    car = cars[rotated_iou(torch.from_numpy(detections.rboxes[:1]), torch.from_numpy(cars))[0].argmax()].astype(float)
    sprite, corner = extract_sprite(scene.image, car)
    canopy = np.random.default_rng(0).uniform(0.5, 1.3, (80, 70, 1)) * (40, 90, 50)
    for x in positions:
        frame = scene.image.copy()
        frame[140:220] = np.median(scene.image[corner[1] : corner[1] + len(sprite), corner[0]], 0)
        if x is not None:
            left, top = (np.array([x, 180]) - car[:2] + corner).round().astype(int)
            window = frame[top : top + len(sprite), left : left + sprite.shape[1]]
            window[:] = window * (1 - sprite[..., 3:]) + sprite[..., :3]
        if has_canopy:
            frame[140:220, 200:270] = canopy
        yield frame


def get_road_positions(detections):
    return detections.rboxes[np.abs(detections.rboxes[:, 1] - 180) < 20, 0].tolist()


def is_recalled_only_by_fusion(detector, scene):
    frames = list(render_car_frames(scene, range(130, 240, 3), True))
    *_, fused = detector.stream(frames)
    return get_road_positions(detector(frames[-1])) == [] and get_road_positions(fused) == [pytest.approx(238, abs=6)]


@pytest.mark.parametrize('mode', ['whole', 'ufp'])
def test_fusion_recalls_occluded_vehicle(scene, mode):
    assert is_recalled_only_by_fusion(Detector(FIXED_MODEL, score_thr=0.25, mode=mode), scene)


def test_default_model_recalls_occluded_vehicle_in_most_scenes():
    # The final scores are near the threshold for every model; vehicles-permissive passes in three of these scenes.
    detector = Detector(score_thr=0.25, mode='whole')
    scenes = (make_scene(seed, (480, 352), pixels_per_metre=6) for seed in range(5_000_000, 5_000_006))
    assert sum(is_recalled_only_by_fusion(detector, scene) for scene in scenes) > 3


def test_fusion_drops_vehicle_that_disappears(scene):
    results = list(Detector().stream(render_car_frames(scene, [150] * 20 + [None] * 3, False)))
    assert [len(get_road_positions(detections)) for detections in results] == [1] * 20 + [0] * 3
