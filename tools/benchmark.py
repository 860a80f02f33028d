"""Times us and the peer in turn, in one run, and prints time and peak memory with ratios.

Most rows first check our result against the plain form or stock MMSeg; docs/performance.md names
the rest. Memory is what the work adds to torch's allocator, above weights and inputs.

    python tools/benchmark.py [--device cuda] [--only loss] [--scale 0.5]
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from mmengine.logging import MMLogger

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import mmseg_consensus  # noqa: F401  # isort: skip  (first, so that MMSeg's import is quiet)
from benchmarks import counts, deployment, networks, parts
from benchmarks.common import Row, Setting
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


def lines(row: Row, device: torch.device) -> Iterator[str]:
    peers = list(filter(None, (row.peer, row.tuned)))
    times = seconds([*row.ours.values(), *peers], device)
    most = peak_bytes(row.peer, device) if row.in_torch else None
    for (name, work), ours in zip(row.ours.items(), times):
        cells = [name, f'{ours * 1e3:.1f}']
        for theirs in times[len(row.ours) :]:
            cells += [f'{theirs * 1e3:.1f}', f'{theirs / ours:.2f}x']
        cells += ['', ''] * (row.tuned is None)
        cells.append(f'{peak_bytes(work, device) / 1e6:.0f}; {most / 1e6:.0f}' if most else '')
        yield f'| {" | ".join(cells)} |'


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
    print('| Work | Ours (ms) | Peer (ms) | Faster | Tuned peer (ms) | Faster | Ours; peer (MB) |')
    print('|---|---:|---:|---:|---:|---:|---:|')
    for group in timed:
        torch.manual_seed(0)
        for row in GROUPS[group](setting):
            with torch.set_grad_enabled(row.training):
                print(*lines(row, setting.device), sep='\n', flush=True)


if __name__ == '__main__':
    main()
