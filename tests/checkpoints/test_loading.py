"""Checkpoints never run as code, and never load in part without saying so."""

import os
from pathlib import Path

import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner
from mmseg.apis import inference_model, init_model

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.file import read_checkpoint
from mmseg_consensus.checkpoints.weights import load_weights

from ..helpers import assert_identical, randomise, segmentor, weights


def altered(run, change):
    checkpoint = torch.load(run / 'iter_40.pth', weights_only=True)
    change(checkpoint)
    torch.save(checkpoint, 'altered.pth')
    return 'altered.pth'


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ('ran',)


@pytest.mark.parametrize('zipped', [True, False])
def test_a_pickle_does_not_run(zipped, config):
    torch.save(
        dict(state_dict={}, meta=MakesAFolder()), 'bad.pth', _use_new_zipfile_serialization=zipped
    )
    pretrained = {'model.backbone.init_cfg': dict(type='Pretrained', checkpoint='bad.pth')}
    for use in (
        lambda: load('bad.pth'),
        lambda: score(config(), 'bad.pth'),
        lambda: train(config(), cfg_options=dict(load_from='bad.pth')),
        lambda: train(config(), cfg_options=pretrained),
    ):
        with pytest.raises(UserError, match=r'bad\.pth.*mkdir'):
            use()
    assert not Path('ran').exists()


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ("__import__('os').mkdir('ran')", 'not plain data'),
        ("model = dict(type='RandomResize', resize_type='os.mkdir', path='ran')", 'refers to'),
        ("model = dict(type='DiceLoss', class_weight='weights.pkl')", 'refers to'),
        ("x = __import__('os').mkdir('ran')", 'not plain data'),
        ("model = dict(type='os.mkdir', path='ran')", 'not registered'),
        (
            "model = dict(type='EncoderDecoder', backbone=dict(type='os.mkdir', path='ran'))",
            'not registered',
        ),
    ],
)
def test_a_stored_config_does_not_run(line, cause, runs):
    with pytest.raises(UserError, match=cause):
        load(altered(runs['nanet'], lambda c: c['meta'].update(cfg=f'{c["meta"]["cfg"]}\n{line}')))
    assert not Path('ran').exists()


@pytest.mark.parametrize(
    ('change', 'cause'),
    [
        (
            lambda c: c['state_dict'].pop('decode_head.fuse.conv.weight'),
            'fuse.conv.weight is missing',
        ),
        (lambda c: c['state_dict'].update(extra=torch.ones(1)), 'extra is not in the model'),
        (
            lambda c: c['state_dict'].update({'decode_head.conv_seg.bias': torch.ones(9)}),
            r'is \(9,\)',
        ),
        (lambda c: c['state_dict']['decode_head.conv_seg.bias'].fill_(torch.nan), 'not finite'),
        (lambda c: c['meta'].update(format_version=99), 'upgrade'),
    ],
)
def test_weights_that_do_not_fit(change, cause, runs, config):
    path = altered(runs['nanet'], change)
    for use in (lambda: load(path), lambda: score(config(), path)):
        with pytest.raises(UserError, match=f'(?s)altered.pth.*{cause}'):
            use()


def test_reordered_classes_are_an_error(runs, config):
    path = altered(runs['nanet'], lambda c: c['meta']['dataset_meta']['classes'].reverse())
    with pytest.raises(UserError, match="knows class 0 as 'triangle'"):
        score(config(), path)


def test_a_truncated_file_is_named(runs):
    Path('cut.pth').write_bytes((runs['nanet'] / 'iter_40.pth').read_bytes()[:9999])
    with pytest.raises(UserError, match=r'cut\.pth is not a checkpoint'):
        load('cut.pth')


@pytest.mark.parametrize('zipped', [True, False])
def test_pretrained_weights_must_cover_the_backbone(zipped, config):
    state = randomise(segmentor('nanet').backbone).state_dict()
    torch.save(
        state | {'fc.weight': torch.ones(3)}, 'imagenet.pth', _use_new_zipfile_serialization=zipped
    )
    options = {
        'model.backbone.init_cfg': dict(type='Pretrained', checkpoint='imagenet.pth'),
        'optim_wrapper.optimizer.lr': 0.0,
        'train_cfg.max_iters': 1,
    }
    backbone = train(config('cfnet'), work_dir='fits', cfg_options=options).model.backbone
    assert torch.equal(backbone.layer3[0].bn1.weight, state['layer3.0.bn1.weight'])
    assert not backbone.units['ict'].expand.norm.weight.any()

    torch.save({f'encoder.{key}': value for key, value in state.items()}, 'imagenet.pth')
    with pytest.raises(UserError, match=r'(?s)imagenet\.pth has no weights.*conv1\.weight'):
        train(config('cfnet'), work_dir='misses', cfg_options=options)


@torch.no_grad()
def test_fine_tuning_adds_units_and_resamples_the_table():
    x = torch.randn(1, 3, 128, 192)
    plain = randomise(segmentor('cfnet', head=dict(cct=None), backbone=dict(stage_plugins=None)))
    trained = randomise(segmentor('cfnet'))
    for source, target in (
        (plain, segmentor('cfnet')),
        (trained, segmentor('cfnet', head=dict(cct=dict(grid=(4, 6), hidden_channels=4)))),
    ):
        load_weights(
            target, dict(state_dict=source.state_dict()), Path('x.pth'), purpose='fine-tune'
        )
        torch.testing.assert_close(target(x), source(x))
    with pytest.raises(UserError, match='is not in the model'):
        load_weights(
            plain, dict(state_dict=trained.state_dict()), Path('x.pth'), purpose='fine-tune'
        )


def test_fine_tuning_replaces_classifiers_and_says_so(config, capsys):
    torch.save(
        dict(
            state_dict=segmentor('nanet', classes=3, head=dict(category_channels=64)).state_dict()
        ),
        'three.pth',
    )
    train(config(), cfg_options={'load_from': 'three.pth', 'train_cfg.max_iters': 1})
    assert 'decode_head.conv_seg: new, for 5 classes, not 3' in capsys.readouterr().out


def test_stock_checkpoints_load(config, scenes):
    cfg = Config.fromfile(config())
    cfg.merge_from_dict({'work_dir': 'stock', 'train_dataloader.batch_size': 2})
    cfg.train_cfg, cfg.val_cfg = dict(type='IterBasedTrainLoop', max_iters=4), dict(type='ValLoop')
    model = Runner.from_cfg(cfg).train()
    assert_identical(read_checkpoint(Path('stock/iter_4.pth'))['state_dict'], model.state_dict())
    assert load('stock/iter_4.pth')(scenes / 'images/val/0000.png').shape == (64, 96)


@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
def test_stock_api_loads_ours(network, runs, scenes):
    path, picture = runs[network] / 'iter_40.pth', scenes / 'images/val/0000.png'
    model = init_model(runs[network] / 'config.py', str(path), device='cpu')
    assert_identical(model.state_dict(), weights(path))
    stock = inference_model(model, str(picture)).pred_sem_seg.data[0].numpy()
    assert (stock == load(path)(picture)).mean() > 0.999
