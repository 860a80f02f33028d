"""Scoring a checkpoint on a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import locate
from ..checkpoints.stored_config import stored_config
from ..config.imports import import_modules
from ..config.reading import choose_work_dir, customise, read_config
from ..datasets.configs import leaves
from ..engine import ConsensusRunner
from ..errors import UserError


def test(
    config: str | Path,
    checkpoint: str | Path | None = None,
    *,
    imports: Sequence[str] = (),
    config_file: str | Path | None = None,
    data: str | Path | None = None,
    split: str = 'test',
    work_dir: str | Path | None = None,
    out: str | Path | None = None,
    tta: bool = False,
    amp: bool = False,
    compile: bool = False,
    show: bool = False,
    show_dir: str | Path | None = None,
    wait_time: float = 2,
    launcher: str = 'none',
    cfg_options: dict[str, Any] | None = None,
) -> dict[str, float]:
    """Returns the scores in percent, and writes `metrics.json` into the work dir.

    Args:
        config: A config or, with no `checkpoint`, a model that carries its own settings.
        checkpoint: A file, a work dir, a URL or a model zoo name.
        config_file: With a model as `config`, a config to use in place of its own.
    """
    import_modules(imports)
    if config_file is not None:
        if checkpoint is not None:
            raise UserError(f'Give one config, and not both {config} and --config {config_file}.')
        config, checkpoint = config_file, config
    if checkpoint is None:
        if str(config).endswith('.py'):
            raise UserError(f'{config} is a config: give a checkpoint after it.')
        checkpoint = locate(config)
        cfg = stored_config(read_checkpoint(checkpoint), checkpoint)
    else:
        cfg = read_config(config)
    cfg = customise(cfg, data=data, options=cfg_options)
    choose_work_dir(cfg, work_dir, config)
    cfg.update(launcher=launcher, load_from=str(checkpoint))
    if not cfg.get(f'{split}_dataloader'):
        raise UserError(f'{config} has no {split} split.')
    if split == 'val':
        cfg.test_dataloader, cfg.test_evaluator = cfg.val_dataloader, cfg.val_evaluator
    if tta:
        if 'tta_pipeline' not in cfg:
            raise UserError(f'{config} has no tta_pipeline.')
        for leaf in leaves(cfg.test_dataloader.dataset):
            leaf.pipeline = cfg.tta_pipeline
        cfg.model = dict(cfg.tta_model, module=cfg.model)
    cfg.test_cfg.update({key: True for key, on in dict(fp16=amp, compile=compile).items() if on})
    if out is not None:
        evaluator = cfg.test_evaluator
        for metric in evaluator if isinstance(evaluator, list) else [evaluator]:
            metric.update(output_dir=str(out), keep_results=True)
    if show or show_dir:
        cfg.default_hooks.visualization.update(draw=True, show=show, wait_time=wait_time)
        cfg.visualizer.save_dir = show_dir and str(show_dir)
    return ConsensusRunner.from_cfg(cfg).test()
