"""A head of one's own goes from training to ONNX, and a checkpoint imports nothing unasked."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import Config
from mmseg.registry import MODELS
from PIL import Image

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.cli import main

MODULE = """
from mmseg.registry import MODELS
from mmseg_consensus.models import NAHead


@MODELS.register_module()
class GatedHead(NAHead):
    def cra(self, o_fca, f_cnt):
        return o_fca * super().cra(o_fca, f_cnt).sigmoid()
"""


def forget():
    """As in a new process."""
    sys.modules.pop('my_heads', None)
    MODELS.module_dict.pop('GatedHead', None)


@pytest.fixture
def own(config):
    """A config that imports the head, with its finished run in `run`."""
    Path('my_heads.py').write_text(MODULE)
    changes = {
        'model.decode_head.type': 'GatedHead',
        'custom_imports.imports': ['mmseg_consensus', 'my_heads'],
    }
    path = str(config(changes=changes))
    main(['train', path, '--work-dir', 'run'])
    yield path
    forget()


def test_every_command_takes_import_and_config(own, scenes):
    picture = str(scenes / 'images/val/0000.png')
    commands = [['predict', 'run', picture], ['test', 'run'], ['explain', 'run', picture]]
    commands += [['publish', 'run'], ['export', 'run']]
    for command in commands:
        forget()
        with pytest.raises(SystemExit, match=r"'GatedHead'.*--import MODULE.*'my_heads'"):
            main(command)
        assert 'my_heads' not in sys.modules
        for number, flag in enumerate((['--import', 'my_heads'], ['--config', own])):
            forget()
            main([*command, *flag, *['--name', f'm{number}'] * (command[0] == 'publish')])
    assert all(
        map(Path.exists, map(Path, ('model.onnx', 'explain.png', 'zoo/m0.pth', 'zoo/m1.pth')))
    )

    for options in (dict(imports='my_heads.py'), dict(imports=['my_heads']), dict(config=own)):
        forget()
        model = load('run', **options)
        assert type(model.labeller.model.decode_head).__name__ == 'GatedHead'
        assert np.array_equal(model(picture), Image.open('results/masks/0000.png'))


def test_a_sweep_passes_its_imports_to_each_run(config):
    Path('my_heads.py').write_text(MODULE)
    variants = {'own': {'model.decode_head.type': 'GatedHead', 'train_cfg.max_iters': 1}}
    Path('spec.py').write_text(f'base = {str(config())!r}\nvariants = {variants!r}\n')
    with pytest.raises(SystemExit, match=r'GatedHead is not registered.*--import'):
        main(['sweep', 'spec.py'])
    try:
        main(['sweep', 'spec.py', '--import', 'my_heads.py', '--work-dir', 'sweep'])
    finally:
        forget()
    assert len(list(Path('sweep').rglob('metrics.json'))) == 1


@pytest.mark.parametrize(
    ('name', 'cause'),
    [('absent', 'No module named'), ('absent.py', 'no such file'), ('json.py', 'another module')],
)
def test_a_module_that_cannot_be_imported_is_named(name, cause, runs):
    Path('json.py').touch()
    with pytest.raises(UserError, match=f'--import {name}.*{cause}'):
        load(runs['nanet'], imports=[name])


def test_bare_weights_load_with_a_config(runs, scenes):
    path, picture = runs['cfnet'] / 'iter_40.pth', scenes / 'images/val/0000.png'
    torch.save(torch.load(path, weights_only=True)['state_dict'], 'bare.pth')
    with pytest.raises(UserError, match='--config FILE'):
        load('bare.pth')
    assert np.array_equal(
        load('bare.pth', config=runs['cfnet'] / 'config.py')(picture), load(path)(picture)
    )


def test_a_switch_that_differs_from_training_is_reported(config, runs, capsys):
    same = {
        'model.decode_head': dict(pool_sizes=[1, 3, 6, 8], fast=False, norm_cfg=dict(type='BN'))
    }
    score(config(changes=same), runs['nanet'])
    assert 'other settings' not in capsys.readouterr().out
    score(
        config(changes={'model.decode_head.softmax_axis': 'pixels-unscaled'}),
        runs['nanet'],
        tta=True,
    )
    trained = Config.fromfile(runs['nanet'] / 'config.py').model.decode_head.get(
        'softmax_axis', 'pixels'
    )
    expected = (
        f"model.decode_head.softmax_axis is 'pixels-unscaled', and was {trained!r} in training"
    )
    assert expected in capsys.readouterr().out
