"""Publishing, and finding published models."""

import functools
import http.server
import threading
from pathlib import Path

import pytest
import torch
import yaml
from mmengine import Config
from mmseg.apis import init_model

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.publish import publish
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.zoo import zoo

from ..helpers import ROOT, weights

SHIPPED = yaml.safe_load((ROOT / 'model-index.yml').read_text())['Models']


def test_publish(runs, scenes, monkeypatch):
    publish(runs['cfnet'], name='mine', licence='CC0')
    (entry,) = yaml.safe_load(Path('model-index.yml').read_text())['Models']
    assert entry['Results'][0]['Metrics'] == score('mine', data=scenes, split='val')
    state = weights(entry['Weights'])
    assert (state['backbone.conv1.weight'].dtype, state['backbone.bn1.running_var'].dtype) == (
        torch.half,
        torch.float,
    )
    assert str(scenes.parent).encode() not in Path(entry['Weights']).read_bytes()
    assert (
        init_model(entry['Config'], entry['Weights'], device='cpu').dataset_meta['classes'][0]
        == 'sky'
    )
    assert 'CC0' in zoo()
    with pytest.raises(UserError, match='already published'):
        publish(runs['nanet'], name='mine')

    Path('zoo').rename('elsewhere')
    with pytest.raises(UserError, match='set MMSEG_CONSENSUS_ZOO'):
        load('mine')
    with monkeypatch.context() as patch:
        patch.setenv('MMSEG_CONSENSUS_ZOO', 'elsewhere')
        assert load('mine').classes[0] == 'sky'
    Path('elsewhere').rename('zoo')

    with open(entry['Weights'], 'ab') as file:
        file.write(b'0')
    with pytest.raises(UserError, match='checksum'):
        load('mine')
    Path(entry['Weights']).unlink()
    with pytest.raises(UserError, match="clone of the project's repository"):
        load('mine')


def test_an_unchanged_config_is_listed_and_not_copied(runs):
    Path('configs/mine').mkdir(parents=True)
    cfg = Config.fromfile(runs['nanet'] / 'config.py')
    cfg.visualizer.name = 'visualizer'
    for loader in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        cfg[loader].dataset.data_root = 'data/my scenes'
    cfg.dump('configs/mine/config.py')
    publish(runs['nanet'], name='mine')
    assert 'Config: configs/mine/config.py' in Path('model-index.yml').read_text()


def test_weights_at_a_url_or_on_hugging_face(runs, tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_HOME', str(tmp_path / 'torch'))
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / 'zoo')
    with http.server.HTTPServer(('127.0.0.1', 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        publish(
            runs['nanet'], name='served', url=f'http://127.0.0.1:{server.server_port}/served.pth'
        )
        assert load('served').classes[0] == 'sky'
        server.shutdown()
    publish(runs['nanet'], name='hub', url='hf://owner/models/hub.pth')
    hub = {('owner/models', 'hub.pth'): 'zoo/hub.pth'}
    monkeypatch.setattr('huggingface_hub.hf_hub_download', lambda *key: hub[key])
    assert load('hub').classes[0] == 'sky'


@pytest.mark.parametrize('entry', SHIPPED, ids=lambda entry: entry['Name'])
def test_shipped_models_open(entry, scenes):
    if 'convnext' in entry['Name']:
        pytest.importorskip('timm')
    path = ROOT / entry['Weights']
    assert path.stat().st_size <= (62e6 if 'convnext' in entry['Name'] else 30e6)
    assert load(entry['Name'])(scenes / 'images/val/0000.png').shape == (64, 96)
    model = init_model(ROOT / entry['Config'], str(path), device='cpu')
    assert all(
        torch.equal(value.to(model.state_dict()[key]), model.state_dict()[key])
        for key, value in weights(path).items()
    )
