"""The counter against arithmetic and the real allocator, and the GPU's forms against targets."""

import pytest
import torch
import torch.nn.functional as F
from mmseg.models import FCNHead

from benchmarks import counts
from mmseg_consensus.profiling.counts import Counts, count
from mmseg_consensus.profiling.measure import peak_bytes

from ..helpers import samples


def test_a_sum_worked_by_hand():
    x, weight, row = (torch.empty(shape, device='meta') for shape in ((10, 20), (30, 20), (30,)))

    def work():
        y = x @ weight.T  # reads 200 + 600, and writes 300
        y = (y + row.expand(10, 30)).relu_()  # reads 300 + 30 and writes 300, then 300 and 300
        return y.index_select(0, torch.arange(2, device='meta'))  # 4, then 4 + 60 and 60

    assert count(work) == Counts(5, 4 * (1100 + 630 + 600 + 128), 4 * 600, 10 * 20 * 30)


def test_a_convolution_keeps_its_layout_and_pays_for_its_bias():
    x = torch.empty(1, 5, 6, 4, device='meta').permute(0, 3, 1, 2)
    weight, bias = torch.empty(8, 4, 3, 3, device='meta'), torch.empty(8, device='meta')
    found = count(lambda: F.conv2d(x, weight, bias, padding=1).permute(0, 2, 3, 1).contiguous())
    assert found == Counts(2, 4 * (120 + 288 + 8 + 3 * 240), 4 * 240, 240 * 36)


def test_the_peak_of_a_backward_pass_is_the_allocators():
    def work(device):
        head = FCNHead(in_channels=1, channels=1, num_classes=50)
        logits = torch.zeros(2, 50, 16, 16, device=device, requires_grad=True)
        truth = samples(torch.zeros(2, 64, 64, dtype=torch.long, device=device))
        return lambda: torch.autograd.grad(head.loss_by_feat(logits, truth)['loss_ce'], logits)

    measured = peak_bytes(work('cpu'), torch.device('cpu'))
    assert count(work('meta')).peak_bytes == pytest.approx(measured, rel=0.02)


@pytest.mark.parametrize(
    'row',
    [lambda: counts.head_training(1, (512, 1024), 19), lambda: counts.head_inference((1024, 2048))],
    ids=['training', 'inference'],
)
def test_the_head_costs_less_than_ocrnets(row):
    ours, peer = counts.counted(row())
    assert ours.peak_bytes <= peer.peak_bytes / 2
    assert ours.bytes_moved <= peer.bytes_moved
    assert ours.operations <= 2 * peer.operations
    assert ours.multiply_adds < peer.multiply_adds


def test_the_loss_for_many_classes_costs_less_than_stock():
    ours, peer = counts.counted(counts.loss(2, (512, 512), 150))
    assert ours.peak_bytes <= peer.peak_bytes / 2
    assert ours.bytes_moved <= peer.bytes_moved and ours.multiply_adds <= peer.multiply_adds
