"""The Dice loss, the quick depthwise gradient and the optimiser, each against its plain form."""

import copy

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from torch import nn

from mmseg_consensus.models.dice import ClassDiceLoss
from mmseg_consensus.ops.depthwise import DepthwiseConv2d, use_quick_depthwise

from ..helpers import assert_same_function, samples, segmentor


def test_dice_is_the_mean_over_the_classes_present():
    logits = torch.randn(2, 4, 5, 6, dtype=torch.float64, requires_grad=True)
    labels = torch.tensor([0, 1, 3, 255])[torch.randint(4, (2, 5, 6))]

    def literal():
        scores = []
        for c in (0, 1, 3):
            p, y = logits.softmax(1)[:, c][labels != 255], labels[labels != 255] == c
            scores.append((2 * (p * y).sum() + 1) / (p.sum() + y.sum() + 1))
        return 1 - sum(scores) / 3

    assert_same_function(lambda: ClassDiceLoss()(logits, labels), literal, [logits])
    assert ClassDiceLoss()(logits, torch.full_like(labels, 255)) == 0


@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
def test_dice_is_one_switch(network):
    batch = torch.randn(2, 3, 64, 64), samples(torch.randint(5, (2, 64, 64)))
    without, with_dice = (
        segmentor(network, head=dict(dice_weight=weight)).loss(*batch) for weight in (0, 1)
    )
    assert with_dice.keys() - without.keys() == {'decode.loss_class_dice'}


@pytest.mark.parametrize(('kernel', 'size'), [(7, (9, 12)), (5, (2, 3)), (7, (1, 1))])
def test_the_depthwise_gradient(kernel, size):
    conv = nn.Conv2d(3, 3, kernel, padding=kernel // 2, groups=3).double()
    use_quick_depthwise(conv)
    assert type(conv) is DepthwiseConv2d
    x = torch.randn(2, 3, *size, dtype=torch.float64, requires_grad=True)
    assert_same_function(
        lambda: conv(x), lambda: nn.Conv2d.forward(conv, x), [x, conv.weight, conv.bias]
    )


def test_the_optimiser_steps_as_mmengines_does():
    ours = segmentor('nanet').double()
    theirs, x = copy.deepcopy(ours), torch.randn(2, 3, 64, 64, dtype=torch.float64)
    settings = dict(
        optimizer=dict(type='AdamW', lr=0.01, weight_decay=0.5),
        paramwise_cfg=dict(norm_decay_mult=0, custom_keys=dict(backbone=dict(lr_mult=0.1))),
    )
    for model, more in ((ours, dict(constructor='ConsensusOptimConstructor')), (theirs, {})):
        torch.manual_seed(0)
        optimiser = build_optim_wrapper(model, settings | more)
        optimiser.update_params(model.decode_head(model.backbone(x)).square().mean())
        assert (len(optimiser.optimizer.param_groups) <= 3) == (model is ours)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
