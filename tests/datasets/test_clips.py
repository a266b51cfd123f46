import layouts
import numpy as np
import pytest
import torch
from helpers import write_frames

from aerial_plugin.datasets import AerialDataset, ClipDataset, SequenceSampler, SyntheticClipDataset, stacking_collate
from aerial_plugin.datasets.clips import sampler
from aerial_plugin.datasets.clips.renderer import MovingObject, SceneLayers, render_clip
from aerial_plugin.datasets.clips.synthesis import synthesize_clip
from aerial_plugin.datasets.synthetic import make_video, write_scenes
from aerial_plugin.ops import rotated_iou

LOAD = [
    dict(type='LoadImageFromFile'),
    dict(type='mmdet.LoadAnnotations', box_type='qbox'),
    dict(type='mmrotate.ConvertBoxType', box_type_mapping=dict(gt_bboxes='rbox')),
]
PACK = dict(type='mmdet.PackDetInputs')


def test_render_clip_labels_a_sprite_through_occlusion_and_frame_exit():
    opacity = np.zeros((60, 120), np.float32)
    opacity[:, 40:70] = 1
    black = np.zeros((60, 120, 3), np.uint8)
    offsets = np.array([(x, 0.0) for x in (0, 10.5, 20, 35, 70, 95)])
    sprite = np.tile(np.float32([200, 200, 200, 1]), (10, 20, 1))
    vehicle = MovingObject(np.array([20.0, 30, 20, 10, 0]), offsets, np.ones(6, bool), sprite, np.array([10, 25]))
    cameras = np.tile([[1.0, 0, -5], [0, 1, 3]], (6, 1, 1))
    layers = SceneLayers(black, np.ones_like(opacity), black, opacity)
    clip = render_clip(layers, [vehicle], cameras, (110, 50), np.random.default_rng(0))
    np.testing.assert_allclose(clip.rboxes[:, 0, :2], offsets + (15, 33))
    np.testing.assert_allclose(clip.visibility[:5, 0], [1, 1, 0.5, 0, 1], atol=0.06)
    np.testing.assert_allclose(clip.in_frame[:, 0], [1] * 5 + [0.5], atol=0.06)
    rendered_fractions = [(frame[3:, :, 0] > 110).sum() / 200 for frame in clip.frames]
    np.testing.assert_allclose(rendered_fractions, clip.visibility[:, 0] * clip.in_frame[:, 0], atol=0.08)
    assert clip.is_known.all() and np.argwhere(clip.frames[0][3:, :, 0] > 110).mean(0).tolist() == [29.5, 14.5]


def test_make_video_is_deterministic_and_labels_its_vehicles(clip, detector):
    repeated_clip = make_video(5_000_000, len(clip.frames), (320, 256), 7)
    assert np.array_equal(repeated_clip.frames[-1], clip.frames[-1]) and (clip.visibility < 0.5).any()
    for index in (0, -1):
        visible_rboxes = clip.rboxes[index, clip.visibility[index] * clip.in_frame[index] > 0.99]
        overlaps = rotated_iou(visible_rboxes, detector(clip.frames[index]).rboxes)
        assert len(visible_rboxes) > 3 and (overlaps.max(1) > 0.5).mean() > 0.8


def test_synthesize_clip_produces_motion_appearance_disappearance_and_occlusion(scene):
    rboxes, event_counts = scene.rboxes.astype(float), np.zeros(4)
    for rng in map(np.random.default_rng, range(8)):
        clip, source_rows = synthesize_clip(scene.image, rboxes, scene.visibility > 0.9, 24, (440, 320), rng)
        assert source_rows[: len(rboxes)].tolist() == list(range(len(rboxes)))
        assert len(source_rows) == clip.rboxes.shape[1]
        changes, displacements = np.diff(clip.in_frame, axis=0), clip.rboxes[-1, :, :2] - clip.rboxes[0, :, :2]
        is_moving = np.hypot(*(displacements - np.median(displacements, 0)).T)[len(rboxes) :] > 40
        is_occluded = clip.is_known & (clip.visibility < 0.2)
        event_counts += is_moving.any(), (changes == 1).any(), (changes == -1).any(), is_occluded.any()
    assert (event_counts >= 2).all()


