"""The examples of docs/extending.md, read from the page and run on small data."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from mmseg_consensus import load
from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.pretrained import checked_pretraining
from mmseg_consensus.config.reading import read_config
from mmseg_consensus.datasets.configs import nodes
from mmseg_consensus.engine import runner

from .helpers import COMMAND, ROOT, run
from .miniatures import miniature

pytestmark = pytest.mark.guide
PAGE = (ROOT / 'docs/extending.md').read_text()
FILES = {name: code for code, name in re.findall(r'```python\n(# (\w+\.py).*?)```', PAGE, re.S)}
# Each config's dataset, and types that its trained model must hold.
CONFIGS = {
    'my_timm.py': ('camvid', {'ConsensusTimm', 'BasicBlock', 'NAHead'}),
    'my_swin.py': ('ade20k', {'SwinTransformer', 'NAHead'}),
    'my_mit.py': ('ade20k', {'MixVisionTransformer', 'CFHead', 'ICT', 'CCT'}),
    'my_pspnet.py': ('cityscapes', {'PSPHead', 'ICT', 'CCT'}),
    'my_deeplab.py': ('cityscapes', {'DepthwiseSeparableASPPHead', 'ICT'}),
    'my_dice_ema.py': ('camvid', {'ClassDiceLoss'}),
}


@pytest.fixture(autouse=True)
def clone(seeded):
    assert set(FILES) == {*CONFIGS, 'my_heads.py', 'my_sweep.py'}
    Path('configs').symlink_to(ROOT / 'configs')
    for name, code in FILES.items():
        Path(name).write_text(code)


def shrink(name):
    """Rewrites a config for one step on small pictures."""
    cfg = read_config(name)
    for node in nodes(cfg._cfg_dict):
        node.update({key: (64, 64) for key in ('crop_size', 'scale') if key in node})
        node.update({'num_workers': 0} if 'num_workers' in node else {})
    cfg.model.data_preprocessor.size = (64, 64)
    cfg.train_cfg.max_iters, cfg.train_dataloader.batch_size = 1, 2
    cfg.default_hooks.checkpoint.save_optimizer = False
    cfg.dump(name)


@pytest.mark.parametrize('name', CONFIGS)
def test_a_config_trains_and_loads(name, tmp_path, monkeypatch):
    dataset, types = CONFIGS[name]
    monkeypatch.setattr(
        runner, 'checked_pretraining', lambda model, skip: checked_pretraining(model, skip=True)
    )
    shrink(name)
    train(name, data=miniature(dataset, tmp_path), work_dir='run')
    assert types <= {type(layer).__name__ for layer in load('run').labeller.model.modules()}
    assert Path('run/metrics.json').exists()
    shutil.rmtree('run')  # hundreds of megabytes


def test_the_commands_take_a_head_to_onnx_and_sweep_it(scenes):
    Path('my_data').symlink_to(scenes)
    Path('photos').symlink_to(scenes / 'images/val')
    with Path('my_sweep.py').open('a') as spec:
        spec.write('del seeds[1:]\n')
    small = ['model.backbone.name=test_resnet', 'model.backbone.pretrained=False', 'amp=False']
    small += ['train_cfg.max_iters=1', 'model.decode_head.channels=16']
    script = ''.join(re.findall(r'```sh\n(.*?)```', PAGE, re.S)).replace('\\\n', '')
    for _, *arguments in map(shlex.split, script.splitlines()):
        run(*COMMAND, *arguments, *small * (arguments[0] == 'train'))
    picture = 'photos/0000.png'
    assert (load('model.onnx')(picture) == Image.open('results/masks/0000.png')).mean() > 0.999
    assert re.findall(r'^\| (\w+) \| 1 \| 0 \|', Path('gate/results.md').read_text(), re.M) == [
        'NANet',
        'Gated',
    ]
