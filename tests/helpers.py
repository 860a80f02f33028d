import copy
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
from mmengine import Config
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch.nn.modules.batchnorm import _BatchNorm

from mmseg_consensus.config.reading import build_model

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, '-m', 'mmseg_consensus']

# Overrides that shrink a folder recipe to a few seconds, with no download.
_RESNET = dict(_delete_=True, type='ConsensusResNet', depth=18, stem_channels=8, base_channels=8)
TINY = {
    'model.backbone': _RESNET,
    'model.decode_head.channels': 16,
    'optim_wrapper.optimizer.lr': 0.01,
    'train_cfg': dict(max_iters=8, val_interval=4),
    'default_hooks.checkpoint.interval': 4,
    'total_batch_size': 4,
    'amp': False,
}
TINY_CFNET = TINY | {
    'model.backbone': dict(_RESNET, stage_plugins=dict(ict=dict(type='ICT', stage=3))),
    'model.decode_head.cct.hidden_channels': 8,
}


def run(*command, env=None, check=True, **options):
    env = os.environ | {'PYTHON': sys.executable, 'PYTHONPATH': str(ROOT)} | (env or {})
    done = subprocess.run(
        list(map(str, command)), env=env, capture_output=True, text=True, timeout=300, **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return str(probe.getsockname()[1])


def randomise(module):
    """Gives norms and classifiers real values, so that no branch hides behind a zero."""
    with torch.no_grad():
        for name, layer in module.named_modules():
            if isinstance(layer, _BatchNorm):
                if layer.affine:
                    layer.weight.uniform_(0.3, 0.9)
                    layer.bias.normal_(0, 0.2)
                layer.running_mean.normal_(0, 0.2)
                layer.running_var.uniform_(0.8, 1.5)
            elif name.endswith(('conv_seg', 'conv_cate')):
                layer.weight.normal_(0, 0.3)
    return module


def assert_same_function(fast, oracle, tensors):
    """Values and gradients agree in float64."""
    ours, theirs = fast(), oracle()
    ours, theirs = ([out] if torch.is_tensor(out) else out for out in (ours, theirs))
    probes = [torch.randn_like(out) for out in theirs]
    gradients = [torch.autograd.grad(outs, tensors, probes) for outs in (ours, theirs)]
    for actual, expected in zip([*ours, *gradients[0]], [*theirs, *gradients[1]], strict=True):
        assert actual.dtype == torch.float64
        torch.testing.assert_close(actual, expected, rtol=1e-8, atol=1e-8)


def plain(module):
    """A view of a module in its plain forms, which shares its parameters."""
    module = copy.deepcopy(module, {id(p): p for p in module.parameters()})
    for part in module.modules():
        if hasattr(part, 'fast'):
            part.fast = False
    return module


def assert_same_labels(ours, sample, scores):
    """Only a tie within rounding may differ."""
    theirs = sample.pred_sem_seg.data.reshape(ours.shape).long()
    if len(scores) > 1:
        gap = scores.gather(0, theirs[None]) - scores.gather(0, ours[None].long())
        assert gap.max() < 1e-4 * scores.abs().max()
    assert (ours != theirs).float().mean() < 1e-3


def samples(labels):
    return [SegDataSample(gt_sem_seg=PixelData(data=label[None])) for label in labels]


def segmentor(network, **options):
    return build_model(segmentor_config(network, **options))


def segmentor_config(network, *, classes=5, backbone=None, head=None, **model):
    """A small NANet or CFNet."""
    resnet = dict(type='ConsensusResNet', depth=18, stem_channels=8, base_channels=8)
    kind = dict(type='NAHead')
    if network == 'cfnet':
        resnet['stage_plugins'] = dict(ict=dict(type='ICT', stage=3))
        kind = dict(type='CFHead', cct=dict(grid=(2, 2), hidden_channels=4))
    cfg = dict(
        type='EncoderDecoder',
        data_preprocessor=dict(
            type='SegDataPreProcessor',
            mean=[120, 110, 100],
            std=[60, 55, 50],
            bgr_to_rgb=True,
            size=(64, 64),
        ),
        backbone=backbone if backbone and 'type' in backbone else resnet | (backbone or {}),
        decode_head=kind
        | dict(in_channels=[8, 16, 32, 64], channels=16, num_classes=classes)
        | (head or {}),
        test_cfg=dict(mode='whole'),
    )
    config = Config(dict(model=cfg))
    config.merge_from_dict(dict(model=model))
    return config


def weights(path):
    return torch.load(path, weights_only=True)['state_dict']


def assert_identical(first, second):
    assert first.keys() == second.keys()
    assert [key for key in first if not torch.equal(first[key], second[key])] == []
