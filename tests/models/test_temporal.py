import numpy as np
import pytest
import torch
from helpers import DEVICES, SYNTHETIC_CONFIG, build_labeled_sample, build_model
from mmdet.models import SingleStageDetector
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine import Config
from mmengine.registry import MODELS
from mmengine.runner import load_checkpoint
from mmrotate.structures.bbox import RotatedBoxes

from aerial_plugin import Detector, InputError
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.fileio.settings import META_KEY, Settings
from aerial_plugin.models import TemporalDetector, TemporalFusionNeck, UFPDetector
from aerial_plugin.models.necks.base_fusion import FrameFeatures
from aerial_plugin.ops import rboxes_to_xyxy
from aerial_plugin.ops.similarity import compute_fusion_weight, make_thumbnail
from aerial_plugin.utils.resources import find_model

BUNDLED = dict(checkpoint='synthetic')
MODES = ['learned', 'paper']


def build_temporal_detector(mode):
    model = TemporalDetector(BUNDLED, dict(mode=mode)).eval()
    if mode == 'learned':  # an untrained gate is closed, and would hide leaked state
        model.fusion.method.adjust.bias.data[:3] = 7
    return model


def pack_frames(images, positions):
    """Pack images as a dataset with ``look_ahead=True`` does."""
    inputs, samples = [torch.from_numpy(image.copy()).permute(2, 0, 1) for image in images], []
    for index, (sequence, frame) in enumerate(positions):
        shape = images[index].shape[:2]
        meta = dict(sequence=sequence, frame=frame, img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0))
        samples.append(DetDataSample(metainfo=meta))
        if positions[index + 1 : index + 2] == [(sequence, frame + 1)] and images[index + 1].shape[:2] == shape:
            samples[-1].next_frame = inputs[index + 1]
    return inputs, samples


def predict_scores(model, images, positions=None, batch_size=1):
    inputs, samples = pack_frames(images, positions or [('a', frame) for frame in range(len(images))])
    with torch.no_grad():
        batches = (slice(start, start + batch_size) for start in range(0, len(images), batch_size))
        outputs = [model.test_step(dict(inputs=inputs[rows], data_samples=samples[rows])) for rows in batches]
    return [sample.pred_instances.scores for batch in outputs for sample in batch]


def are_close(a, b):
    return a.shape == b.shape and torch.allclose(a, b, atol=1e-4)


@pytest.mark.parametrize('mode', MODES)
def test_neck_without_a_thumbnail_is_the_identity(mode):
    features = (torch.rand(2, 7, 4, 4),)
    assert TemporalFusionNeck(mode=mode)(features) is features


def test_stock_detector_rejects_the_fusion_in_its_neck_and_a_custom_one_accepts_it():
    class CustomDetector(SingleStageDetector):
        def extract_feat(self, inputs):
            return self.neck[1](self.neck[0](self.backbone(inputs)), self.state, self.thumbnail)[0]

    settings = Config.fromfile(SYNTHETIC_CONFIG).model
    settings.neck = [settings.neck, dict(type='TemporalFusionNeck')]
    with pytest.raises(InputError, match="neck of SingleStageDetector.*type='TemporalDetector'"):
        MODELS.build(settings)
    assert isinstance(MODELS.build(dict(settings, type=CustomDetector)).neck[1], TemporalFusionNeck)


def test_checkpoint_of_release_0_5_0_with_the_fusion_in_its_neck_opens(tmp_path, detector, scene):
    weights, meta = read_checkpoint(find_model('synthetic'))
    settings = Settings.from_json(meta[META_KEY])
    settings.model['neck'] = [settings.model['neck'], dict(type='TemporalFusionNeck')]
    weights = {name.replace('neck.', 'neck.0.'): value for name, value in weights.items()}
    weights |= TemporalFusionNeck().state_dict(prefix='neck.1.')
    torch.save(dict(state_dict=weights, meta={META_KEY: settings.to_json()}), tmp_path / 'm.pth')
    np.testing.assert_array_equal(Detector(tmp_path / 'm.pth')(scene.image).rboxes, detector(scene.image).rboxes)


