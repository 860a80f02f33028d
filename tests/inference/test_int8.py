"""`export --int8`, and the commands that take its file."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.export import export
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.inference import int8
from mmseg_consensus.inference.graph import PIXELS, SCORES
from mmseg_consensus.inference.tracing import trace

onnx, onnxruntime = map(pytest.importorskip, ('onnx', 'onnxruntime'))


class Layers(nn.Module):
    """A ResNet's kinds of layer, then a ConvNeXt's."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2))
        self.block, self.depthwise = nn.Conv2d(16, 16, 1), nn.Conv2d(16, 16, 3, groups=16)
        self.mlp = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
        self.classifier = nn.Conv2d(16, 5, 1)

    def forward(self, x):
        x = self.stem(x)
        x = self.depthwise((x + self.block(x)).relu())
        return self.classifier(x + self.mlp(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))


@torch.no_grad()
def test_the_quantised_network_is_close_and_cannot_saturate():
    layers, x = Layers(), torch.randn(1, 3, 64, 64)
    batches = [torch.randn_like(x).numpy() for _ in range(4)]
    batches[0][0, 0, 0, 0] = 500  # would stretch a range that held every value
    network = trace(layers.forward, {PIXELS: x}, [SCORES], None, layers)
    small = int8.quantise(network, batches, classes=5)
    (actual,) = onnxruntime.InferenceSession(small.SerializeToString()).run(
        None, {PIXELS: x.numpy()}
    )
    expected = layers(x).numpy()
    assert np.abs(actual - expected).mean() < 0.05 * expected.std()

    arrays = map(onnx.numpy_helper.to_array, small.graph.initializer)
    weights = [w for w in arrays if w.dtype == np.int8 and w.ndim > 1]
    assert sorted(w.shape[:2] for w in weights) == [(16, 4), (16, 16), (16, 32), (32, 16)]
    # AVX2 adds two products of a weight and an activation in 16 bits.
    assert 2 * 255 * max(np.abs(w.astype(int)).max() for w in weights) < 2**15


def test_one_file_gives_one_answer(runs, scenes, monkeypatch):
    # Five tiny pictures give a score that is noisier than the real limit.
    monkeypatch.setattr('mmseg_consensus.apis.export.MOST_LOST', 3)
    trained = (runs['nanet'] / 'metrics.json').read_bytes()
    report = export(runs['nanet'], int8=True)
    printed = dict(re.findall(r'(float32|int8) +mIoU ([\d.]+), \d+ ms', report))
    own = score('model.onnx', data=scenes, split='val', out='scored')['mIoU']
    assert float(printed['float32']) == pytest.approx(score(runs['nanet'])['mIoU'], abs=0.02)
    assert float(printed['int8']) == pytest.approx(own, abs=0.01)
    assert score(runs['nanet'] / 'config.py', 'model.onnx')['mIoU'] == own
    assert (runs['nanet'] / 'metrics.json').read_bytes() == trained

    predict('model.onnx', [scenes / 'images/val'])
    session, model = onnxruntime.InferenceSession('model.onnx'), load('model.onnx')
    for path in (scenes / 'images/val').iterdir():
        labels = session.run(None, dict(image=np.asarray(Image.open(path))[None]))[0][0]
        masks = (Image.open(Path(folder, path.name)) for folder in ('scored', 'results/masks'))
        assert all((labels == np.asarray(x)).mean() > 0.999 for x in (model(path), *masks))


def test_too_great_a_loss_writes_nothing(runs, scenes, monkeypatch):
    monkeypatch.setattr(int8, '_TAIL', 0.4)
    shutil.copytree(scenes, 'moved')
    with pytest.raises(UserError, match=r'(?s)float32 +mIoU.*int8 +mIoU.*Nothing was written'):
        export(runs['cfnet'], int8=True, data='moved')
    assert not Path('model.onnx').exists()


def test_missing_data_is_asked_for():
    with pytest.raises(UserError, match='--data DIR'):
        export('nanet-r18-camvid', int8=True)
