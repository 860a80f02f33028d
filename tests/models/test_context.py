"""The modules carry context across a picture, where the same head without them can only guess."""

import numpy as np
import pytest
import torch
from mmcv.cnn import ConvModule
from PIL import Image
from torch import nn

from mmseg_consensus.datasets.far_scenes import CLASSES, DISCS, GAP, far_scene, write_far_scenes
from mmseg_consensus.models import CFHead, NAHead

from ..helpers import samples

STEPS = 500


def batch(rng, count):
    pictures, masks = (
        torch.tensor(np.stack(x)) for x in zip(*(far_scene(rng) for _ in range(count)))
    )
    return pictures.permute(0, 3, 1, 2) / 64 - 2, masks.long()


def disc_accuracy(kind, options, seed=0):
    """The share of new scenes' discs that get the right one of their two classes."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    # With the head's 3x3, a pixel sees 12 pixels each way at the most: half the gap.
    backbone = ConvModule(3, 16, 4, stride=4, norm_cfg=dict(type='BN'))
    head = kind(16, 16, num_classes=len(CLASSES), **options)
    head.init_weights()
    network = nn.ModuleList([backbone, head])
    optimizer = torch.optim.AdamW(network.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.PolynomialLR(optimizer, STEPS)
    for _ in range(STEPS):
        pictures, masks = batch(rng, 16)
        losses = head.loss([backbone(pictures)], samples(masks), None)
        optimizer.zero_grad()
        sum(value for name, value in losses.items() if 'loss' in name).backward()
        optimizer.step()
        schedule.step()
    network.eval()
    pictures, masks = batch(rng, 400)
    with torch.no_grad():
        logits = head.predict([backbone(pictures)], [dict(img_shape=masks.shape[1:])], None)
    guess = logits[:, DISCS].argmax(1) + DISCS[0]
    return (guess == masks)[masks >= DISCS[0]].float().mean().item()


@pytest.mark.parametrize(
    ('kind', 'options'),
    [
        (NAHead, {}),
        (NAHead, dict(cra='residual')),
        (CFHead, dict(cct=dict(grid=(4, 16), hidden_channels=8, reduction=2))),
    ],
    ids=['NAHead', 'residual CRA', 'CCT'],
)
def test_the_modules_learn_far_context(kind, options):
    assert disc_accuracy(kind, options) > 0.95


@pytest.mark.parametrize(
    ('kind', 'options'), [(NAHead, dict(context=False)), (CFHead, {})], ids=['NAHead', 'CFHead']
)
def test_without_them_the_heads_stay_near_chance(kind, options):
    assert disc_accuracy(kind, options) == pytest.approx(0.5, abs=0.08)


def test_only_the_far_lamp_tells_a_discs_class(tmp_path):
    write_far_scenes(tmp_path, train=40, val=1)
    greys = {label: [] for label in DISCS}
    for path in tmp_path.glob('masks/train/*'):
        mask, picture = (
            np.asarray(Image.open(p)) for p in (path, tmp_path / 'images/train' / path.name)
        )
        _, lamp, disc = np.unique(mask)
        assert disc - lamp == 2
        columns = [(mask == label).any(0).nonzero()[0] for label in (lamp, disc)]
        assert np.abs(np.subtract.outer(*columns)).min() >= GAP
        greys[disc].extend(picture[mask == disc])
    np.testing.assert_allclose(*(np.mean(pixels, axis=0) for pixels in greys.values()), atol=1)
