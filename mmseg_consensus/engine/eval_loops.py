"""Validation and testing with checked data, checked weights, exact counts and no spare logits.

The guards are here, and not in the runner, because stock `tools/test.py` ignores `runner_type`.
"""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from mmengine.hooks import EMAHook
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner, TestLoop, ValLoop
from mmengine.structures import PixelData
from mmseg.evaluation import CityscapesMetric, IoUMetric
from mmseg.models import SegTTAModel
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import LOOPS

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import locate
from ..checkpoints.weights import load_weights, unwrap
from ..config.differences import warn_of_differences
from ..console import Progress, log_swap, say, warn
from ..datasets.checks import SIZES, check_splits
from ..datasets.configs import drop_masks, inherit_bits, leaves, split_datasets
from ..errors import UserError
from ..files import write_text
from ..inference.labeller import Labeller
from ..inference.optimise import half_precision
from ..inference.segmenter import labelling
from ..inference.sizing import Sizing, settle_dataset, trained_sizes
from .loading import batches
from .metric import ExactIoUMetric, class_table


def check_class_count(model: torch.nn.Module, dataset: Any) -> None:
    classes = len(dataset.metainfo['classes'])
    for name, head in unwrap(model).named_modules():
        if isinstance(head, BaseDecodeHead) and head.num_classes != classes:
            raise UserError(
                f'model.{name}.num_classes is {head.num_classes}, '
                f'but the dataset has {classes} classes.'
            )


def check_class_order(trained: Sequence[str], dataset: Any, source: str | Path) -> None:
    tested = dataset.metainfo['classes']
    for label, (old, new) in enumerate(zip(trained, tested)):
        if old != new and old in tested:
            raise UserError(f'{source} knows class {label} as {old!r}, and the dataset as {new!r}.')


def metrics_json(report: dict) -> str:
    return json.dumps({**report['scores'], **report['per_class']}, indent=2) + '\n'


def write_scores(report: dict, work_dir: str | Path) -> None:
    say(class_table(report))
    write_text(Path(work_dir, 'metrics.json'), metrics_json(report))


def scored(dataset: Any) -> str:
    """Which pictures these are. A config's test split may well be its val split."""
    places = []
    for leaf in leaves(dataset):
        place = leaf.data_prefix.get('img_path', '')
        if getattr(leaf, 'names', None):
            place += ' that the model was not trained on'
        places.append(f'{place} that {leaf.ann_file} lists' if leaf.ann_file else place)
    return f'On the {len(dataset)} pictures of {" and ".join(places)}'


def say_scores(label: str, scores: dict[str, float]) -> None:
    say(f'{label}: ' + ', '.join(f'{key} {value:.2f}' for key, value in scores.items()))


def warn_of_copies(sizing: Sizing | None, sizes: Sequence[Sequence[int]]) -> None:
    if sizing and (count := sum(map(sizing.is_copy, sizes))):
        warn(sizing.copy_note(f'{count} of {len(sizes)} pictures are'))


