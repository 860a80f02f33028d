"""Training an ablation's variants over several seeds, and comparing them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device

from ..config.imports import import_modules
from ..config.reading import build_model
from ..datasets.checks import check_splits
from ..datasets.configs import split_datasets
from ..engine.eval_loops import check_class_count
from ..engine.train_loop import batch_size_per_process
from ..errors import UserError, listing
from ..files import sole_writer
from ..profiling.measure import seconds
from ..profiling.parts import crop_size, parts
from ..sweeps.launch import run_locally
from ..sweeps.results import Cost, overview, write_results
from ..sweeps.slurm import run_on_slurm
from ..sweeps.spec import digest, read_variants


def sweep(
    spec: str | Path,
    *,
    work_dir: str | Path | None = None,
    base: str | Path | None = None,
    data: str | Path | None = None,
    imports: Sequence[str] = (),
    dry_run: bool = False,
    amp: bool = False,
    gpus: list[str] | None = None,
    processes: int = 1,
    jobs: int = 1,
    slurm: str | None = None,
    cfg_options: dict[str, Any] | None = None,
) -> str:
    """Trains the runs that are not finished, and returns the table. Failed runs are raised last."""
    if min(processes, jobs) < 1:
        raise UserError('--processes and --jobs must be 1 or more.')
    import_modules(imports)
    options = {**(cfg_options or {}), **({'amp': True} if amp else {})}
    variants = read_variants(spec, base=base, data=data, options=options)
    if dry_run:
        return overview(variants)

    device = torch.device(get_device())
    costs, checked, digests = {}, {}, {}
    for variant in variants:
        cfg, datasets = variant.cfg, split_datasets(variant.cfg)
        batch_size_per_process(
            cfg.train_dataloader.get('batch_size'), cfg.get('total_batch_size'), processes
        )
        if repr(datasets) not in checked:
            checked[repr(datasets)] = check_splits(datasets, ['train', 'val'])
        splits = checked[repr(datasets)]
        digests[variant.name] = digest([p.content() for s in splits.values() for p in s.parts])
        model = build_model(cfg)
        check_class_count(model, splits['train'].dataset)
        whole = parts(model, crop_size(cfg), device)[-1]
        costs[variant.name] = Cost(whole.executed, seconds([whole.work], device, budget=1)[0])
    torch.cuda.empty_cache()

    folder = Path(work_dir or Path('work_dirs', Path(spec).stem)).absolute()
    with sole_writer(folder):
        runs = [run for v in variants for run in v.runs(folder, processes, digests[v.name])]
        waiting = [run for run in runs if run.score() is None]
        print(f'{len(runs)} runs, of which {len(runs) - len(waiting)} are finished', flush=True)
        if slurm:
            run_on_slurm(waiting, partition=slurm, processes=processes, imports=imports)
        else:
            run_locally(waiting, gpus=gpus, processes=processes, jobs=jobs, imports=imports)
        table = write_results(variants, runs, costs, folder)
    summary = f'{table}\nWrote results.csv, results.md and results.png in {folder}'
    if failed := [f'{run.label}: see {run.log}' for run in runs if run.score() is None]:
        print(summary)
        raise UserError(f'Run the sweep again to retry these:{listing(failed, most=len(failed))}')
    return summary
