"""Whatever a researcher changes, the default path gives what the plain form gives."""

import inspect
import runpy
from pathlib import Path

import pytest
import torch
from mmseg.registry import MODELS
from torch import nn
from torch.nn.utils import parametrizations, prune

from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.models import CCT, ICT, CFHead, NAHead, cct, fast_heads, ict
from mmseg_consensus.ops.bands import row_bands

from ..helpers import plain, randomise, samples

UNITS = dict(ict=dict(window=3), cct=dict(grid=(3, 4), hidden_channels=3))


def build(kind, **options):
    torch.manual_seed(0)
    options |= UNITS if issubclass(kind, CFHead) else {}
    return randomise(kind([6, 8], 8, num_classes=5, **options)).double().eval()


def maps():
    generator = torch.Generator().manual_seed(1)
    inputs = [
        torch.randn(1, *shape, generator=generator).double() for shape in ((6, 40, 301), (8, 5, 38))
    ]
    assert len(row_bands(inputs[0])) > 1
    return inputs


@torch.no_grad()
def assert_followed(changed, original):
    """The change shows, and does so alike in training's path, in inference and once folded."""
    expected = plain(changed)(maps()).detach()
    assert not torch.allclose(expected, original(maps()), rtol=0, atol=1e-6)
    for form in (changed, torch.enable_grad()(changed.__call__), inference_copy(changed)):
        torch.testing.assert_close(form(maps()), expected, rtol=0, atol=1e-9)


def dilate(conv):
    conv.dilation = conv.padding = (2, 2)


def wider(block):
    block.conv = nn.Conv2d(block.in_channels, block.out_channels, 3, padding=1)


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(2, keepdim=True)


CHANGES = {
    'dilated': (NAHead, lambda h: dilate(h.pixel.conv)),
    'reflected': (NAHead, lambda h: setattr(h.pixel.conv, 'padding_mode', 'reflect')),
    **{
        f'3x3 in {name}': (NAHead, lambda h, name=name: wider(h.get_submodule(name)))
        for name in ('pc0.0', 'pc1.0', 'pc2.0', 'category', 'restore', 'fuse')
    },
    '3x3 conv_cate': (NAHead, lambda h: setattr(h, 'conv_cate', nn.Conv2d(14, 5, 3, padding=1))),
    'added layer': (NAHead, lambda h: h.pc0.append(nn.MaxPool2d(3, 1, 1))),
    'wrapped block': (NAHead, lambda h: setattr(h, 'fuse', nn.Sequential(h.fuse, Centred()))),
    'activation': (NAHead, lambda h: setattr(h.restore, 'activate', Centred())),
    'norm': (NAHead, lambda h: setattr(h.pixel, 'bn', nn.InstanceNorm2d(8))),
    'batch statistics': (
        NAHead,
        lambda h: setattr(h.pixel, 'bn', nn.BatchNorm2d(8, track_running_stats=False).eval()),
    ),
    'order': (NAHead, lambda h: setattr(h.fuse, 'order', ('conv', 'act', 'norm'))),
    'parametrised': (NAHead, lambda h: parametrizations.spectral_norm(h.fuse.conv).eval()),
    'hook on a conv': (NAHead, lambda h: h.fuse.conv.register_forward_hook(lambda m, x, y: -y)),
    'hook on a norm': (NAHead, lambda h: h.pixel.bn.register_forward_pre_hook(lambda m, x: -x[0])),
    'own forward': (
        NAHead,
        lambda h: setattr(h.restore, 'forward', lambda x: x.repeat(1, 2, 1, 1)),
    ),
    'own method': (NAHead, lambda h: setattr(h, 'cra', lambda o_fca, f_cnt: o_fca.square())),
    'dilated bottleneck': (CFHead, lambda h: dilate(h.bottleneck.conv)),
    '3x3 conv_seg': (CFHead, lambda h: setattr(h, 'conv_seg', nn.Conv2d(8, 5, 3, padding=1))),
    'dropout': (CFHead, lambda h: setattr(h, 'dropout', Centred())),
    'dilated local net': (CFHead, lambda h: dilate(h.units['ict'].local_net[0].conv)),
}


@pytest.mark.parametrize(('kind', 'change'), CHANGES.values(), ids=CHANGES)
def test_a_changed_layer_is_followed(kind, change):
    head = build(kind)
    change(head)
    assert_followed(head.double(), build(kind))


def test_pruning_trains_the_weights_that_are_left():
    head = build(NAHead)
    conv = prune.random_unstructured(head.pixel.conv, 'weight', 0.5)
    for _ in range(2):  # a weight that was not made anew would have lost its graph
        head(maps()).sum().backward()
    assert torch.equal(conv.weight_orig.grad != 0, conv.weight_mask.bool())


