"""Checks this machine's GPUs with no data or download, and writes one report to send us.

It runs the CUDA tests; trains, resumes and tests both papers' Cityscapes configs on generated
pictures under torchrun; and runs the benchmark. With no GPU, it rehearses the steps on the CPU.
"""

import argparse
import contextlib
import getpass
import importlib.metadata
import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import mmseg_consensus  # noqa: E402, F401  # isort: skip  (first, so that MMSeg's import is quiet)
from tests.helpers import free_port  # noqa: E402
from tests.miniatures import cityscapes  # noqa: E402

PACKAGES = re.compile(r'torch|triton|(onedl-)?mm(cv|cv-lite|engine|segmentation|seg-consensus)')
BENCHMARKS = dict(
    networks=['training', 'inference'],
    parts=['head_training', 'head_inference', 'loss', 'metric', 'transforms', 'units', 'non_local'],
)


class Step(NamedTuple):
    name: str
    arguments: list[str]  # Python's
    share: float = 0.05  # of the time, which the steps before it must leave


def steps(scratch: Path, processes: int) -> list[Step]:
    found = [Step('tests', ['-m', 'pytest', '-q', '--tb=short', '-k', 'cuda', 'tests'])]
    for mode in ('float32', 'amp', 'compile'):
        for network in ('nanet', 'cfnet'):
            torchrun = ['-m', 'torch.distributed.run', f'--nproc_per_node={processes}']
            torchrun += ['--master_addr=127.0.0.1', f'--master_port={free_port()}']
            run = ['tools/miniature_run.py', network, mode, scratch / 'data', scratch / 'run']
            found.append(Step(f'{network}-{mode}', [*torchrun, *map(str, run)]))
    scale = '1' if torch.cuda.is_available() else '0.1'
    for name, groups in BENCHMARKS.items():
        arguments = ['tools/benchmark.py', '--scale', scale, '--only', *groups]
        found.append(Step(f'benchmark-{name}', arguments, share=0.15))
    return found


def execute(arguments: list[str], limit: float) -> tuple[str, str]:
    """The verdict on a Python command, and its output. At the limit, it is stopped."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get('PYTHONPATH')]))
    with tempfile.TemporaryFile('w+', errors='replace') as log:
        process = subprocess.Popen(
            [sys.executable, '-u', *arguments],
            cwd=ROOT,
            env=os.environ | dict(PYTHONPATH=path),
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            verdict = 'FAILED' if process.wait(limit) else 'passed'
        except subprocess.TimeoutExpired:
            verdict = 'OUT OF TIME'
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    if process.poll() is None:
                        os.killpg(process.pid, number)
                        process.wait(35)  # torchrun gives its workers 30 seconds
        log.seek(0)
        return verdict, log.read()


def anonymous(text: str) -> str:
    """The text without this machine's folders, addresses, host name or user name."""
    folders = {ROOT: 'CLONE', sys.prefix: 'PYTHON', sys.base_prefix: 'PYTHON'}
    folders |= {Path.home(): 'HOME', tempfile.gettempdir(): 'TEMP'}
    for folder in sorted(folders, key=lambda folder: -len(str(folder))):
        text = text.replace(f'{folder}/', f'{folders[folder]}/')
    patterns = {
        r'(?<![\w/])(HOME|TEMP|\.\.)?/[\w.@+-][^\n\'",:)]*': 'PATH',  # it may hold spaces
        r'(\d{1,3}\.){3}\d{1,3}|(?<![\w:])(?=[\w:]*(::|(:\w+){7}))[\da-f:]{3,}(?![\w:])': 'ADDRESS',
        rf'\b{re.escape(socket.gethostname().split(".")[0])}\b[\w.-]*': 'HOST',
    }
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        patterns[rf'(?<![^\W_]){re.escape(getpass.getuser())}(?![^\W_])'] = 'USER'
    for pattern, word in patterns.items():
        text = re.sub(pattern, word, text)
    return text


def machine(processes: int) -> list[str]:
    """Versions and hardware."""
    installed = {d.name.replace('_', '-'): d.version for d in importlib.metadata.distributions()}
    versions = [
        f'{name} {installed[name]}' for name in sorted(filter(PACKAGES.fullmatch, installed))
    ]
    lines = [
        f'Python {platform.python_version()}, {", ".join(versions)}',
        f'{platform.system()} on {platform.machine()}, with {os.cpu_count()} CPU cores',
        f'Processes in each run: {processes}',
    ]
    if not torch.cuda.is_available():
        return [*lines, '**No GPU was found. This is a rehearsal on the CPU.**']
    lines.append(f'CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}')
    for gpu in map(torch.cuda.get_device_properties, range(torch.cuda.device_count())):
        lines.append(
            f'{gpu.name}, capability {gpu.major}.{gpu.minor}, {gpu.total_memory >> 20} MiB'
        )
    return lines


def main() -> None:
    gpus = torch.cuda.device_count()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--out', type=Path, default=Path('results/gpu-check.md'))
    parser.add_argument('--minutes', type=float, default=9, help='for all steps (default: 9)')
    parser.add_argument(
        '--processes',
        type=int,
        choices=(1, 2, 4, 8),  # those that divide the papers' batch
        default=next((n for n in (8, 4, 2, 1) if n <= gpus), 2),
    )
    names = [step.name for step in steps(ROOT, 1)]
    parser.add_argument('--only', nargs='+', choices=names, default=names)
    args = parser.parse_args()
    total, started = 60 * args.minutes, time.monotonic()
    summary = ['# GPU check', '', *(f'- {line}' for line in machine(args.processes)), '']
    summary += ['| Step | Result | Seconds |', '|---|---|---:|']
    details, verdicts = [], set()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    print(*summary, sep='\n', flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        cityscapes(Path(scratch, 'data'))
        left = [s for s in steps(Path(scratch), args.processes) if s.name in args.only]
        while left:
            step, now = left.pop(0), time.monotonic()
            limit = started + total * (1 - sum(later.share for later in left)) - now
            verdict, output = execute(step.arguments, limit)
            shutil.rmtree(Path(scratch, 'run'), ignore_errors=True)
            verdicts.add(verdict)
            summary.append(f'| {step.name} | {verdict} | {time.monotonic() - now:.0f} |')
            print(summary[-1], flush=True)
            tail = anonymous(output).splitlines()[-200:]
            details += ['', f'## {step.name}', '', '```', *tail, '```']
            args.out.write_text('\n'.join([*summary, *details, '']), encoding='utf-8')
    print(f'\nThe report is {args.out}. Please read it, and send it to us.')
    sys.exit(verdicts != {'passed'})


if __name__ == '__main__':
    main()
