"""Each fast form against the literal one, in float64, over seeded random shapes."""

import random

import pytest
import torch
import torch.nn.functional as F

from mmseg_consensus.ops import attention, consensus
from mmseg_consensus.ops.bands import map_bands
from mmseg_consensus.ops.concat_conv import ConcatConv
from mmseg_consensus.ops.labels import confusion_matrix
from mmseg_consensus.ops.loss import upsampled_cross_entropy

from .. import literal
from ..helpers import assert_same_function


def leaf(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('seed', range(16))
def test_concat_conv(seed, align_corners):
    rng = random.Random(seed)
    batch, kernel = rng.randint(1, 2), rng.choice([1, 3])
    height, width = ((rng.randint(1, 4) if seed < 4 else rng.randint(18, 70)) for _ in range(2))
    # The wide maps are projected, and the narrow ones convolved directly. The last is the finest.
    levels = ((3, 1), (4, 2), (300, 4), (200, 8), (2, 0.6))
    maps = [leaf(batch, c, int(-(-height // s)), int(-(-width // s))) for c, s in levels]
    weight, bias = leaf(3, sum(c for c, _ in levels), kernel, kernel), leaf(3)
    bands = [slice(top, min(top + 16, height)) for top in range(0, height, 16)]

    def fast():
        conv = ConcatConv(maps, weight, bias, align_corners=align_corners)
        assert conv.fine and (conv.coarse or seed < 4)
        return conv.output(), map_bands(conv.output, bands)

    def oracle():
        return [F.conv2d(literal.concat(maps, align_corners), weight, bias, padding='same')] * 2

    assert_same_function(fast, oracle, [*maps, weight, bias])


@pytest.mark.parametrize('size', [(1, 1), (2, 5), (13, 7), (48, 61)])
def test_pyramid_pool(size):
    x, sizes = leaf(2, 3, *size), (1, 3, 6, 8)
    assert_same_function(
        lambda: attention.pyramid_pool(x, sizes), lambda: literal.ppm(x, sizes).transpose(1, 2), [x]
    )


@pytest.mark.parametrize('window', [1, 3, 5, 7])
@pytest.mark.parametrize('size', [(1, 1), (2, 9), (12, 11)])
def test_instance_transform(size, window):
    tensors = leaf(2, 3, *size), leaf(2, window**2, *size)
    assert_same_function(
        lambda: consensus.instance_transform(*tensors),
        lambda: literal.instance_transform(*tensors),
        tensors,
    )


@pytest.mark.parametrize('batch', [1, 2])
@pytest.mark.parametrize('size', [(1, 1), (5, 6), (3, 4), (13, 9)])
def test_category_transform(size, batch):
    tensors = leaf(batch, 3, *size), leaf(batch, 4, *size), leaf(1, 4, 5, 6), leaf(1, 1, 5, 6)
    assert_same_function(
        lambda: consensus.category_transform(*tensors, gain=3),
        lambda: literal.category_transform(*tensors, gain=3),
        tensors,
    )


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('seed', range(10))
def test_upsampled_cross_entropy(seed, align_corners):
    rng = random.Random(seed)
    batch, classes = rng.randint(1, 3), rng.randint(2, 40)
    logits = leaf(batch, classes, rng.randint(1, 40), rng.randint(1, 40))
    labels = torch.randint(classes, (batch, rng.randint(1, 200), rng.randint(1, 300)))
    labels[torch.rand(labels.shape) < 0.2] = 255
    weight = torch.rand(classes, dtype=torch.float64) if seed % 2 else None
    assert_stock_cross_entropy(logits, labels, weight, align_corners)


def assert_stock_cross_entropy(logits, labels, weight, align_corners):
    full = F.interpolate(logits, labels.shape[1:], mode='bilinear', align_corners=align_corners)
    loss, _, correct, count = upsampled_cross_entropy(
        logits, labels, class_weight=weight, ignore_index=255, align_corners=align_corners
    )
    assert_same_function(
        lambda: loss,
        lambda: F.cross_entropy(full, labels, weight, ignore_index=255, reduction='sum'),
        [logits],
    )
    assert (correct, count) == ((full.argmax(1) == labels).sum(), (labels != 255).sum())


def test_confusion_counts_and_refuses_unknown_labels():
    predicted, truth = torch.tensor([0, 1, 1, 2, 0]), torch.tensor([0, 0, 1, 255, 2])
    counts = confusion_matrix(predicted, truth, classes=3, ignore_index=255)
    assert counts.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]
    with pytest.raises(ValueError, match='label 7'):
        confusion_matrix(predicted, truth.masked_fill(truth == 1, 7), classes=3, ignore_index=255)


@pytest.mark.parametrize('ignore_index', [-100, -1, 0, 2, 255])
def test_confusion_ignores_one_label_and_no_other(ignore_index):
    predicted, truth = torch.randint(3, (200,)), torch.randint(3, (200,))
    expected = torch.zeros(3, 3, dtype=torch.int64)
    for guess, label in zip(predicted, truth):
        expected[label, guess] += label != ignore_index
    for extra in (0, 5):  # with and without ignored pixels
        pair = F.pad(predicted, (0, extra)), F.pad(truth, (0, extra), value=ignore_index)
        assert torch.equal(confusion_matrix(*pair, classes=3, ignore_index=ignore_index), expected)
    with pytest.raises(ValueError, match='label -7'):
        confusion_matrix(predicted, truth * 0 - 7, classes=3, ignore_index=ignore_index)
