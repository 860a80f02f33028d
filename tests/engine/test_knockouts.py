"""`explain --data` against knock-outs made by editing the model."""

import re

import numpy as np
import pytest
import torch
from mmengine import Config
from PIL import Image

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.explain import explain
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.checkpoints.sources import locate


def rows(text):
    return {name: float(value) for name, value in re.findall(r'\| (\S.*?) +\| +([\d.]+) \|', text)}


def mean_iou(model, scenes):
    names = sorted(path.name for path in scenes.glob('images/val/*'))
    ours = np.stack([model(scenes / 'images/val' / name) for name in names])
    truth = np.stack([Image.open(scenes / 'masks/val' / name) for name in names])
    return 100 * np.mean(
        [((ours == c) & (truth == c)).sum() / ((ours == c) | (truth == c)).sum() for c in range(5)]
    )


def test_nanet(runs, scenes):
    found = rows(explain(runs['nanet'], data=scenes))
    assert [name[:3] for name in found] == ['Not', 'CCE', 'FCA', 'CRA', 'CCE', 'All']
    assert found['Nothing'] == score(runs['nanet'], split='val')['mIoU']
    model = load(runs['nanet'])
    head = model.labeller.model.decode_head
    head.forward = lambda inputs: head.cce(head.concat(inputs))[1]
    assert found['All but f_cate'] == pytest.approx(mean_iou(model, scenes), abs=0.02)
    assert found['All but f_cate'] != found['Nothing']


def test_a_unit_is_replaced_by_its_mean(runs, scenes):
    checkpoint = torch.load(locate(runs['cfnet']), weights_only=True)
    checkpoint['state_dict']['decode_head.units.cct.expand.bn.weight'].fill_(
        20
    )  # so that it matters
    torch.save(checkpoint, 'loud.pth')
    found = rows(explain('loud.pth'))  # on the run's own val split
    assert list(found)[1:] == [
        'ICT (backbone.units.ict)',
        'CCT (decode_head.units.cct)',
        'All of these',
    ]

    model, added = load('loud.pth'), []
    expand = model.labeller.model.decode_head.units['cct'].expand
    with expand.register_forward_hook(lambda m, x, y: added.append(y)):
        mean_iou(model, scenes)
    expand.conv.weight.data.zero_()
    expand.conv.bias.data = torch.cat(added).mean((0, 2, 3))
    assert found['CCT (decode_head.units.cct)'] == pytest.approx(mean_iou(model, scenes), abs=0.02)
    assert abs(found['CCT (decode_head.units.cct)'] - found['Nothing']) > 1


def test_a_model_without_the_modules_is_told_so(runs):
    checkpoint = torch.load(locate(runs['cfnet']), weights_only=True)
    state = {k: v for k, v in checkpoint['state_dict'].items() if '.units.' not in k}
    torch.save(state, 'fcn.pth')
    cfg = Config.fromfile(runs['cfnet'] / 'config.py')
    cfg.model.backbone.stage_plugins = cfg.model.decode_head.cct = None
    cfg.dump('fcn.py')
    with pytest.raises(UserError, match='has no NAHead, ICT or CCT'):
        explain('fcn.pth', config='fcn.py')
