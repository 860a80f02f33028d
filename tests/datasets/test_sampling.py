"""Which pictures and pixels a training batch shows."""

import numpy as np
import pytest

from mmseg_consensus.datasets.window import RandomWindow
from mmseg_consensus.engine.loading import with_repeats


def windows(mask, count, *args, **options):
    np.random.seed(0)
    picture = np.repeat(mask[..., None] * 200, 3, axis=2)
    sample = dict(img=picture, gt_seg_map=mask, seg_fields=['gt_seg_map'])
    return [RandomWindow(*args, **options)(dict(sample)) for _ in range(count)]


@pytest.mark.parametrize('turn', [False, True])
def test_a_window_keeps_a_dot_under_its_label(turn):
    mask = np.zeros((200, 200), np.uint8)
    mask[99:102, 100:104] = 1
    shifts = []
    for window in windows(mask, 40, (64, 96), (2.5, 3.5), focus=1, class_odds=[0, 1], turn=turn):
        light, label = window['img'][..., 0], window['gt_seg_map'] == 1
        places = np.indices(label.shape)
        shifts.append([(p * light).sum() / light.sum() - p[label].mean() for p in places])
        assert 12 * 2**2 < label.sum() < 12 * 4**2
    assert np.abs(np.mean(shifts, axis=0)).max() < 0.1


def test_what_lies_outside_the_picture_is_ignored():
    for window in windows(np.ones((20, 30), np.uint8), 5, (64, 96), (1, 1)):
        assert np.bincount(window['gt_seg_map'].ravel())[[1, 255]].tolist() == [600, 64 * 96 - 600]


def test_focus_finds_a_rare_class_in_a_corner():
    mask = np.zeros((500, 500), np.uint8)
    mask[:3, :3] = 1
    found = [
        np.mean([(w['gt_seg_map'] == 1).any() for w in windows(mask, 100, (32, 32), (1, 1), **o)])
        for o in (dict(), dict(focus=0.8, class_odds=[1, 3]))
    ]
    assert found == pytest.approx([0, 0.8 * 3 / 4], abs=0.1)


def test_pictures_of_a_rare_class_repeat():
    class Pictures(list):
        get_data_info = list.__getitem__

    held = [{0: 0, 1: 1}] + [{0: 0}] * 98 + [{0: 0, 255: 255}]
    counts = np.bincount(with_repeats(Pictures(dict(mask_labels=one) for one in held), 0.25))
    assert counts.tolist() == [5] + [1] * 99  # the square root of 0.25 / 0.01
