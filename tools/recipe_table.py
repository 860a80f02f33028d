"""Trains the default recipe on each folder, and prints the rows of the table in docs/recipe.md.

Other options go to `train`, such as `--backbone resnet18`.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path


def row(data: Path, run: Path, options: list[str]) -> str:
    command = ['train', 'nanet', '--data', str(data), '--work-dir', str(run), *options]
    start = os.times()
    subprocess.run([sys.executable, '-m', 'mmseg_consensus', *command], check=True)
    end = os.times()
    cpu = end.children_user + end.children_system - start.children_user - start.children_system
    scores = json.loads((run / 'metrics.json').read_text())
    last_class = list(scores['Dice'].values())[-1]
    cells = [scores['mIoU'], scores['mDice'], last_class, (end.elapsed - start.elapsed) / 60]
    return f'| {data.name} | ' + ' | '.join(f'{cell:.1f}' for cell in [*cells, cpu / 60]) + ' |'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folders', nargs='+', type=Path)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/recipe'))
    arguments, options = parser.parse_known_args()
    rows = [row(data, arguments.work_dir / data.name, options) for data in arguments.folders]
    print("| Data | mIoU | mDice | The last class's Dice | Minutes | Core-minutes |")
    print('|---|' + '---:|' * 5, *rows, sep='\n')


if __name__ == '__main__':
    main()
