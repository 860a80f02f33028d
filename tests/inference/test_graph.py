"""Exported files in plain ONNX Runtime, against stock MMSeg's `inference_model`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from mmseg_consensus import UserError, load
from mmseg_consensus.apis import export as exporter
from mmseg_consensus.apis.export import export
from mmseg_consensus.inference import graph

from ..helpers import assert_same_labels
from .saved import picture, resize, saved, stock

onnx, onnxruntime = map(pytest.importorskip, ('onnx', 'onnxruntime'))

SLIDE = dict(mode='slide', crop_size=(48, 64), stride=(30, 45))
POLICIES = {
    'box': dict(steps=[resize(scale=(120, 80))]),
    'stretched, one channel': dict(
        steps=[resize(scale=(70, 90), keep_ratio=False)],
        classes=2,
        head=dict(out_channels=1, threshold=0.4),
    ),
    'enlarged': dict(steps=[resize(scale_factor=2.7)]),
    'shrunk and padded': dict(
        steps=[resize(scale_factor=0.8)], data_preprocessor=dict(test_cfg=dict(size_divisor=8))
    ),
    'as given, pyramid pooling': dict(head=dict(type='PSPHead', in_channels=16, in_index=1)),
    'windows': dict(
        network='cfnet',
        steps=[resize(scale=(160, 80))],
        test_cfg=SLIDE,
        head=dict(align_corners=True),
        data_preprocessor=dict(test_cfg=dict(size=(90, 90))),
    ),
}
WIDTHS = [8, 16, 32, 64]


def assert_as_stock(model, *sizes, batch=2):
    """The graph's logits and labels, and the labels of the loaded file."""
    session, loaded = onnxruntime.InferenceSession('model.onnx'), load('model.onnx')
    for size in sizes:
        image = np.stack([picture(*size, seed) for seed in range(batch)])
        labels, logits = (torch.from_numpy(x[-1]) for x in session.run(None, dict(image=image)))
        expected = stock(model, image[-1])
        scores = expected.seg_logits.data
        assert len(labels.unique()) > 1
        torch.testing.assert_close(
            logits if len(logits) > 1 else logits.sigmoid(), scores, rtol=1e-3, atol=1e-3
        )
        assert_same_labels(labels, expected, scores)
        assert_same_labels(torch.from_numpy(loaded(image[-1])), expected, scores)


@pytest.mark.parametrize('policy', POLICIES.values(), ids=POLICIES)
def test_the_graph_follows_the_stored_policy(policy):
    model = saved(**policy)
    export('model.pth', logits=True)
    onnx.checker.check_model('model.onnx', full_check=True)
    assert_as_stock(model, (64, 96), (151, 83), (160, 240))


def test_the_graph_tiles_a_large_picture():
    model = saved(test_cfg=dict(SLIDE, mode='whole', tile_above=100 * 100))
    export('model.pth', logits=True)
    assert_as_stock(model, (100, 100))
    model.test_cfg.mode = 'slide'
    assert_as_stock(model, (101, 100))


def test_the_graph_enlarges_a_smaller_copy():
    sizes = dict(small=[900, 600], median=[1200, 800])
    model = saved(steps=[resize(scale_factor=0.1)], meta=dict(picture_sizes=sizes))
    export('model.pth', logits=True)
    assert_as_stock(model, (600, 700))
    model.cfg.test_pipeline[1] = resize(scale=(120, 80))
    with pytest.warns(UserWarning, match='smaller copy'):
        assert_as_stock(model, (60, 90), (240, 160))


def test_hrnet_takes_any_size():
    stages = {
        f'stage{n}': dict(
            num_modules=1,
            num_branches=n,
            block='BASIC' if n > 1 else 'BOTTLENECK',
            num_blocks=[1] * n,
            num_channels=WIDTHS[:n],
        )
        for n in (1, 2, 3, 4)
    }
    model = saved(backbone=dict(type='HRNet', extra=stages))
    export('model.pth', logits=True)
    assert_as_stock(model, (250, 131))


def test_convnext_takes_any_size():
    pytest.importorskip('timm')
    backbone = dict(type='ConsensusTimm', name='test_convnext', pretrained=False)
    model = saved(backbone=backbone, head=dict(in_channels=[24, 32, 48, 64]))
    export('model.pth', logits=True)
    assert_as_stock(model, (64, 96), (250, 131))


