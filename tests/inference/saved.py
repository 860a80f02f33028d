"""Small models with a stored policy, saved as checkpoints, and stock MMSeg's answer for them."""

from pathlib import Path

import cv2
import numpy as np
import torch
from mmengine import Config
from mmseg.apis import inference_model

from mmseg_consensus.checkpoints.file import write_checkpoint
from mmseg_consensus.config.reading import build_model
from mmseg_consensus.datasets.scenes import scene

from ..helpers import randomise, segmentor_config
from .test_families import settle


def picture(height, width, seed=0):
    """RGB, with a grain that shows a wrong resize."""
    rng = np.random.default_rng(seed)
    drawn = cv2.resize(scene(rng, 64, 96)[0], (width, height))
    return cv2.add(drawn, rng.integers(40, size=drawn.shape, dtype=np.uint8))


@torch.no_grad()
def saved(network='nanet', *, steps=(), meta=None, **options):
    """Writes `model.pth`, and returns the model, whose labels vary over a picture."""
    cfg = segmentor_config(network, **options)
    model = randomise(build_model(cfg))
    settle(model, torch.from_numpy(picture(64, 64)).permute(2, 0, 1))
    pipeline = [dict(type='LoadImageFromFile'), *steps, dict(type='PackSegInputs')]
    loader = dict(dataset=dict(type='FolderDataset', pipeline=pipeline))
    model.cfg = Config(dict(cfg.to_dict(), test_pipeline=pipeline, val_dataloader=loader))
    stored = dict(cfg=model.cfg.pretty_text, dataset_meta=meta or {})
    write_checkpoint(dict(meta=stored, state_dict=model.state_dict()), Path('model.pth'))
    return model


def resize(**options):
    return dict(type='Resize', **dict(keep_ratio=True) | options)


def stock(model, rgb):
    return inference_model(model, rgb[..., ::-1].copy())
