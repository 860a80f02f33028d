"""Rows for ONNX files on the CPU, as `load` opens them.

The int8 graphs are calibrated on generated scenes, which is enough to time them. Their accuracy is
for `export --int8` to measure.
"""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from mmseg_consensus import Segmenter, load
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.checkpoints import sources
from mmseg_consensus.datasets.scenes import scene
from mmseg_consensus.inference.graph import Frame, trace_network
from mmseg_consensus.inference.int8 import calibration_window, quantise
from mmseg_consensus.inference.onnx_file import write_onnx

from .common import NANET, OCRNET, Row, Setting, agree
from .networks import as_given, stock_labels, tuned_copy

_FILES = 20


def _exported(model: Segmenter, rgb: np.ndarray, folder: Path) -> dict[str, Path]:
    """The model's file in each precision."""
    setup, rng = model.labeller.setup, np.random.default_rng(0)
    network = trace_network(model.labeller)
    window = calibration_window(model.prepare(model.read(rgb)), setup, None, rng)
    networks = dict(float32=network, int8=quantise(network, [window], classes=setup.channels))
    files = {precision: folder / f'{precision}.onnx' for precision in networks}
    for precision, path in files.items():
        write_onnx(Frame(model.sizing, setup).around(networks[precision]), model.metadata(), path)
    agree(*(torch.from_numpy(labeller(rgb)) for labeller in (load(files['float32']), model)))
    return files


def _predict(model: str | Path, folder: Path) -> None:
    with contextlib.redirect_stderr(io.StringIO()), tempfile.TemporaryDirectory() as out:
        predict(model, [folder], out=out, device='cpu')


def zoo(setting: Setting) -> Iterator[Row]:
    """Each zoo model's files, against its checkpoint in our PyTorch path."""
    rng = np.random.default_rng(0)
    pictures = [scene(rng, 360, 480)[0] for _ in range(_FILES)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for i, rgb in enumerate(pictures):
            Image.fromarray(rgb).save(folder / f'{i}.jpg')
        for name in sources.zoo():
            model = load(name, device='cpu')
            files = _exported(model, rgb, folder)
            works = {
                f'`{name}` in {precision}, `load()`, 360x480': partial(load(path), rgb)
                for precision, path in files.items()
            }
            yield Row(works, partial(model, rgb), in_torch=False)
            if 'r18' in name:  # the larger networks would take minutes
                ours, peer = (partial(_predict, source, folder) for source in (files['int8'], name))
                label = f'`{name}` in int8, `predict`, {_FILES} files'
                yield Row({label: ours}, peer, in_torch=False)


def hr48(setting: Setting) -> Iterator[Row]:
    """NANet-HR48's files, against stock OCRNet-HR48 in PyTorch."""
    model, peer = (as_given(setting, name).cpu() for name in (NANET, OCRNET))
    rgb = scene(np.random.default_rng(0), *setting.size(512, 1024))[0]
    peers = [partial(stock_labels, network, rgb) for network in (peer, tuned_copy(peer))]
    with tempfile.TemporaryDirectory() as scratch:
        files = _exported(Segmenter(model, model.cfg, {}), rgb, Path(scratch))
        height, width = rgb.shape[:2]
        works = {
            f'NANet-HR48 in {precision}, `load()`, {height}x{width}': partial(load(path), rgb)
            for precision, path in files.items()
        }
        yield Row(works, peers[0], peers[1], in_torch=False)
