"""`--amp` and `--compile`, on each device that is present."""

import copy

import pytest
import torch
from torch._dynamo.testing import CompileCounter
from torch._dynamo.utils import counters

from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.inference.labeller import Labeller
from mmseg_consensus.inference.optimise import half_precision

from ..helpers import randomise, samples, segmentor

NETWORKS = ['nanet', 'cfnet']
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


@pytest.mark.parametrize('network', NETWORKS)
def test_amp(network, config, runs):
    path = config(network)
    full, mixed = (train(path, work_dir=str(amp), amp=amp).history['loss'] for amp in (False, True))
    assert mixed != full and mixed == pytest.approx(full, rel=0.05)
    assert score(runs[network], amp=True)['aAcc'] == pytest.approx(
        score(runs[network])['aAcc'], abs=1
    )


@pytest.mark.parametrize('network', NETWORKS)
def test_compile_once_and_in_one_piece(network, config):
    torch._dynamo.reset()
    counters.clear()
    backend = CompileCounter()
    path = config(network, {'default_hooks.norms.share': 0})  # frozen BN is another graph
    eager = train(path, work_dir='eager')
    torch._dynamo.register_backend(lambda graph, inputs: backend(graph, inputs), f'count_{network}')
    options = dict(compile=dict(backend=f'count_{network}'))
    compiled = train(path, work_dir='compiled', cfg_options=options)
    assert compiled.history['loss'] == pytest.approx(eager.history['loss'], rel=1e-2)
    # The backbone and the head. CFNet adds its auxiliary head, and breaks around each `nn.LSTM`.
    assert backend.frame_count == 2 if network == 'nanet' else 3 <= backend.frame_count <= 9
    assert all('LSTM' in reason for reason in counters['graph_break'])


@cuda
@pytest.mark.parametrize('amp', [False, True])
@pytest.mark.parametrize('network', NETWORKS)
def test_cuda_agrees_with_the_cpu(network, amp):
    cpu = randomise(segmentor(network, head=dict(dropout_ratio=0)))
    gpu = copy.deepcopy(cpu).cuda()
    picture, meta = torch.randint(256, (3, 301, 403), dtype=torch.uint8), dict(ori_shape=(500, 600))
    same = Labeller(cpu)([picture], [meta]) == Labeller(gpu, amp=amp)([picture], [meta]).cpu()
    assert same.float().mean() > (0.95 if amp else 0.99)
    x, labels = torch.randn(2, 3, 96, 128), torch.randint(5, (2, 96, 128))
    expected = cpu.parse_losses(cpu.train()(x, samples(labels), 'loss'))[0]
    with torch.autocast('cuda', half_precision(torch.device('cuda')), enabled=amp):
        loss = gpu.parse_losses(gpu.train()(x.cuda(), samples(labels.cuda()), 'loss'))[0]
    loss.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=0.03)
    assert all(p.grad.isfinite().all() for p in gpu.parameters())
