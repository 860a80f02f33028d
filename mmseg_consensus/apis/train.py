"""Training from a config, or from a network's name and a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.runner import Runner
from mmseg.registry import RUNNERS

from ..config.imports import import_modules
from ..config.reading import choose_work_dir, customise, read_config
from ..config.recipe import NETWORKS, folder_config
from ..engine import ConsensusRunner
from ..engine.report import write_report


def train(
    config: str | Path,
    *,
    imports: Sequence[str] = (),
    data: str | Path | None = None,
    work_dir: str | Path | None = None,
    resume: bool = False,
    amp: bool = False,
    compile: bool = False,
    launcher: str = 'none',
    cfg_options: dict[str, Any] | None = None,
) -> Runner:
    """Trains, and leaves checkpoints, scores and pictures in the work dir.

    Args:
        config: A config file, a shipped config's name, or 'nanet' or 'cfnet' to have a recipe
            chosen for the folder `data`.
    """
    import_modules(imports)
    if config in NETWORKS:
        work_dir = Path(work_dir or f'work_dirs/{config}')
        cfg = folder_config(str(config), data, work_dir, resume=resume, options=cfg_options)
    else:
        cfg = customise(read_config(config), data=data, options=cfg_options)
    choose_work_dir(cfg, work_dir, config)
    cfg.launcher = launcher
    for key, flag in dict(resume=resume, amp=amp, compile=compile).items():
        if flag and not cfg.get(key):
            cfg[key] = True
    cfg.setdefault('runner_type', 'ConsensusRunner')
    runner = RUNNERS.build(cfg)
    runner.train()
    if isinstance(runner, ConsensusRunner) and runner.rank == 0:
        write_report(runner)
    return runner
