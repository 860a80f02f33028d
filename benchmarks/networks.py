"""Rows for whole networks, through the interfaces that users call."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmseg.apis import MMSegInferencer, inference_model
from PIL import Image

from mmseg_consensus import Segmenter
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.checkpoints.file import write_checkpoint
from mmseg_consensus.datasets.scenes import scene
from mmseg_consensus.inference.optimise import half_precision, use_channels_last
from tests.helpers import samples

from .common import NANET, OCRNET, Row, Setting, agree, backward

SMALL = 'nanet_r18_320x384_4k_camvid'


def as_given(setting: Setting, name: str, options: dict[str, Any] | None = None) -> Any:
    """A network whose test pipeline does not resize."""
    model, cfg = setting.network(name, options)
    del cfg.test_pipeline[1], cfg.test_dataloader.dataset.pipeline[1]
    model.cfg = cfg
    return model


def _precisions(setting: Setting) -> list[tuple[str, bool, bool]]:
    """A label, and whether we and the peer use mixed precision."""
    mixed = [(', ours with `--amp`', True, False), (', both mixed precision', True, True)]
    return [('', False, False), *(mixed if setting.device.type == 'cuda' else [])]


def _autocast(setting: Setting, enabled: bool) -> torch.autocast:
    return torch.autocast(setting.device.type, half_precision(setting.device), enabled=enabled)


def inference(setting: Setting) -> Iterator[Row]:
    slide = {
        'model.test_cfg': dict(
            mode='slide', crop_size=setting.size(384, 384), stride=setting.size(256, 256)
        )
    }
    lite = {'model.decode_head.lite': True}
    for name, size, own, shared in (
        ('NANet-HR48', (512, 1024), {}, {}),
        ('`nanet-lite`', (512, 1024), lite, {}),
        ('NANet-HR48, sliding windows', (600, 850), {}, slide),
        ('NANet-HR48', (64, 64), {}, {}),
    ):
        model, peer = as_given(setting, NANET, own | shared), as_given(setting, OCRNET, shared)
        rgb = scene(np.random.default_rng(0), *setting.size(*size))[0]
        bgr = rgb[..., ::-1].copy()
        for label, amp, peer_amp in _precisions(setting):
            ours = Segmenter(model, model.cfg, {}, amp=amp, compile=False)
            if not amp:
                agree(
                    torch.from_numpy(ours(rgb)),
                    inference_model(model, bgr).pred_sem_seg.data[0].cpu(),
                )
            stock = _autocast(setting, peer_amp)(
                lambda p=peer, x=bgr: inference_model(p, x).pred_sem_seg.data.cpu()
            )
            yield Row(
                '{}, picture to labels, {}x{}{}'.format(name, *rgb.shape[:2], label),
                partial(ours, rgb),
                stock,
            )


def training(setting: Setting) -> Iterator[Row]:
    size = setting.size(512, 1024)
    ours, peer = (setting.network(name)[0].train() for name in (NANET, OCRNET))
    use_channels_last(ours)
    x, truth = setting.randn(2, 3, *size), samples(setting.labels(2, size, 19))

    def step(model: Any, amp: bool) -> None:
        with _autocast(setting, amp):
            losses = model(x, truth, 'loss')
        backward(model.parse_losses(losses)[0], model)

    for label, amp, peer_amp in _precisions(setting):
        name = 'NANet-HR48, forward and backward, 2x{}x{}{}'.format(*size, label)
        yield Row(name, partial(step, ours, amp), partial(step, peer, peer_amp), training=True)


def folder(setting: Setting) -> Iterator[Row]:
    """Loading one checkpoint, then masks and overlays for each file."""
    model, size = as_given(setting, SMALL), setting.size(120, 160)
    with tempfile.TemporaryDirectory() as scratch:
        root, rng = Path(scratch), np.random.default_rng(0)
        meta = dict(classes=list('abcdefghijk'), palette=rng.integers(256, size=(11, 3)))
        checkpoint = dict(
            meta=dict(cfg=model.cfg.pretty_text, dataset_meta=meta), state_dict=model.state_dict()
        )
        write_checkpoint(checkpoint, root / 'model.pth')
        (root / 'in').mkdir()
        for i in range(200):
            Image.fromarray(scene(rng, *size)[0]).save(root / 'in' / f'{i}.jpg')

        def ours() -> None:
            with contextlib.redirect_stderr(io.StringIO()):
                predict(
                    root / 'model.pth', [root / 'in'], out=root / 'ours', device=str(setting.device)
                )

        def peer() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                stock = MMSegInferencer(
                    model.cfg, str(root / 'model.pth'), device=str(setting.device)
                )
                stock(str(root / 'in'), out_dir=str(root / 'peer'))

        yield Row('`predict`, 200 files of {}x{}'.format(*size), ours, peer, in_torch=False)
