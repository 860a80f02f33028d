"""Scoring a checkpoint or an ONNX file on a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.logging import MMLogger

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import locate
from ..checkpoints.stored_config import stored_config
from ..config.imports import import_modules
from ..config.reading import choose_work_dir, read_config, scoring_config
from ..console import calm, say
from ..datasets.configs import leaves, nodes, split_datasets
from ..engine import ConsensusRunner
from ..engine.eval_loops import say_scores, scored, write_scores
from ..engine.scoring import dataset_for, portable, score
from ..errors import UserError
from ..inference.onnx_file import is_onnx
from ..inference.segmenter import Segmenter, load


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
    scale: float | None = None,
    show: bool = False,
    show_dir: str | Path | None = None,
    wait_time: float = 2,
    launcher: str = 'none',
    cfg_options: dict[str, Any] | None = None,
) -> dict[str, float]:
    """Returns the scores in percent, and writes `metrics.json` into the work dir.

    Args:
        config: A config or, with no `checkpoint`, a model that carries its own settings.
        checkpoint: A file, a work dir, a URL or a model zoo name. An ONNX file will do.
        config_file: With a model as `config`, a config to use in place of its own.
    """
    import_modules(imports)
    if config_file is not None:
        if checkpoint is not None:
            raise UserError(f'Give one config, and not both {config} and --config {config_file}.')
        config, checkpoint = config_file, config
    if tta and scale is not None:
        raise UserError('--tta has scales of its own: give it or --scale, and not both.')
    if is_onnx(checkpoint or config):
        if tta or show or show_dir or launcher != 'none':
            raise UserError('--tta, --show, --show-dir and --launcher are for checkpoints.')
        source = checkpoint or config
        segmenter = load(source, amp=amp, compile=compile, scale=scale)
        cfg = read_config(config) if checkpoint else _onnx_config(segmenter, source, data, split)
        cfg = scoring_config(cfg, None, data=data, options=cfg_options)
        cfg.pop('work_dir', None)  # a run's own `metrics.json` is of its checkpoint
        choose_work_dir(cfg, work_dir, source)
        return _test_onnx(segmenter, source, cfg, split, out)
    if checkpoint is None:
        if str(config).endswith('.py'):
            raise UserError(f'{config} is a config: give a checkpoint after it.')
        checkpoint = locate(config)
        cfg = stored_config(read_checkpoint(checkpoint), checkpoint)
    else:
        cfg = read_config(config)
    cfg = scoring_config(cfg, checkpoint, data=data, options=cfg_options)
    choose_work_dir(cfg, work_dir, config)
    if work_dir is None and any(Path(cfg.work_dir).glob('*.pth')):
        cfg.work_dir = str(Path(cfg.work_dir, split))
        print(f'The run keeps its own metrics.json: these scores go to {cfg.work_dir}', flush=True)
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
    if scale is not None:
        cfg.test_cfg.scale = scale
    if out is not None:
        evaluator = cfg.test_evaluator
        for metric in evaluator if isinstance(evaluator, list) else [evaluator]:
            metric.update(output_dir=str(out), keep_results=True)
    if show or show_dir:
        cfg.default_hooks.visualization.update(draw=True, show=show, wait_time=wait_time)
        cfg.visualizer.save_dir = show_dir and str(show_dir)
    return ConsensusRunner.from_cfg(cfg).test()


def _onnx_config(
    segmenter: Segmenter, source: str | Path, data: str | Path | None, split: str
) -> Config:
    """The splits that a file knows. They lie inside the folder that the user names."""
    instead = "the model's config before it, as in `test run/config.py model.onnx`"
    if data is None:
        raise UserError(f'{source} does not say where its data is: give --data DIR, or {instead}.')
    try:
        splits = portable(segmenter.labeller.metadata.splits)
    except (AttributeError, LookupError, TypeError):
        splits = {}
    if split not in splits:
        raise UserError(
            f'{source} does not know a {split} split inside {data}: give {instead}. '
            'A dataset type of your own needs --import MODULE.'
        )
    return Config({f'{name}_dataloader': dict(dataset=leaf) for name, leaf in splits.items()})


def _test_onnx(
    segmenter: Segmenter, source: str | Path, cfg: Config, split: str, out: str | Path | None
) -> dict[str, float]:
    calm(MMLogger.get_current_instance())
    options: dict[str, Any] = dict(output_dir=out and str(out), iou_metrics=['mIoU', 'mDice'])
    for metric in nodes(cfg.get(f'{split}_evaluator')):
        options |= {key: metric[key] for key in ('iou_metrics', 'ignore_index') if key in metric}
    dataset = dataset_for(segmenter, source, split_datasets(cfg), split)
    report = score(segmenter, dataset, **options)[0]
    write_scores(report, cfg.work_dir)
    if out is not None:
        say(f'Label maps are in {out}')
    say_scores(scored(dataset), report['scores'])
    return report['scores']
