"""Training from a config, or from a network's name and a folder."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.runner import Runner
from mmseg.registry import RUNNERS

from ..config.imports import import_modules
from ..config.networks import NETWORKS
from ..config.reading import choose_work_dir, customise, read_config
from ..config.recipe import folder_config
from ..engine import ConsensusRunner
from ..engine.report import write_report
from ..errors import UserError


def train(
    config: str | Path,
    *,
    imports: Sequence[str] = (),
    data: str | Path | None = None,
    work_dir: str | Path | None = None,
    backbone: str | None = None,
    minutes: float | None = None,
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
        backbone: For such a recipe: 'resnet18', 'resnet50' and the like, or a timm model's name.
        minutes: Sizes the schedule to end in about this time. A resumed run keeps its steps.
    """
    started = time.monotonic()
    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError(f'--minutes is a positive number, not {minutes}.')
    import_modules(imports)
    if config in NETWORKS:
        work_dir = Path(work_dir or f'work_dirs/{config}')
        cfg = folder_config(
            str(config), data, work_dir, backbone=backbone, resume=resume, options=cfg_options
        )
    elif backbone is not None:
        raise UserError(
            '--backbone goes with `train nanet` or `train cfnet`. A config names its own, in '
            'model.backbone.'
        )
    else:
        cfg = customise(read_config(config), data=data, options=cfg_options)
    choose_work_dir(cfg, work_dir, config)
    cfg.launcher = launcher
    for key, flag in dict(resume=resume, amp=amp, compile=compile).items():
        if flag and not cfg.get(key):
            cfg[key] = True
    cfg.setdefault('runner_type', 'ConsensusRunner')
    runner = RUNNERS.build(cfg)
    if minutes is not None:
        if not isinstance(runner, ConsensusRunner):
            raise UserError("--minutes needs runner_type='ConsensusRunner'.")
        runner.deadline = started + 60 * minutes
    runner.train()
    if isinstance(runner, ConsensusRunner) and runner.rank == 0:
        write_report(runner)
    return runner