def test_clip_dataset_augments_frames_identically_and_stops_at_the_sequence_end(tmp_path, clip):
    rows = [0] * 6
    static_clip = clip._replace(frames=[clip.frames[0]] * 6, rboxes=clip.rboxes[rows], in_frame=clip.in_frame[rows])
    for name in 'ab':
        write_frames(tmp_path, name, static_clip)
    crop = dict(type='mmdet.RandomCrop', crop_size=(200, 200), allow_negative_crop=True)
    pipeline = [*LOAD, crop, dict(type='RandomTone'), dict(type='mmdet.RandomFlip', prob=0.5), PACK]
    dataset = ClipDataset(AerialDataset(tmp_path, pipeline=pipeline), length=4, max_step=1)
    full_clip, resampled_clip, truncated_clip = dataset[1], dataset[1], dataset[4]
    assert (len(full_clip), len(truncated_clip)) == (4, 2)
    assert all(torch.equal(frame['inputs'], full_clip[0]['inputs']) for frame in full_clip)
    assert not torch.equal(resampled_clip[0]['inputs'], full_clip[0]['inputs'])
    samples = stacking_collate([full_clip, truncated_clip])['data_samples']
    assert [sample.frame for sample in samples] == [0, 1, 2, 3, 0, 1] and all(sample.sequence for sample in samples)


@pytest.mark.parametrize('horizontal', [False, True])
def test_clip_dataset_synthesizes_clips_in_the_pipeline_box_type(tmp_path, horizontal):
    write_scenes(tmp_path, range(2), (320, 256))
    loaders = [LOAD[0], dict(type='mmdet.LoadAnnotations')] if horizontal else LOAD
    frames = ClipDataset(dict(type='AerialDataset', data_root=tmp_path, pipeline=[*loaders, PACK]), 5, view=0.5)[0]
    assert [frame['inputs'].shape for frame in frames] == [(3, 128, 160)] * 5
    gt_instances = frames[0]['data_samples'].gt_instances
    assert gt_instances.bboxes.tensor.shape[1] == (4 if horizontal else 5) and gt_instances.visibility.min() > 0.1


@pytest.mark.parametrize('world_size', [1, 2, 5])
def test_sequence_sampler_assigns_complete_sequences_without_duplicates(tmp_path, monkeypatch, world_size):
    layouts.write_images(tmp_path, *(f'{name}/frame{n}.jpg' for name in 'abc' for n in (10, 9, 11)), '0.jpg', 'y.jpg')
    dataset, rank_indices = AerialDataset(tmp_path, test_mode=True, metainfo=dict(classes=('car',))), []
    for rank in range(world_size):
        monkeypatch.setattr(sampler, 'get_dist_info', lambda rank=rank: (rank, world_size))
        rank_indices.append(list(SequenceSampler(dataset)))
        frames = [info['frame'] for info in map(dataset.get_data_info, rank_indices[-1]) if info['sequence']]
        assert frames == [9, 10, 11] * (len(frames) // 3)
        assert rank_indices[-1] == sorted(rank_indices[-1])
    assert sorted(sum(rank_indices, [])) == list(range(11))
    assert max(map(len, rank_indices)) <= max(11 / world_size + 1, 3)


def test_synthetic_clip_dataset_keeps_occluded_vehicles_only_after_they_were_observed():
    frames = SyntheticClipDataset(1, length=60, first_seed=3, pixels_per_metre=(6, 6))[0]
    first_visibility, *later_visibilities = (frame['data_samples'].gt_instances.visibility for frame in frames)
    assert len(later_visibilities) == 59 and first_visibility.min() > 0.15
    assert torch.cat(later_visibilities).min() < 0.05
