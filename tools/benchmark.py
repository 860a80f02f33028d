"""Times us and the peer in turn, in one run, and prints time and peak memory with ratios.

Each row first checks our result against the plain form or stock MMSeg. Memory is what the work
adds to torch's allocator, above weights and inputs.

    python tools/benchmark.py [--device cuda] [--only loss] [--scale 0.5]
"""

import argparse
import sys
from pathlib import Path

import torch
from mmengine.logging import MMLogger

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import mmseg_consensus  # noqa: F401  # isort: skip  (first, so that MMSeg's import is quiet)
from benchmarks import counts, deployment, networks, parts
from benchmarks.common import Setting
from mmseg_consensus.console import calm
from mmseg_consensus.profiling.measure import peak_bytes, seconds

GROUPS = {
    rows.__name__: rows
    for rows in (
        *(parts.head_inference, parts.head_training, networks.inference, networks.training),
        *(parts.transforms, parts.units, parts.non_local, parts.loss, parts.metric),
        *(networks.folder, deployment.zoo, deployment.hr48),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument('--device', default='cuda' if torch.cuda.is_available() else 'cpu')
    names = [*GROUPS, 'counts']
    parser.add_argument('--only', nargs='+', choices=names, default=names)
    parser.add_argument('--scale', type=float, default=1, help="multiplies each input's sides")
    args = parser.parse_args()
    setting = Setting(torch.device(args.device), args.scale)
    torch.backends.cudnn.benchmark = True  # as MMSeg's runtime config has it
    calm(MMLogger.get_current_instance())
    if 'counts' in args.only:
        print(*counts.table(), '', sep='\n', flush=True)
    if not (timed := [group for group in args.only if group in GROUPS]):
        return
    print(f'torch {torch.__version__} on {args.device}, {torch.get_num_threads()} threads\n')
    print('| Work | Ours (ms) | Peer (ms) | Faster | Ours (MB) | Peer (MB) | Memory |')
    print('|---|---:|---:|---:|---:|---:|---:|')
    for group in timed:
        torch.manual_seed(0)
        for row in GROUPS[group](setting):
            with torch.set_grad_enabled(row.training):
                works = row.ours, row.peer
                ours, peer = seconds(works, setting.device)
                memory = '| | |'
                if row.in_torch:
                    low, high = (peak_bytes(work, setting.device) / 1e6 for work in works)
                    memory = f'{low:.0f} | {high:.0f} | 1/{high / low:.1f} |'
            times = f'{ours * 1e3:.1f} | {peer * 1e3:.1f} | {peer / ours:.2f}x'
            print(
                f'| {row.name} | {times} | {memory}',
                flush=True,
            )


if __name__ == '__main__':
    main()