STOCK = dict(embed_dims=8, num_heads=[1, 2, 4, 8])
TRANSFORMERS = {
    'swin under upernet': dict(
        backbone=dict(STOCK, type='SwinTransformer', depths=[2, 1, 1, 1], window_size=4),
        head=dict(type='UPerHead', in_index=[0, 1, 2, 3], pool_scales=(1, 2, 3)),
    ),
    'mit': dict(backbone=dict(STOCK, type='MixVisionTransformer', num_layers=[1] * 4)),
    'vit': dict(
        backbone=dict(type='ConsensusTimm', name='test_vit', pretrained=False),
        head=dict(in_channels=[64] * 3, in_index=[0, 1, 2]),
    ),
}


@pytest.mark.parametrize('name', TRANSFORMERS)
def test_a_transformer_exports_at_a_fixed_size(name):
    if name == 'vit':
        pytest.importorskip('timm')
    model = saved(**TRANSFORMERS[name], steps=[resize(scale=(240, 80))])
    export('model.pth', logits=True, size=(151, 83))
    assert_as_stock(model, (151, 83), batch=1)
    shape = onnxruntime.InferenceSession('model.onnx').get_inputs()[0].shape
    assert shape == [1, 151, 83, 3]
    with pytest.raises(UserError, match='--size 151x83'):
        load('model.onnx')(picture(83, 151))


def test_windows_at_a_fixed_size():
    model = saved(test_cfg=SLIDE)
    export('model.pth', logits=True, size=(100, 131))
    assert_as_stock(model, (100, 131), batch=1)


def test_the_bare_graph_leaves_the_policy_to_its_metadata():
    meta = dict(classes=['a "b"', 'é', 'c', 'd', 'e'], picture_bits=12)
    model = saved(steps=[resize(scale=(120, 80))], test_cfg=SLIDE, meta=meta)
    export('model.pth', logits=True, bare=True)
    session, rgb = onnxruntime.InferenceSession('model.onnx'), picture(151, 83)
    stored = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert stored | meta == stored and stored['bare'] is True
    assert stored['resize']['box'] == [80, 120] and stored['setup']['tiling']['stride'] == [30, 45]
    expected = stock(model, rgb)
    assert_same_labels(torch.tensor(load('model.onnx')(rgb)), expected, expected.seg_logits.data)

    del model.cfg.test_pipeline[1]
    model.test_cfg.mode = 'whole'
    logits = torch.tensor(session.run(['logits'], dict(image=rgb[None]))[0][0])
    torch.testing.assert_close(logits, stock(model, rgb).seg_logits.data, rtol=1e-3, atol=1e-3)


def test_a_step_that_no_graph_holds_needs_bare():
    saved(steps=[dict(type='AdjustGamma', gamma=2)])
    with pytest.raises(UserError, match=r'AdjustGamma.*--bare'):
        export('model.pth')
    assert not Path('model.onnx').exists()
    export('model.pth', bare=True)
    with pytest.raises(UserError, match='steps that the file leaves out'):
        load('model.onnx')


def test_a_graph_that_differs_from_predict_is_not_written(monkeypatch):
    saved(steps=[resize(scale=(120, 80))])
    Path('model.onnx').write_text('the last export')
    monkeypatch.setattr(
        exporter, 'Frame', lambda _, *rest: graph.Frame(graph.Sizing(box=(60, 90)), *rest)
    )
    with pytest.raises(UserError, match=r'(?s)agrees on only.*--size'):
        export('model.pth')
    assert Path('model.onnx').read_text() == 'the last export'


def test_a_file_that_is_not_ours_is_refused():
    saved()
    export('model.pth')
    Path('cut.onnx').write_bytes(Path('model.onnx').read_bytes()[:5000])
    model = onnx.load('model.onnx')
    onnx.save(model, 'split.onnx', save_as_external_data=True)
    model = onnx.load('model.onnx')
    del model.metadata_props[:]
    onnx.save(model, 'foreign.onnx')
    for name, cause in dict(cut='', split='another file', foreign='export it again').items():
        with pytest.raises(UserError, match=f'{name}.onnx is not an ONNX model.*{cause}'):
            load(f'{name}.onnx')
