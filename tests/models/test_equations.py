"""The plain forms against the papers' equations, and the fast forms against the plain ones."""

import pytest
import torch
from mmseg.registry import MODELS
from torch import nn

from mmseg_consensus import UserError
from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.models import CCT, ICT, CFHead, NAHead
from mmseg_consensus.models.global_nets import BiLSTMs
from mmseg_consensus.ops.bands import row_bands

from .. import literal
from ..helpers import assert_same_function, plain, randomise

WIDTHS = [6, 8, 160, 200]
GLOBAL_NETS = ['bilstm', 'conv1x1', 'global_conv', 'large_kernel', 'stacked_conv']
HEADS = [
    (NAHead, {}),
    (NAHead, dict(lite=True)),
    (NAHead, dict(cra=False, pool_sizes=(1, 2, 3, 6))),
    (NAHead, dict(cra='residual', pool_sizes=None, softmax_axis='classes')),
    (NAHead, dict(cra='residual', lite=True, softmax_axis='pixels-unscaled')),
    (NAHead, dict(context=False)),
    (NAHead, dict(context=False, lite=True)),
    (NAHead, dict(pyconv=True, channels=128, attention_channels=4)),
    (NAHead, dict(norm_cfg=dict(type='GN', num_groups=2))),
    (CFHead, {}),
    (CFHead, dict(ict=dict(window=3, reduction=50), cct=dict(grid=(3, 4), hidden_channels=3))),
]


def leaf(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def pyramid(batch, height, width):
    return [leaf(batch, c, -(-height // 2**i), -(-width // 2**i)) for i, c in enumerate(WIDTHS)]


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize(('kind', 'options'), HEADS)
def test_head(kind, options, align_corners):
    options = dict(channels=8, num_classes=5, dropout_ratio=0) | options
    if kind is NAHead and not options.get('lite'):
        options['category_channels'] = 6
    head = randomise(kind(WIDTHS, align_corners=align_corners, **options)).double()
    assert head.obstacle() is None
    oracle, equations = plain(head), literal.na_head if kind is NAHead else literal.cf_head
    for maps in (pyramid(2, 19, 27), pyramid(1, 9, 13)):
        tensors = [*maps, *head.parameters()]
        for other in (head.outputs, lambda m: equations(head, m)):
            assert_same_function(
                lambda m=maps, f=other: f(m), lambda m=maps: oracle.outputs(m), tensors
            )

    maps = pyramid(1, 45, 301)
    with torch.no_grad():
        folded = inference_copy(head)
        assert folded.obstacle() is None and len(row_bands(maps[0])) > 1
        torch.testing.assert_close(folded.outputs(maps), plain(head).eval().outputs(maps))


@pytest.mark.parametrize('kind', [NAHead, CFHead])
def test_both_forms_drop_the_same_channels(kind):
    head = randomise(kind(4, 16, num_classes=3, dropout_ratio=0.5))
    x, outputs = [torch.randn(3, 4, 5, 7)], []
    for seed, form in ((1, head), (1, plain(head)), (2, head)):
        torch.manual_seed(seed)
        outputs.append(form(x))
    torch.testing.assert_close(outputs[0], outputs[1])
    assert not torch.allclose(outputs[0], outputs[2], atol=0.01)


@pytest.mark.parametrize('window', [1, 3, 7])
def test_ict(window):
    unit, x = randomise(ICT(8, window=window)).double(), leaf(2, 8, 5, 9)
    assert unit.obstacle() is None
    for other in (unit, lambda x: literal.ict(unit, x)):
        assert_same_function(lambda f=other: f(x), lambda: plain(unit)(x), [x, *unit.parameters()])


@pytest.mark.parametrize('kind', GLOBAL_NETS)
def test_cct(kind):
    unit = randomise(CCT(8, grid=(4, 6), global_net=kind, hidden_channels=3)).double()
    x = leaf(2, 8, 5, 7)
    assert unit.obstacle() is None
    for other in (unit, lambda x: literal.cct(unit, x, kind)):
        assert_same_function(lambda f=other: f(x), lambda: plain(unit)(x), [x, *unit.parameters()])
    for form in (unit.eval(), plain(unit)):
        e = form.reduce(x)
        from_weights = (e * form.weights_at(x, 1, 2)[:, None]).mean((2, 3)) * form.gain
        torch.testing.assert_close(form.transform(e)[:, :, 1, 2], from_weights)


def reach(layer, channels, side, at):
    """Which positions of a square input change the layer's output at one position."""
    x = leaf(16, channels, side, side)  # of several pictures, so that no ReLU hides a path
    (gradient,) = torch.autograd.grad(layer.double().eval()(x)[:, :, at, at].square().sum(), x)
    return gradient.ne(0).any(1).any(0)


@pytest.mark.parametrize('kind', GLOBAL_NETS)
def test_cct_sees_the_whole_map(kind):
    unit = randomise(CCT(32, grid=(9, 9), global_net=kind, hidden_channels=4))
    assert reach(unit, 32, 9, at=0).all()


@pytest.mark.parametrize(
    ('kind', 'step'), [('bilstm', 1), ('large_kernel', 1), ('global_conv', 3), ('stacked_conv', 2)]
)
def test_the_weights_of_cct_depend_on_the_far_corners(kind, step):
    net = randomise(CCT(32, grid=(13, 13), global_net=kind, hidden_channels=4)).global_net
    expected = torch.zeros(13, 13, dtype=torch.bool)
    expected[::step, ::step] = True  # a dilated kernel leaves gaps
    assert torch.equal(reach(net, 8, 13, at=6), expected)


def test_ict_sees_its_window_only():
    expected = torch.zeros(9, 9, dtype=torch.bool)
    expected[2:7, 2:7] = True
    assert torch.equal(reach(randomise(ICT(32, window=5)), 32, 9, at=4), expected)


@pytest.mark.parametrize('size', [(5, 7), (41, 37)])  # the second is scanned in parts
def test_bilstms_scan_columns_then_rows(size):
    net, x = BiLSTMs(3, 4).double(), leaf(2, 3, *size)
    assert_same_function(lambda: net(x), lambda: literal.bilstms(net, x), [x, *net.parameters()])


@MODELS.register_module(force=True)
class Widening(nn.Sequential):
    def __init__(self, in_channels, stated=True):
        super().__init__(nn.Conv2d(in_channels, 7, 3, padding=1))
        if stated:
            self.out_channels = 7


@pytest.mark.parametrize('net', [dict(type='Widening'), dict(type='NonLocal2d')])
def test_a_registered_global_net(net):
    unit, x = randomise(CCT(16, grid=(3, 4), global_net=net)).double(), leaf(2, 16, 3, 4)
    e = unit.reduce(x)
    assert type(unit.global_net).__name__ == net['type']
    f = literal.category_transform(
        e, unit.global_net(e), unit.table, unit.table_bias, gain=unit.gain
    )
    torch.testing.assert_close(unit(x), x + unit.expand(f))


def test_a_global_net_must_state_its_width():
    with pytest.raises(UserError, match=r'7 channels, and not 4.*out_channels'):
        CCT(16, global_net=dict(type='Widening', stated=False))(torch.randn(2, 16, 3, 4))
