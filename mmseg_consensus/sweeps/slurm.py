"""A sweep's runs as Slurm jobs, which save and requeue at the time limit."""

import contextlib
import os
import signal
import time
from collections.abc import Sequence
from typing import Any

from ..errors import UserError
from ..files import write_text
from .launch import Training, conclude
from .spec import Run

_MINUTES = 3 * 24 * 60
_MOST_REQUEUES = 100


class _Job:
    """What submitit runs on the node. It calls `checkpoint` on a signal, before the job ends."""

    def __init__(self, training: Training) -> None:
        self.training = training

    def __call__(self) -> None:
        # Slurm's warning may reach every process of the job, and is for this one alone.
        process = self.training.start(
            preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        )
        self.pid = process.pid
        while process.poll() is None:
            time.sleep(0.2)
        if process.returncode:
            raise UserError(f'The run failed: see {self.training.log}')

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        with contextlib.suppress(AttributeError, OSError):  # not yet started, or already over
            os.kill(self.pid, signal.SIGTERM)  # the run saves its step
            os.waitpid(self.pid, 0)
        return DelayedSubmission(_Job(self.training))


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
                executor = submitit.SlurmExecutor(folder, max_num_timeout=_MOST_REQUEUES)
            except RuntimeError as error:
                raise UserError(f'Slurm cannot be used: {error}') from None
            executor.update_parameters(
                partition=partition,
                job_name=run.folder.parent.name,
                gpus_per_node=processes,
                cpus_per_task=5 * processes,
                time=int(os.environ.get('SLURM_MINUTES', _MINUTES)),
            )
            job = executor.submit(_Job(Training(run, processes, imports)))
            write_text(record, str(job.job_id))
        jobs[job] = run
    for done, job in enumerate(submitit.helpers.as_completed(list(jobs), poll_frequency=2), 1):
        conclude(jobs[job], done, len(runs))
