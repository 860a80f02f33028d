"""Rows for whole networks, through the interfaces that users call."""

import contextlib
import copy
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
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
from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.inference.optimise import channels_last, half_precision, use_channels_last
from tests.helpers import samples

from .common import NANET, OCRNET, Row, Setting, agree, backward

SMALL = 'nanet_r18_320x384_4k_camvid'


def as_given(setting: Setting, name: str, options: dict[str, Any] | None = None) -> Any:
    """A network whose test pipeline does not resize."""
    model, cfg = setting.network(name, options)
    del cfg.test_pipeline[1], cfg.test_dataloader.dataset.pipeline[1]
    model.cfg = cfg
    return model


def _peer_precisions(setting: Setting) -> list[bool]:
    """Whether the peer uses mixed precision."""
    return [False, True] if setting.device.type == 'cuda' else [False]


def _precisions(setting: Setting, peer_mixed: bool) -> list[tuple[str, bool]]:
    """A label, and whether we use mixed precision."""
    if peer_mixed:
        return [(', both mixed precision', True)]
    return [('', False), *[(', ours with `--amp`', True)] * (setting.device.type == 'cuda')]


def _autocast(setting: Setting, enabled: bool) -> torch.autocast:
    return torch.autocast(setting.device.type, half_precision(setting.device), enabled=enabled)


def tuned_copy(model: Any) -> Any:
    """A stock network with its BN folded, in channels-last."""
    return channels_last(inference_copy(model))


def stock_labels(model: Any, rgb: np.ndarray) -> torch.Tensor:
    return inference_model(model, rgb[..., ::-1].copy()).pred_sem_seg.data[0].cpu()


def inference(setting: Setting) -> Iterator[Row]:
    windows = dict(mode='slide', crop_size=setting.size(384, 384), stride=setting.size(256, 256))
    whole: dict[str, dict] = {'NANet-HR48': {}}
    for networks, size, shared in (
        (whole | {'`nanet-lite`': {'model.decode_head.lite': True}}, (512, 1024), {}),
        ({'NANet-HR48, sliding windows': {}}, (600, 850), {'model.test_cfg': windows}),
        (whole, (64, 64), {}),
    ):
        models = {name: as_given(setting, NANET, own | shared) for name, own in networks.items()}
        peer = as_given(setting, OCRNET, shared)
        rgb = scene(np.random.default_rng(0), *setting.size(*size))[0]
        for mixed in _peer_precisions(setting):
            ours = {}
            for (name, model), (label, amp) in product(models.items(), _precisions(setting, mixed)):
                work = partial(Segmenter(model, model.cfg, {}, amp=amp), rgb)
                if not amp:
                    agree(torch.from_numpy(work()), stock_labels(model, rgb))
                ours['{}, picture to labels, {}x{}{}'.format(name, *rgb.shape[:2], label)] = work
            labels = _autocast(setting, mixed)(stock_labels)
            yield Row(ours, partial(labels, peer, rgb), partial(labels, tuned_copy(peer), rgb))


def training(setting: Setting) -> Iterator[Row]:
    size = setting.size(512, 1024)
    ours, peer = (setting.network(name)[0].train() for name in (NANET, OCRNET))
    use_channels_last(ours)
    tuned = channels_last(copy.deepcopy(peer))
    x, truth = setting.randn(2, 3, *size), samples(setting.labels(2, size, 19))

    def step(model: Any, amp: bool) -> None:
        with _autocast(setting, amp):
            losses = model(x, truth, 'loss')
        backward(model.parse_losses(losses)[0], model)

    name = 'NANet-HR48, forward and backward, 2x{}x{}'.format(*size)
    for mixed in _peer_precisions(setting):
        works = {
            name + label: partial(step, ours, amp) for label, amp in _precisions(setting, mixed)
        }
        yield Row(works, partial(step, peer, mixed), partial(step, tuned, mixed), training=True)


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

        yield Row({'`predict`, 200 files of {}x{}'.format(*size): ours}, peer, in_torch=False)
