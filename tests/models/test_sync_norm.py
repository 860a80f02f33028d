"""Under SyncBN and DDP, two processes of one picture equal one process of two."""

import itertools
import sys
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch._dynamo.testing import CompileCounter
from torch.nn.parallel import DistributedDataParallel

from mmseg_consensus.inference.optimise import compile_core, use_channels_last
from mmseg_consensus.ops import tuning

from ..helpers import free_port, plain, randomise, run, samples, segmentor
from .sync_norm import allow_on_cpu

CASES = list(itertools.product(['nanet', 'cfnet'], [False, True]))


def build(network, with_cp):
    torch.manual_seed(0)
    head = dict(with_cp=with_cp, dropout_ratio=0)
    return randomise(segmentor(network, backbone=dict(with_cp=with_cp), head=head)).double().train()


def step(model, pictures, device):
    """The loss for some of two pictures, after its backward pass."""
    torch.manual_seed(1)
    x, labels = torch.randn(2, 3, 64, 96).double(), torch.randint(5, (2, 64, 96))
    x[1] = 2 * x[1] + 1  # statistics that neither process could guess
    labels[0, :20] = 255
    losses = model(x[pictures].to(device), samples(labels[pictures].to(device)), 'loss')
    loss = sum(value for name, value in losses.items() if 'loss' in name)
    loss.backward()
    return loss.detach()


def results(model):
    """Gradients and statistics. With `with_cp`, MMSeg's own blocks count each batch twice."""
    ours = {name: b for name, b in model.named_buffers() if not name.startswith('backbone.layer')}
    return ours | {name: p.grad for name, p in model.named_parameters()}


def graphs(norm, device):
    """How many pieces two norms in a row are compiled in."""
    torch._dynamo.reset()
    model, counter = nn.Module(), CompileCounter()
    model.backbone = nn.Sequential(nn.Conv2d(3, 3, 1), norm(3), nn.ReLU(), norm(3)).to(device)
    compile_core(model, backend=counter)
    model.backbone(torch.randn(1, 3, 4, 4, device=device))
    return counter.frame_count


def worker(device):
    library = allow_on_cpu() if device == 'cpu' else None  # noqa: F841
    tuning.CPU = tuning.GPU  # the forms that SyncBN meets
    distributed.init_process_group('gloo')  # unlike NCCL, it lets two processes share a GPU
    rank, found = distributed.get_rank(), {}
    for case in CASES:
        model = nn.SyncBatchNorm.convert_sync_batchnorm(build(*case)).to(device)
        use_channels_last(model)
        loss = step(DistributedDataParallel(model, broadcast_buffers=False), [rank], device)
        found[case] = loss, results(model)
    found['graphs'] = [graphs(norm, device) for norm in (nn.BatchNorm2d, nn.SyncBatchNorm)]
    torch.save(found, f'{rank}.pt')
    distributed.barrier()
    distributed.destroy_process_group()


@pytest.mark.skipif(torch.__version__ < '2.4', reason="it leans on a recent torch's internals")
@pytest.mark.parametrize('device', ['cpu', 'cuda'])
def test_two_processes_of_one_picture_equal_one_of_two(device):
    if device == 'cuda' and not torch.cuda.is_available():
        pytest.skip('needs a GPU')
    torchrun = [sys.executable, '-m', 'torch.distributed.run', '--nproc_per_node=2']
    output = run(*torchrun, f'--master_port={free_port()}', '-m', __name__, device).stdout
    first, second = (torch.load(Path(f'{rank}.pt'), 'cpu', weights_only=True) for rank in (0, 1))
    for network, with_cp in CASES:
        oracle = plain(build(network, with_cp=False))
        loss = step(oracle, [0, 1], 'cpu')
        losses, states = zip(first[network, with_cp], second[network, with_cp])
        torch.testing.assert_close(sum(losses) / 2, loss, rtol=1e-9, atol=0)
        for state in states:
            torch.testing.assert_close(state, results(oracle), rtol=1e-6, atol=1e-8)

    # The warning is given once, and is true.
    assert output.count('breaks the graph') == 1 and "model's 2 SyncBN layers" in output
    assert first['graphs'][0] == 1 != first['graphs'][1]


if __name__ == '__main__':
    worker(sys.argv[1])
