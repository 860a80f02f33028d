"""The forms that a GPU takes, against the literal equations: on the CPU, and on CUDA if present."""

import pytest
import torch
import torch.nn.functional as F

from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.inference.optimise import half_precision
from mmseg_consensus.models import CFHead, NAHead
from mmseg_consensus.models.forms import settle_forms
from mmseg_consensus.ops import tuning
from mmseg_consensus.ops.bands import row_bands
from mmseg_consensus.ops.concat_conv import ConcatConv

from .. import literal
from ..helpers import assert_same_function, plain, randomise, samples
from ..ops.test_ops import assert_stock_cross_entropy

WIDTHS = [6, 8, 200, 384]


@pytest.fixture(params=['cpu', 'cuda'])
def device(request, monkeypatch):
    if request.param == 'cuda' and not torch.cuda.is_available():
        pytest.skip('needs a GPU')
    small = tuning.GPU._replace(band_pixels=2**10, tile_values=2 * 7 * 45 * 61)
    for name in ('CPU', 'GPU'):
        monkeypatch.setattr(tuning, name, small)
    return torch.device(request.param)


def pyramid(device, height, width, dtype=torch.float64):
    shapes = [(2, c, -(-height // 2**i), -(-width // 2**i)) for i, c in enumerate(WIDTHS)]
    return [torch.randn(s, dtype=dtype, device=device, requires_grad=True) for s in shapes]


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('kernel', [1, 3, 5])
def test_concat_conv_with_a_bias(device, kernel, align_corners):
    maps = pyramid(device, 19, 43)
    conv = torch.nn.Conv2d(sum(WIDTHS), 3, kernel, padding='same').to(device, torch.float64)
    fast = ConcatConv(maps, conv.weight, conv.bias, align_corners=align_corners)
    assert fast.fine and len(fast.coarse) == kernel // 2
    assert_same_function(
        fast.output, lambda: conv(literal.concat(maps, align_corners)), [*maps, *conv.parameters()]
    )


@pytest.mark.parametrize(
    ('kind', 'options'),
    [
        (NAHead, dict(category_channels=6)),
        (NAHead, dict(category_channels=6, norm_cfg=None, align_corners=True)),
        (NAHead, dict(lite=True)),
        (CFHead, dict(ict=dict(reduction=50), cct=dict(grid=(3, 4), hidden_channels=3))),
    ],
)
def test_head(device, kind, options):
    head = randomise(kind(WIDTHS, 8, num_classes=5, dropout_ratio=0, **options))
    head, maps = head.to(device, torch.float64), pyramid(device, 19, 43)
    oracle = plain(head)
    assert head.obstacle() is None
    assert_same_function(
        lambda: head.outputs(maps), lambda: oracle.outputs(maps), [*maps, *head.parameters()]
    )
    torch.testing.assert_close(head.state_dict(), oracle.state_dict())  # the statistics moved once
    with torch.no_grad():
        for inputs, bands in ((maps, 2), (pyramid(device, 15, 27), 1)):
            assert len(row_bands(inputs[0])) == bands
            expected = oracle.eval()(inputs)
            torch.testing.assert_close(inference_copy(head)(inputs), expected, rtol=0, atol=1e-9)


@pytest.mark.skipif(torch.__version__ < '2.4', reason='older compilers trace less')
def test_head_compiles_in_one_piece(device):
    torch._dynamo.reset()
    head = randomise(NAHead(WIDTHS, 8, num_classes=5, dropout_ratio=0, norm_cfg=None))
    head, maps = head.to(device, torch.float64), pyramid(device, 19, 43)
    settle_forms(head)
    compiled = torch.compile(head.outputs, backend='eager', fullgraph=True)
    assert_same_function(lambda: compiled(maps), lambda: plain(head).outputs(maps), maps)


def test_head_in_mixed_precision(device):
    head = randomise(NAHead(WIDTHS, 16, num_classes=5, dropout_ratio=0)).to(device)
    maps = pyramid(device, 19, 43, torch.float32)
    truth = samples(torch.randint(5, (2, 45, 61), device=device))

    def step(form, amp, scale=256):  # as float16 training scales its loss
        with torch.autocast(device.type, half_precision(device), enabled=amp):
            losses = form.loss(maps, truth, None)
        loss = losses['loss_ce'] + losses['cate.loss_ce']
        return loss.item(), torch.autograd.grad(scale * loss, maps[-1])[0].flatten()

    (loss, grad), (expected, expected_grad) = step(head, True), step(plain(head), False)
    assert loss != expected and loss == pytest.approx(expected, rel=0.02)
    assert F.cosine_similarity(grad, expected_grad, dim=0) > 0.95


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('spread', [1, 1000])  # at 1000, most labels' probabilities underflow
@pytest.mark.parametrize('weighted', [False, True])
def test_loss(device, weighted, spread, align_corners):
    logits = (spread * torch.randn(3, 12, 17, 7).double().to(device)).permute(0, 3, 1, 2)
    labels = torch.randint(7, (3, 45, 61), device=device)  # two pictures to a tile
    labels[0, :9] = labels[1] = 255
    weight = torch.rand(7).to(logits) if weighted else None
    assert_stock_cross_entropy(logits.requires_grad_(), labels, weight, align_corners)


def test_a_deterministic_run_keeps_out_of_the_resize_kernel(monkeypatch):
    assert tuning.tuning(torch.device('meta')).stock_kernels
    monkeypatch.setattr(torch, 'are_deterministic_algorithms_enabled', lambda: True)
    assert not tuning.tuning(torch.device('meta')).stock_kernels