@pytest.mark.parametrize('normalize', [True, False])
def test_paper_fusion_matches_equation_2(normalize, scene):
    neck, thumbnail = TemporalFusionNeck(mode='paper', normalize=normalize), make_thumbnail(scene.image)
    features, omega, state, fused = torch.rand(4, 1, 2, 3, 3), compute_fusion_weight(1.0), None, []
    for index in range(4):
        next_frame = FrameFeatures((features[index + 1],), thumbnail) if index < 3 else None
        (result,), state = neck((features[index],), state, thumbnail, next_frame)
        fused.append(result)
    one_neighbor_sum, two_neighbor_sum = (1 + omega, 1 + 2 * omega) if normalize else (1, 1)
    expected = [features[0], (features[1] + omega * features[0]) / one_neighbor_sum]
    expected.append((omega * features[3] + features[2] + omega * expected[1]) / two_neighbor_sum)
    torch.testing.assert_close(fused, [*expected, (features[3] + omega * expected[2]) / one_neighbor_sum])


def test_open_gate_writes_features_at_the_motion_compensated_position(scene):
    neck = TemporalFusionNeck([2], [8])
    neck.method.adjust.bias.data[0] = 30
    y, x = torch.meshgrid(torch.arange(4.0, 352, 8), torch.arange(4.0, 480, 8), indexing='ij')
    # Like a head's offsets, these features point from each cell to the object.
    previous_features, zero_features = (torch.stack([203 - x, 101 - y])[None],), (torch.zeros(1, 2, 44, 60),)
    _, state = neck(previous_features, None, make_thumbnail(scene.image))
    state, _ = neck.method.update_state(
        state, previous_features, torch.tensor([[203.0, 101, 30, 12, 0]]), torch.tensor([0.9])
    )
    (fused,), _ = neck(zero_features, state, make_thumbnail(np.roll(scene.image, (6, -10), (0, 1))))
    is_written = fused[0].abs().sum(0) > 0
    assert is_written.sum() == 4 and not zero_features[0].any()
    target_positions = (fused[0] + torch.stack([x, y]))[:, is_written]
    torch.testing.assert_close(target_positions.t(), torch.tensor([[193.0, 107]] * 4), atol=0.2, rtol=0)


@pytest.mark.parametrize('mode', MODES)
def test_state_resets_at_each_discontinuity(mode, clip):
    model, (a, b, c) = build_temporal_detector(mode), clip.frames[:3]
    other_scene = make_scene(1, a.shape[1::-1], night=True).image
    (expected,) = predict_scores(TemporalDetector(BUNDLED).detector.eval(), [c])
    assert torch.equal(predict_scores(model, [c], [('', 0)])[0], expected) and not are_close(
        predict_scores(model, [a, b, c])[-1], expected
    )
    discontinuities = {
        'sequence': ([a, b, c], [('a', 0), ('a', 1), ('b', 2)]),
        'gap': ([a, b, c], [('a', 0), ('a', 1), ('a', 3)]),
        'stills': ([a, b, c], [('', 0), ('', 1), ('', 2)]),
        'scene_cut': ([other_scene, other_scene, c], None),
        'size': ([a[:-8], b[:-8], c], None),
    }
    for name, (images, positions) in discontinuities.items():
        for batch_size in (1, 3):
            assert are_close(predict_scores(model, images, positions, batch_size)[-1], expected), name


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('mode', MODES)
def test_batch_size_changes_no_score_and_each_frame_is_computed_once(mode, device, clip):
    model, batch_sizes = build_temporal_detector(mode).to(device), []
    model.detector.backbone.register_forward_hook(lambda _, inputs, output: batch_sizes.append(len(inputs[0])))
    images = clip.frames[:5] + [frame[:200] for frame in clip.frames[:4]]
    positions = [('a', frame) for frame in range(5)] + [('b', frame) for frame in range(4)]
    runs = [predict_scores(model, images, positions, batch_size) for batch_size in (1, 2, 4)]
    assert sum(batch_sizes) == 3 * len(images) and all(map(are_close, runs[0] * 2, runs[1] + runs[2]))


