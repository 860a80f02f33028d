"""What users stored with an earlier release means the same in this one."""

import copy
import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmseg.registry import HOOKS
from PIL import Image

from mmseg_consensus import load
from mmseg_consensus.apis.sweep import sweep
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train

from ..helpers import ROOT, assert_identical

RELEASED = ROOT / 'tests/released'


@pytest.fixture
def format_1(tmp_path):
    shutil.copytree(RELEASED / 'format-1', tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize('name', ['nanet-r18-camvid', 'cfnet-r18-camvid'])
def test_zoo_models_give_their_released_logits(name):
    golden, model = np.load(RELEASED / f'{name}.npz'), load(name, device='cpu')
    rgb = np.asarray(Image.open(RELEASED / 'scene.png'))
    bgr = torch.from_numpy(rgb[..., ::-1].copy()).permute(2, 0, 1)
    with torch.no_grad():
        logits = model.labeller.logits(model.labeller.normalise(bgr))[0]
    np.testing.assert_allclose(logits, golden['logits'], atol=2e-4)
    assert (model(rgb) == golden['labels']).mean() > 0.999


@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
def test_a_format_1_work_dir_opens_and_resumes(network, format_1):
    unbroken = json.loads(Path('unbroken.json').read_text())[network]
    assert score(network, split='val')['mIoU'] == pytest.approx(unbroken['mIoU'], abs=0.05)
    assert load(network).classes == ['sky', 'ground', 'disc', 'box', 'triangle']
    stored, resumed = torch.load(f'{network}/iter_4.pth', weights_only=True), {}

    @HOOKS.register_module(force=True)
    class Witness(Hook):
        def before_train(self, runner):
            resumed.update(copy.deepcopy(runner.optim_wrapper.state_dict()))
            resumed['weights'] = copy.deepcopy(runner.model.state_dict())

    options = dict(custom_hooks=[dict(type='Witness')])
    runner = train(network, work_dir=network, resume=True, cfg_options=options)
    # The optimiser's state is matched to the parameters by their order.
    assert list(resumed['weights']) == list(stored['state_dict'])
    assert_identical(resumed['weights'], stored['state_dict'])
    torch.testing.assert_close(resumed['state'], stored['optimizer']['state'], rtol=0, atol=0)
    # The two OpenMMLab distributions augment a little differently.
    assert runner.history['loss'] == pytest.approx(unbroken['loss'], rel=2e-3)
    assert Path(network, 'iter_8.pth').exists()


def test_a_format_1_sweep_is_still_finished(format_1):
    def scores():
        with open('sweep/results.csv', encoding='utf-8-sig', newline='') as file:
            return [(row['variant'], row['mIoU']) for row in csv.DictReader(file)]

    released = scores()
    sweep('spec.py', work_dir='sweep')
    assert scores() == released and not list(Path('sweep').rglob('*.pth'))