def squared(kind, method):
    """A subclass in which one method gives the square of what it gave."""

    def override(self, *arguments):
        out = getattr(kind, method)(self, *arguments)
        return (out[0].square(), *out[1:]) if isinstance(out, tuple) else out.square()

    return type('Own', (kind,), {method: override})


@pytest.mark.parametrize(
    ('kind', 'method'),
    [
        *((NAHead, m) for m in ('cce', 'class_context', 'fca', 'cra', 'classify')),
        *((kind, m) for kind in (NAHead, CFHead) for m in ('concat', 'plain_outputs', 'cls_seg')),
    ],
)
def test_an_override_is_followed(kind, method):
    assert_followed(build(squared(kind, method)), build(kind))


@pytest.mark.parametrize(('kind', 'method'), [(ICT, 'aggregate'), (CCT, 'phi'), (CCT, 'aggregate')])
def test_an_override_in_a_unit_is_followed(kind, method):
    head = build(CFHead)
    head.units[kind.__name__.lower()].__class__ = squared(kind, method)
    assert_followed(head, build(CFHead))


@pytest.mark.parametrize('kind', [NAHead, CFHead])
def test_an_overridden_forward_is_what_trains(kind):
    head, truth = build(squared(kind, 'forward')), samples(torch.randint(5, (1, 40, 301)))
    expected = head.loss_by_feat(build(kind)(maps()).square(), truth)
    torch.testing.assert_close(head.loss(maps(), truth, None)['loss_ce'], expected['loss_ce'])


@pytest.mark.parametrize(
    ('old', 'new', 'matters'), [('/ channels**0.5', '* 3', True), ('# Eq. 7', '# a note', False)]
)
def test_an_edit_to_the_source_is_followed(old, new, matters, monkeypatch):
    source = Path(inspect.getfile(NAHead)).read_text()
    assert old in source
    Path('edited.py').write_text(source.replace(old, new))
    monkeypatch.setattr(MODELS, 'register_module', lambda: lambda kind: kind)
    file = str(Path('edited.py').absolute())
    head = build(runpy.run_path(file, run_name='mmseg_consensus.models.edited')['NAHead'])
    assert (head.obstacle() is not None) == matters
    if matters:
        assert_followed(head, build(NAHead))


@pytest.mark.parametrize('kind', [NAHead, CFHead])
@torch.no_grad()
def test_a_hook_on_any_layer_sees_what_it_would_in_the_plain_form(kind):
    def seen(head, name):
        outputs = []
        with head.get_submodule(name).register_forward_hook(lambda m, x, y: outputs.append(y)):
            head(maps())
        return [y if isinstance(y, tuple) else y.clone() for y in outputs]

    head = build(kind)
    oracle = plain(head)
    for name, layer in list(head.named_modules())[1:]:
        if not isinstance(layer, nn.ModuleDict) and name != 'loss_decode':
            ours, expected = seen(head, name), seen(oracle, name)
            assert len(ours) == 1, name
            torch.testing.assert_close(ours, expected, rtol=0, atol=1e-9)
    assert head.obstacle() is None  # fast again, once the hooks are gone


@pytest.mark.parametrize('name', ['pixel', 'category', 'restore', 'fuse'])
def test_grad_cam(name):
    head, gradients = build(NAHead), []
    head.get_submodule(name).register_full_backward_hook(lambda m, x, y: gradients.extend(y))
    head([x.requires_grad_() for x in maps()])[:, 2].sum().backward()
    assert len(gradients) == 1 and gradients[0].shape[2:] == (40, 301) and gradients[0].any()


def test_a_global_hook_sees_every_layer():
    head, seen = build(NAHead), []
    with nn.modules.module.register_module_forward_hook(lambda m, x, y: seen.append(m)):
        head(maps())
    assert head.pixel.conv in seen and head.fuse in seen


@pytest.mark.parametrize('kind', [NAHead, CFHead])
def test_fast_is_the_default_and_can_be_switched_off(kind, monkeypatch):
    calls = []
    spied = {fast_heads: 'ConcatConv', ict: 'instance_transform', cct: 'category_transform'}
    for module, name in spied.items():
        function = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, f=function, n=name, **k: calls.append(n) or f(*a, **k)
        )
    build(kind, fast=False)(maps())
    assert calls == []
    build(kind)(maps())
    assert set(calls) == ({'ConcatConv'} if kind is NAHead else set(spied.values()))


def test_a_compiled_graph_is_not_lent_to_a_head_that_differs():
    torch._dynamo.reset()
    heads = build(NAHead), build(NAHead)
    dilate(heads[1].pixel.conv)
    for head in heads:
        compiled = torch.compile(head, backend='eager')
        torch.testing.assert_close(compiled(maps()), plain(head)(maps()), rtol=0, atol=1e-9)
