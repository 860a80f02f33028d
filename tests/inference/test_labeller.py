"""Label maps and scores against stock MMSeg's."""

import copy

import numpy as np
import pytest
import torch
from mmseg.evaluation import IoUMetric
from mmseg.models import SegTTAModel
from mmseg.structures import SegDataSample
from torch.nn.modules.batchnorm import _BatchNorm

from mmseg_consensus.engine import ExactIoUMetric
from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.inference.labeller import Labeller

from ..helpers import assert_identical, assert_same_labels, randomise, segmentor

SLIDE = dict(mode='slide', crop_size=(48, 64), stride=(20, 45))
MODELS = {
    'whole': {},
    'slide': dict(test_cfg=SLIDE),
    'aligned': dict(test_cfg=SLIDE, head=dict(align_corners=True)),
    'padded': dict(data_preprocessor=dict(test_cfg=dict(size_divisor=32))),
    'padded slide': dict(test_cfg=SLIDE, data_preprocessor=dict(test_cfg=dict(size=(90, 90)))),
    'sigmoid': dict(classes=2, head=dict(out_channels=1, threshold=0.4)),
}


def view(size, original, flip=None):
    picture = torch.randint(256, (3, *size), dtype=torch.uint8)
    meta = dict(
        img_shape=size, ori_shape=original, flip=bool(flip), flip_direction=flip, img_path=''
    )
    return picture, meta


def batch(picture, meta):
    return dict(inputs=[picture], data_samples=[SegDataSample(metainfo=meta)])


@pytest.mark.parametrize('options', MODELS.values(), ids=MODELS)
@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
@torch.no_grad()
def test_labels_are_stock_labels(network, options):
    model = randomise(segmentor(network, **options))
    labeller = Labeller(model)
    for picture, meta in (
        view((97, 150), (97, 150)),
        view((70, 101), (211, 300), 'horizontal'),
        view((120, 66), (41, 30), 'vertical'),
        view((1, 1), (1, 1)),
        view((5, 3), (9, 7)),
    ):
        sample = model.test_step(batch(picture, meta))[0]
        assert_same_labels(labeller([picture], [meta]), sample, sample.seg_logits.data)


@pytest.mark.parametrize('mode', ['whole', 'slide'])
@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
@torch.no_grad()
def test_multi_scale_labels_are_stock_labels(network, mode):
    model = randomise(segmentor(network, **MODELS[mode]))
    views = [
        view(size, (150, 131), flip)
        for size in ((75, 66), (150, 131))
        for flip in (None, 'horizontal')
    ]
    outputs = [model.test_step(batch(*one))[0] for one in views]
    scores = sum(sample.seg_logits.data.softmax(0) for sample in outputs)
    assert_same_labels(
        Labeller(model)(*zip(*views)), SegTTAModel(model).merge_preds([outputs])[0], scores
    )


def test_a_large_picture_is_tiled_unasked():
    model = randomise(segmentor('nanet', test_cfg=dict(SLIDE, mode='whole', tile_above=100 * 100)))
    sliding = copy.deepcopy(model)
    sliding.test_cfg.mode = 'slide'
    for size, tiled in (((100, 100), False), ((100, 101), True)):
        picture, meta = view(size, size)
        assert torch.equal(*(Labeller(m)([picture], [meta]) for m in (model, sliding))) == tiled


def test_folding_leaves_the_model_alone():
    model = randomise(segmentor('cfnet'))
    before = copy.deepcopy(model.state_dict())
    assert not any(isinstance(m, _BatchNorm) for m in Labeller(model).model.modules())
    assert_identical(model.state_dict(), before)


def test_nan_logits_are_an_error():
    model = segmentor('nanet')
    model.decode_head.conv_seg.bias.data[0] = torch.nan
    with pytest.raises(FloatingPointError):
        Labeller(model)(*zip(view((32, 32), (32, 32))))


def score(kind, pairs, classes, **options):
    metric = kind(**options)
    metric.dataset_meta = dict(classes=list(map(str, range(classes))))
    metric.process({}, [dict(pred_sem_seg=dict(data=p), gt_sem_seg=dict(data=t)) for p, t in pairs])
    return metric.evaluate(len(pairs))


def test_scores_are_stock_scores():
    pairs = [(torch.randint(5, (1, 30, 40)), torch.randint(6, (1, 30, 40))) for _ in range(3)]
    for _, truth in pairs:
        truth[truth == 5] = 255
    options = dict(iou_metrics=['mIoU', 'mDice', 'mFscore'])
    assert score(ExactIoUMetric, pairs, 7, **options) == pytest.approx(
        score(IoUMetric, pairs, 7, **options), abs=1e-4
    )


def test_counts_are_exact_on_a_huge_picture():
    truth = torch.zeros(1, 8000, 8000, dtype=torch.uint8)
    predicted = truth.clone()
    predicted[:, :2000] = 1
    scores = score(ExactIoUMetric, [(predicted, truth)], 2)
    assert (scores['aAcc'], scores['mIoU']) == (75, np.mean([75, 0]))


@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
@torch.no_grad()
def test_a_folded_head_works_in_bands(network):
    head = inference_copy(segmentor(network)).decode_head
    maps = [torch.randn(1, 8 << i, 64 >> i, 256 >> i) for i in range(4)]
    heights, classify = [], head.conv_seg._conv_forward
    head.conv_seg._conv_forward = lambda x, *rest: heights.append(x.shape[2]) or classify(x, *rest)
    head(maps)
    assert heights == [16] * 4