class _Evaluation:
    """What both loops share.

    Args:
        fp16: Run in mixed precision: bfloat16 where the device has it.
        compile: Compile the backbone and head.
        logits: Always build full-size `seg_logits`, for a hook that reads them. Metrics other than
            `IoUMetric` and `CityscapesMetric` get them without asking.
        scale: Resize every picture by this factor, in place of the pipeline's rule.
    """

    split: str
    trained: dict | None = None  # the sizes of the training pictures, where a checkpoint tells
    runner: Runner
    dataloader: Any
    evaluator: Any
    sizes: list[Sequence[int]]  # of the pictures in the last pass

    def __init__(
        self,
        runner: Runner,
        dataloader: dict,
        evaluator: dict | list[dict],
        fp16: bool = False,
        compile: bool = False,
        logits: bool = False,
        scale: float | None = None,
    ) -> None:
        metrics = [dict(cfg) for cfg in (evaluator if isinstance(evaluator, list) else [evaluator])]
        for cfg in metrics:
            if cfg['type'] == 'IoUMetric':
                cfg['type'] = 'ExactIoUMetric'
                log_swap('IoUMetric', 'ExactIoUMetric')
        dataset = dataloader['dataset']
        if isinstance(dataset, dict):
            if all(cfg.get('format_only') for cfg in metrics):
                drop_masks(dataset)
            datasets = {**split_datasets(runner.cfg), self.split: dataset}
            dataset = check_splits(datasets, [self.split])[self.split].dataset
        check_class_count(runner.model, dataset)
        self.sizing = settle_dataset(dataset, self.trained or dataset.metainfo.get(SIZES), scale)
        dataloader = dict(dataloader, dataset=dataset, persistent_workers=False)
        super().__init__(runner, dataloader, metrics)  # type: ignore[call-arg]
        self.amp, self.compile = fp16, compile
        known = (ExactIoUMetric, CityscapesMetric, IoUMetric)
        self.logits = logits or any(type(metric) not in known for metric in self.evaluator.metrics)
        for metric in self.evaluator.metrics:
            if not getattr(metric, 'collect_dir', None):
                metric.collect_device = 'gpu'  # by messages, on gloo too, and not by shared files
        self.exact = [m for m in self.evaluator.metrics if isinstance(m, ExactIoUMetric)]
        folders = [leaf.data_prefix.get('img_path', '') for leaf in leaves(dataset)]
        for metric in self.exact:
            metric.picture_root = os.path.commonpath(folders)

    @property
    def report(self) -> dict | None:
        """The last run's details, on the main process."""
        return self.exact[0].report if self.exact else None

    def stop_requested(self) -> bool:
        return False

    def _stepper(self) -> Callable[[dict], list]:
        """A function from a batch to its data samples, with `pred_sem_seg` set."""
        wrapped = self.runner.model
        model = wrapped.module if is_model_wrapper(wrapped) else wrapped
        multi_view = type(model) is SegTTAModel
        segmentor = model.module if multi_view else model
        if self.logits or not Labeller.supports(segmentor):
            device = next(model.parameters()).device
            autocast = torch.autocast(device.type, half_precision(device), enabled=self.amp)
            return autocast(getattr(model, f'{self.split}_step'))
        labeller = Labeller(segmentor, amp=self.amp, compile=self.compile)

        def step(batch: dict) -> list:
            inputs, samples = batch['inputs'], batch['data_samples']
            if not multi_view:
                inputs, samples = [inputs], [samples]
            for pictures, views in zip(zip(*inputs), zip(*samples)):
                with labelling(views[0].get('img_path')):
                    labels = labeller(pictures, [view.metainfo for view in views])
                views[0].pred_sem_seg = PixelData(data=labels[None].long())
            return list(samples[0])

        return step

    @torch.no_grad()
    def evaluate(self) -> dict[str, float] | None:
        """The scores, or `None` if a stop signal cut the pass short."""
        runner, split = self.runner, self.split
        runner.call_hook(f'before_{split}')
        runner.call_hook(f'before_{split}_epoch')
        runner.model.eval()
        if runner.distributed:  # without SyncBN, each process has its own statistics
            for buffer in runner.model.buffers():
                dist.broadcast(buffer)
        step = self._stepper()
        progress = Progress('Scoring', len(self.dataloader))
        self.sizes = []
        with batches(self.dataloader) as data:
            for i, batch in enumerate(data):
                if self.stop_requested():
                    break
                runner.call_hook(f'before_{split}_iter', batch_idx=i, data_batch=batch)
                outputs = step(batch)
                self.sizes += [sample.ori_shape for sample in outputs if 'ori_shape' in sample]
                self.evaluator.process(data_samples=outputs, data_batch=batch)
                runner.call_hook(
                    f'after_{split}_iter', batch_idx=i, data_batch=batch, outputs=outputs
                )
                if progress.due():
                    progress.report(i + 1)
        if any(dist.all_gather_object(self.stop_requested())):
            return None
        return self.evaluator.evaluate(len(self.dataloader.dataset))

    def finish(self, metrics: dict[str, float], label: str) -> dict[str, float]:
        if metrics:
            say_scores(label, metrics)
        self.runner.call_hook(f'after_{self.split}_epoch', metrics=metrics)
        self.runner.call_hook(f'after_{self.split}')
        return metrics


@LOOPS.register_module()
class ConsensusValLoop(_Evaluation, ValLoop):
    """Validation during training. It needs `ConsensusRunner`."""

    split = 'val'

    def stop_requested(self) -> bool:
        return bool(getattr(self.runner._train_loop, 'stop_signal', 0))

    def run(self) -> dict[str, float]:
        runner, metrics = self.runner, self.evaluate()
        if metrics is None:
            for hook in runner.hooks:
                if isinstance(hook, EMAHook):  # swaps the training weights back in
                    hook.after_val_epoch(runner)
            return runner.train_loop.save_and_exit()
        step = runner.iter if isinstance(runner._train_loop, BaseLoop) else 0
        if 'mIoU' in metrics:
            runner.history['mIoU'][step] = metrics['mIoU']
        return self.finish(metrics, f'Validation at step {step}')


@LOOPS.register_module()
class ConsensusTestLoop(_Evaluation, TestLoop):
    """Loads the checkpoint strictly, tests it, and writes `metrics.json` into the work dir."""

    split = 'test'

    def __init__(self, runner: Runner, dataloader: dict, *args: Any, **kwargs: Any) -> None:
        # Taken from the runner before it can load the file in its own, lenient way.
        source = None if runner._has_loaded else runner._load_from
        runner._load_from, runner._resume = None, False
        self.pending: tuple[dict, Path] | None = None
        if source is not None:
            path = locate(source)
            self.pending = read_checkpoint(path), path
            inherit_bits(dataloader['dataset'], self.pending[0]['meta'].get('dataset_meta') or {})
            self.trained = trained_sizes(self.pending[0]['meta'])
        super().__init__(runner, dataloader, *args, **kwargs)

    def _load(self, checkpoint: dict, path: Path) -> None:
        load_weights(unwrap(self.runner.model), checkpoint, path, purpose='test')
        if model := self.runner.cfg.get('model'):
            warn_of_differences(
                model.get('module', model), checkpoint, path
            )  # inside TTA's wrapper
        self.runner.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        check_class_order(
            checkpoint['meta'].get('dataset_meta', {}).get('classes') or (),
            self.dataloader.dataset,
            path,
        )

    def run(self) -> dict[str, float]:
        if self.pending is not None:
            self._load(*self.pending)
            self.pending = None
        metrics = self.evaluate() or {}
        warn_of_copies(self.sizing, self.sizes)
        if self.report is not None:
            write_scores(self.report, self.runner.work_dir)
        for metric in self.evaluator.metrics:
            if getattr(metric, 'output_dir', None):
                say(f'Label maps are in {metric.output_dir}')
        return self.finish(metrics, scored(self.dataloader.dataset))
