"""Starting a sweep's runs, each as an ordinary `train` command in its own process."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import torch

from ..checkpoints.file import read_checkpoint, write_checkpoint
from ..errors import UserError
from ..files import sole_writer, write_text
from .spec import Run

_KEPT = ('meta', 'state_dict', 'message_hub')


class Training:
    """The command that trains a run, or carries it on."""

    def __init__(self, run: Run, processes: int, imports: Sequence[str]) -> None:
        config = run.folder / 'config.py'
        write_text(config, run.cfg.pretty_text)
        train = ['-m', 'mmseg_consensus', 'train', str(config), '--work-dir', str(run.folder)]
        train += [f'--import={name}' for name in imports]
        if processes > 1:
            torchrun = ['-m', 'torch.distributed.run', '--standalone']
            train = [*torchrun, f'--nproc_per_node={processes}', *train, '--launcher', 'pytorch']
        self.command = [sys.executable, *train]
        self.folder, self.log, self.fine_tunes = run.folder, run.log, bool(run.cfg.get('load_from'))

    def start(self, **options: Any) -> subprocess.Popen:
        # With nothing saved yet, --resume could carry on from `load_from`, and not fine-tune it.
        resume = not self.fine_tunes or any(self.folder.glob('*.pth'))
        with self.log.open('ab') as log:
            command = self.command + ['--resume'] * resume
            return subprocess.Popen(command, stdout=log, stderr=log, **options)


def conclude(run: Run, done: int, total: int) -> None:
    """Says how a run ended. A finished one keeps its weights, but not its optimiser's state."""
    if run.score() is None:
        print(f'[{done}/{total}] {run.label}: failed, see {run.log}', flush=True)
        return
    print(f'[{done}/{total}] {run.label}: mIoU {run.score():.2f}', flush=True)
    for path in run.folder.glob('*.pth'):
        checkpoint = read_checkpoint(path)
        write_checkpoint({key: checkpoint[key] for key in _KEPT if key in checkpoint}, path)


def slots(gpus: list[str] | None, *, processes: int, jobs: int) -> list[dict[str, str]]:
    """The environment of each run that may go at one time."""
    if gpus is None:
        visible = os.environ.get('CUDA_VISIBLE_DEVICES')
        count = torch.cuda.device_count()
        gpus = (visible.split(',') if visible else list(map(str, range(count))))[:count]
    if not gpus:
        threads = max(torch.get_num_threads() // (jobs * processes), 1)
        return [{'OMP_NUM_THREADS': str(threads)}] * jobs
    if len(gpus) < processes:
        raise UserError(f'--processes {processes} needs as many GPUs, and there are {len(gpus)}.')
    starts = range(0, len(gpus) - processes + 1, processes)
    return [{'CUDA_VISIBLE_DEVICES': ','.join(gpus[i : i + processes])} for i in starts]


def run_locally(
    runs: list[Run], *, gpus: list[str] | None, processes: int, jobs: int, imports: Sequence[str]
) -> None:
    free: queue.Queue[dict[str, str]] = queue.Queue()
    for slot in slots(gpus, processes=processes, jobs=jobs):
        free.put(slot)
    started: list[subprocess.Popen] = []
    stopping = threading.Event()

    def train(run: Run) -> Run:
        slot = free.get()
        try:
            with sole_writer(run.folder, patience=-1):  # waits for a run that outlived its sweep
                training = Training(run, processes, imports)
            if not stopping.is_set():
                process = training.start(env=os.environ | slot)
                started.append(process)
                process.wait()
        finally:
            free.put(slot)
        return run

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    pool = ThreadPoolExecutor(free.qsize())
    try:
        for done, future in enumerate(as_completed([pool.submit(train, run) for run in runs]), 1):
            conclude(future.result(), done, len(runs))
    finally:
        stopping.set()
        for process in started:
            process.terminate()  # those still training save their step
        pool.shutdown(cancel_futures=True)
        signal.signal(signal.SIGTERM, previous)
