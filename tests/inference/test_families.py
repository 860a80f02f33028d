"""Our prediction against stock `predict`, on a shrunk model of each family in MMSeg's configs."""

from pathlib import Path

import mmseg
import pytest
import torch
from mmengine import Config
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.structures import SegDataSample
from torch.nn.modules.batchnorm import _BatchNorm

from mmseg_consensus import Segmenter, UserError
from mmseg_consensus.config.reading import build_model
from mmseg_consensus.datasets.configs import nodes
from mmseg_consensus.inference.labeller import Labeller

from ..helpers import assert_same_labels, randomise, segmentor

CONFIGS = Path(mmseg.__file__).parent / '.mim' / 'configs'
FAMILIES = sorted(path.name for path in CONFIGS.glob('[!_]*'))
# These need other packages, or MMCV's compiled operators. Where those are installed, they run.
OPTIONAL = {
    *('ccnet', 'convnext', 'mask2former', 'maskformer', 'point_rend'),
    *('poolformer', 'psanet', 'san', 'vpd'),
}
SIDE = 64
RESNETS = ('ResNet', 'ResNetV1c', 'ResNeSt')


def shrink(model):
    """Few blocks and a small picture, with every kind of layer kept."""
    for node in nodes(model):
        node.pop('pretrained', None)
        if node.get('type') in RESNETS and node['depth'] > 50:
            node['depth'] = 50
        if 'img_size' in node:
            node['img_size'] = (SIDE, SIDE)
        if 'depths' in node:
            node['depths'] = [2] * len(node['depths'])
    backbone = model.get('backbone', {})
    if isinstance(backbone.get('num_layers'), int):
        backbone['num_layers'] = count = len(backbone.get('out_indices', [0]))
        backbone['out_indices'] = tuple(range(count))
    if model['test_cfg'].get('mode') == 'slide':
        model['test_cfg'].update(crop_size=(SIDE, SIDE), stride=(40, 40))
    model['auxiliary_head'] = None
    return model


def build(family, monkeypatch):
    for kind in (mmseg.models.ResNet, mmseg.models.ResNeSt):  # a stage of two blocks, not six
        monkeypatch.setitem(kind.arch_settings, 50, (kind.arch_settings[50][0], (1, 1, 2, 3)))
    try:
        cfg = Config.fromfile(min((CONFIGS / family).glob('*.py')))
        return build_model(Config(dict(model=shrink(cfg.to_dict()['model']))))
    except (ImportError, RuntimeError, UserError):
        if family in OPTIONAL:
            pytest.skip('needs another package')
        raise


def settle(model, picture):
    """Fits each BN and classifier to a picture, so that the labels vary over it."""
    side = picture.shape[1]
    x = picture[None, :, :, :side] / 64 - 2
    norms = [layer for layer in model.modules() if isinstance(layer, _BatchNorm)]
    for norm in norms:
        norm.momentum, norm.training = 1.0, True
    model.encode_decode(torch.cat([x, -x, x.flip(3) / 2]), [dict(img_shape=(side, side))] * 3)
    for norm in norms:
        norm.running_var += 0.01
    model.eval()

    def centre(layer, inputs, logits):
        layer.bias -= logits.mean((0, 2, 3))

    classifiers = [m for name, m in model.named_modules() if name.endswith('conv_seg')]
    hooks = [layer.register_forward_hook(centre) for layer in classifiers]
    model.encode_decode(x, [dict(img_shape=(side, side))])
    for hook in hooks:
        hook.remove()


def assert_predicts_as_stock(model, picture):
    meta = dict(img_shape=tuple(picture.shape[1:]), ori_shape=(90, 70))
    labeller = Segmenter(model, Config({}), {}, amp=False, compile=False).labeller
    torch.manual_seed(1)  # SegNeXt draws its bases at random
    ours = labeller([picture], [meta])
    torch.manual_seed(1)
    (sample,) = model.test_step(dict(inputs=[picture], data_samples=[SegDataSample(metainfo=meta)]))
    assert len(ours.unique()) > 1
    assert_same_labels(ours, sample, sample.seg_logits.data)


def blocks(height, width):
    coarse = torch.randint(256, (3, height // 8, width // 8), dtype=torch.uint8)
    return coarse.repeat_interleave(8, 1).repeat_interleave(8, 2)


@pytest.mark.parametrize('family', FAMILIES)
@torch.no_grad()
def test_family(family, monkeypatch):
    model = randomise(build(family, monkeypatch))
    side = 392 if family == 'mobilenet_v3' else SIDE  # its head pools 49x49 at stride 8
    picture = blocks(side, 96 if model.test_cfg.get('mode') == 'slide' else side)
    settle(model, picture)
    assert_predicts_as_stock(model, picture)


class Mirrored(EncoderDecoder):
    def whole_inference(self, inputs, batch_img_metas):
        return super().whole_inference(inputs.flip(3), batch_img_metas)


class Negated(EncoderDecoder):
    def encode_decode(self, inputs, batch_img_metas):
        return -super().encode_decode(inputs, batch_img_metas)


class Shifted(SegDataPreProcessor):
    def forward(self, data, training=False):
        data = super().forward(data, training)
        return dict(data, inputs=data['inputs'] - data['inputs'].mean())


@pytest.mark.parametrize(('kind', 'ours'), [(Mirrored, False), (Negated, True), (Shifted, False)])
@torch.no_grad()
def test_a_subclass_predicts_in_its_own_way(kind, ours):
    model, picture = randomise(segmentor('nanet')), blocks(SIDE, SIDE)
    settle(model, picture)
    (model.data_preprocessor if kind is Shifted else model).__class__ = kind
    assert Labeller.supports(model) == ours
    assert_predicts_as_stock(model, picture)
