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

from ..errors import UserError
from ..files import sole_writer, write_text
from .spec import Run

_SLURM_MINUTES = 3 * 24 * 60


def _command(run: Run, processes: int, imports: Sequence[str]) -> list[str]:
    config = run.folder / 'config.py'
    write_text(config, run.cfg.pretty_text)
    train = ['-m', 'mmseg_consensus', 'train', str(config), '--work-dir', str(run.folder)]
    train += [f'--import={name}' for name in imports]
    # With nothing saved yet, --resume would carry on from `load_from`, and not fine-tune from it.
    if not run.cfg.get('load_from') or any(run.folder.glob('*.pth')):
        train.append('--resume')
    if processes == 1:
        return [sys.executable, *train]
    torchrun = ['-m', 'torch.distributed.run', '--standalone', f'--nproc_per_node={processes}']
    return [sys.executable, *torchrun, *train, '--launcher', 'pytorch']


def _announce(run: Run, done: int, total: int) -> None:
    outcome = f'failed, see {run.log}' if run.score() is None else f'mIoU {run.score():.2f}'
    print(f'[{done}/{total}] {run.label}: {outcome}', flush=True)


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
                command = _command(run, processes, imports)
            if not stopping.is_set():
                with run.log.open('ab') as log:
                    process = subprocess.Popen(
                        command, stdout=log, stderr=log, env=os.environ | slot
                    )
                started.append(process)
                process.wait()
        finally:
            free.put(slot)
        return run

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    pool = ThreadPoolExecutor(free.qsize())
    try:
        for done, future in enumerate(as_completed([pool.submit(train, run) for run in runs]), 1):
            _announce(future.result(), done, len(runs))
    finally:
        stopping.set()
        for process in started:
            process.terminate()  # those still training save their step
        pool.shutdown(cancel_futures=True)
        signal.signal(signal.SIGTERM, previous)


def run_on_slurm(
    runs: list[Run], *, partition: str, processes: int, imports: Sequence[str]
) -> None:
    """Submits a job for each run, or takes up the job that an earlier call left running."""
    try:
        import submitit
    except ImportError:
        raise UserError('--slurm needs the `slurm` extra: pip install submitit') from None
    jobs = {}
    for run in runs:
        folder, record = run.folder / 'slurm', run.folder / 'slurm' / 'job_id'
        job: Any = submitit.SlurmJob(folder, record.read_text()) if record.exists() else None
        if job is None or job.done(force_check=True):
            try:
                executor = submitit.SlurmExecutor(folder)
            except RuntimeError as error:
                raise UserError(f'Slurm cannot be used: {error}') from None
            executor.update_parameters(
                partition=partition,
                job_name=run.folder.parent.name,
                gpus_per_node=processes,
                cpus_per_task=5 * processes,
                time=int(os.environ.get('SLURM_MINUTES', _SLURM_MINUTES)),
            )
            logged = [
                'bash',
                '-c',
                'exec "$@" >> "$0" 2>&1',
                str(run.log),
                *_command(run, processes, imports),
            ]
            job = executor.submit(subprocess.check_call, logged)
            write_text(record, str(job.job_id))
        jobs[job] = run
    for done, job in enumerate(submitit.helpers.as_completed(list(jobs), poll_frequency=2), 1):
        _announce(jobs[job], done, len(runs))