def test_score_thr_does_not_affect_the_state(clip):
    low, high = build_temporal_detector('learned'), build_temporal_detector('learned')
    high.test_cfg['score_thr'] = 0.6
    low_threshold_scores, high_threshold_scores = (
        predict_scores(low, clip.frames[:4])[-1],
        predict_scores(high, clip.frames[:4])[-1],
    )
    assert len(high_threshold_scores) and are_close(
        low_threshold_scores[low_threshold_scores > 0.6], high_threshold_scores
    )


def test_ufp_fuses_only_in_the_coarse_pass(clip):
    model, steps = UFPDetector(dict(type='TemporalDetector', detector=BUNDLED)).eval(), []
    model.coarse.fusion.register_forward_hook(lambda _, inputs, output: steps.append(inputs[1] is not None))
    assert len(predict_scores(model, clip.frames[:3], batch_size=2)[-1]) and steps == [False, True, True]


def test_plain_checkpoint_loads_unchanged():
    model = TemporalDetector(dict(config=str(SYNTHETIC_CONFIG)))
    checkpoint_weights = load_checkpoint(model, str(find_model('synthetic')), strict=True)['state_dict']
    plain = build_model(SYNTHETIC_CONFIG)
    assert all(name.startswith('fusion.') for name in plain.load_state_dict(model.state_dict(), False).unexpected_keys)
    torch.testing.assert_close(dict(plain.state_dict()), dict(checkpoint_weights), check_dtype=False)


@pytest.mark.parametrize('mode', MODES)
@pytest.mark.parametrize(
    'config, head, channels',
    [
        ('mmdet::gfl/gfl_r50_fpn_1x_coco.py', {}, 64),
        (
            'mmrotate::rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py',
            dict(loss_bbox=dict(type='PlainRotatedIoULoss')),
            96,
        ),
    ],
    ids=['gfl', 'rtmdet-r'],
)
def test_stock_detectors_train_and_predict(config, head, channels, mode, clip):
    head = dict(head, num_classes=1, in_channels=channels, feat_channels=channels)
    network = dict(
        backbone=dict(init_cfg=None), neck=dict(out_channels=channels), test_cfg=dict(max_per_img=3, nms_pre=100)
    )
    fusion = dict(mode='paper') if mode == 'paper' else dict(in_channels=channels, strides=(8, 16))
    model = TemporalDetector(dict(network, config=config, bbox_head=head), fusion)
    images = [frame[:160, :160] for frame in clip.frames[:3]]
    inputs, samples = pack_frames(images, [('a', frame) for frame in range(3)])
    for sample in samples:
        sample.update(build_labeled_sample([[60.0, 60, 30, 14, 0.3]]))
        rboxes = sample.gt_instances.bboxes
        sample.gt_instances.bboxes = (
            HorizontalBoxes(rboxes_to_xyxy(rboxes)) if 'gfl' in config else RotatedBoxes(rboxes)
        )
        del sample.ignored_instances
    model.parse_losses(model(inputs, samples, 'loss'))[0].backward()
    assert all(parameter.grad is not None for parameter in model.fusion.parameters())
    assert next(model.detector.neck.parameters()).grad.abs().sum() > 0
    model.test_cfg['score_thr'] = 0.0
    assert [len(scores) for scores in predict_scores(model.eval(), images)] == [3] * 3


def test_temporal_detector_rejects_invalid_settings(clip):
    with pytest.raises(ValueError, match='takes only score_thr.*score_threshold'):
        TemporalDetector(BUNDLED, test_cfg=dict(score_threshold=0.5))
    with pytest.raises(ValueError, match='single-stage'):
        TemporalDetector(dict(config='mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', backbone=dict(depth=18)))
    with pytest.raises(ValueError, match="'ours'"):
        TemporalFusionNeck(mode='ours')
    with pytest.raises(ValueError, match=r'in_channels.*\[8, 8\]'):
        predict_scores(TemporalDetector(BUNDLED, dict(in_channels=(8, 8))), clip.frames[:1])
