"""Backbones from timm: the maps, and a whole model that never asks timm for a file."""

from pathlib import Path

import pytest
import torch
from mmengine import Config

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.explain import explain
from mmseg_consensus.apis.export import export
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.apis.publish import publish
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.sources import locate
from mmseg_consensus.checkpoints.stored_config import stored_config
from mmseg_consensus.config.reading import build_model
from mmseg_consensus.config.recipe import folder_config
from mmseg_consensus.models import ConsensusTimm

from ..helpers import samples, weights

timm = pytest.importorskip('timm')
NAME = 'test_convnext.r160_in1k'


@pytest.fixture(scope='module', autouse=True)
def offline():
    def refuse(*args, **kwargs):
        pytest.fail('timm was asked to download')

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr('timm.models._builder.load_state_dict_from_hf', refuse)
        patch.setattr('timm.models._builder.download_cached_file', refuse)
        yield


@pytest.mark.parametrize(
    'name',
    [
        NAME,
        'test_resnet',
        'test_vit',
        'swin_tiny_patch4_window7_224',
        'hrnet_w18_small',
        'levit_128s',
    ],
)
def test_a_name_is_all_that_a_config_needs(name):
    ict = dict(ict=dict(type='ICT', stage=3))
    cfg = dict(
        type='ConsensusSegmentor',
        data_preprocessor=dict(type='SegDataPreProcessor', size=(70, 100)),
        backbone=dict(type='ConsensusTimm', name=name, stage_plugins=ict),
        decode_head=dict(type='NAHead', channels=16, num_classes=3),
    )
    model = build_model(Config(dict(model=cfg))).train()
    mean = torch.tensor(timm.get_pretrained_cfg(name).mean)
    torch.testing.assert_close(model.data_preprocessor.mean.flatten(), 255 * mean)
    losses = model.loss(torch.randn(2, 3, 70, 100), samples(torch.randint(3, (2, 70, 100))))
    model.parse_losses(losses)[0].backward()
    # Several processes train only if every weight that is not frozen has a gradient.
    assert [k for k, w in model.named_parameters() if w.requires_grad and w.grad is None] == []


def test_the_maps_are_timms_and_ict_changes_only_stage_3():
    theirs = timm.create_model(NAME)
    torch.save(theirs.state_dict(), 'weights.pth')
    ict = dict(ict=dict(type='ICT', stage=3))
    ours = ConsensusTimm(NAME, pretrained='weights.pth', stage_plugins=ict).eval()
    ours.init_weights()
    for weight in ours.units.parameters():
        torch.nn.init.normal_(weight)
    x = torch.randn(1, 3, 64, 96)
    expected = theirs.forward_intermediates(x, intermediates_only=True)[-4:]
    same = [torch.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in zip(ours(x), expected)]
    assert same == [True, True, False, True]


def test_frozen_stages():
    trained = {
        key.split('.')[0]
        for key, weight in ConsensusTimm(NAME, frozen_stages=2).net.named_parameters()
        if weight.requires_grad
    }
    assert trained == {'stages_2', 'stages_3'}


@pytest.fixture(scope='module')
def run(scenes, tmp_path_factory, offline):
    folder = tmp_path_factory.mktemp('timm')
    torch.save(timm.create_model(NAME).state_dict(), folder / 'start.pth')
    options = {
        'model.backbone.pretrained': str(folder / 'start.pth'),
        'model.decode_head.channels': 16,
        'train_cfg.max_iters': 10,
        'amp': False,
    }
    train('cfnet', data=scenes, work_dir=folder / 'run', backbone=NAME, cfg_options=options)
    (folder / 'start.pth').unlink()
    return folder / 'run'


def test_every_command_runs_offline(run, scenes):
    pytest.importorskip('onnxruntime')
    picture = scenes / 'images/val/0000.png'
    predict(run, [picture])
    export(run, out='model.onnx')
    explain(run, picture, out='explain.svg')
    publish(run, name='mine')
    assert all(Path(f).exists() for f in ('results/masks/0000.png', 'model.onnx', 'explain.svg'))
    published = score('mine', data=scenes, split='val')['mIoU']
    assert published == pytest.approx(score(run, split='val')['mIoU'], abs=0.5)


def test_fine_tuning_takes_the_checkpoints_backbone(run, scenes):
    options = {'load_from': str(run), 'train_cfg.max_iters': 1, 'amp': False}
    train('nanet', data=scenes, work_dir='tuned', cfg_options=options)
    key = 'backbone.net.stem_0.weight'
    assert torch.equal(weights('tuned/iter_1.pth')[key], weights(locate(run))[key])
    with pytest.raises(UserError, match='leave out --backbone'):
        folder_config('nanet', scenes, Path('again'), backbone='resnet18', options=options)


@pytest.mark.parametrize('name', ['hf-hub:owner/model', 'local-dir:models', '../model'])
def test_a_checkpoint_cannot_name_a_place(name, run):
    checkpoint = torch.load(locate(run), weights_only=True)
    checkpoint['meta']['cfg'] = checkpoint['meta']['cfg'].replace(NAME, name)
    torch.save(checkpoint, 'changed.pth')
    with pytest.raises(UserError, match='not plain data'):
        load('changed.pth')


def test_a_checkpoint_cannot_make_the_stock_timm_backbone_fetch():
    backbone = dict(type='TIMMBackbone', model_name=NAME, checkpoint_path='file', pretrained=True)
    cfg = stored_config(dict(meta=dict(cfg=f'model = {dict(backbone=backbone)}')), Path('x.pth'))
    assert cfg.model.backbone == dict(type='TIMMBackbone', model_name=NAME, pretrained=False)


@pytest.mark.parametrize('name', ['convnext_tinyy', 'convnext_tiny.no_such_tag'])
def test_an_unknown_name(name, scenes):
    with pytest.raises(UserError, match=r'(?i)timm has no model|invalid pretrained tag'):
        train('nanet', data=scenes, work_dir='run', backbone=name)
