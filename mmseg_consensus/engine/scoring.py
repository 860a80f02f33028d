"""Running a loaded model over a dataset with no runner, as for an ONNX file."""

import os
import time
from pathlib import Path, PurePath
from typing import Any

from mmengine import DefaultScope
from mmseg.registry import DATASETS

from ..console import Progress
from ..datasets.checks import check_splits
from ..datasets.configs import drop_masks, inherit_bits, leaves, nodes
from ..datasets.depth import BITS
from ..errors import UserError
from ..inference.segmenter import Segmenter, labelling
from .eval_loops import check_class_order, warn_of_copies
from .metric import ExactIoUMetric

_PATHS = ('ann_file', 'img_suffix', 'seg_map_suffix')
_KEPT = ('type', 'data_root', 'data_prefix', 'reduce_zero_label', 'ignore_index', *_PATHS)


def layout(dataset: dict) -> dict | None:
    """What a dataset config says of its files and labels, with no pipeline and nothing to run.

    It is `None` for a type that is not registered, which building would try to import.
    """
    leaf = leaves(dataset)[0]
    if leaf['type'] not in DATASETS.module_dict:
        return None
    kept = {key: leaf[key] for key in _KEPT if key in leaf}
    if any(step.get('reduce_zero_label') for step in nodes(leaf.get('pipeline'))):
        kept['reduce_zero_label'] = True
    # MMEngine opens any text in a metainfo as a file.
    metainfo = {k: v for k, v in (leaf.get('metainfo') or {}).items() if not isinstance(v, str)}
    return kept | (dict(metainfo=metainfo) if metainfo else {})


def portable(datasets: dict[str, dict]) -> dict[str, dict]:
    """The layouts of the val and test splits, less their root and any that reach outside it."""
    splits = {}
    for split in datasets.keys() & {'val', 'test'}:
        if not (kept := layout(datasets[split])):
            continue
        kept.pop('data_root', None)
        paths = [*(kept.get('data_prefix') or {}).values(), *(kept.get(key) for key in _PATHS)]
        names = [str(path) for path in paths if path]
        outside = any(PurePath(x).anchor or '..' in PurePath(x).parts or ':' in x for x in names)
        if not outside and len(leaves(datasets[split])) == 1:
            splits[split] = kept
    return dict(sorted(splits.items()))


def dataset_for(
    segmenter: Segmenter,
    source: str | Path,
    datasets: dict[str, dict],
    split: str,
    *,
    masks: bool = True,
) -> Any:
    """A checked split, whose pictures come as the segmenter would prepare them itself."""
    if split not in datasets:
        raise UserError(f'{source} has no {split} split.')
    for leaf in leaves(datasets[split]):
        labels = [step for step in leaf.get('pipeline', ()) if step['type'] == 'LoadAnnotations']
        labels = labels or [dict(type='LoadAnnotations')]
        leaf['pipeline'] = [dict(type='LoadImageFromFile'), *labels, dict(type='PackSegInputs')]
    inherit_bits(datasets[split], {BITS: segmenter.bits})
    if not masks:
        drop_masks(datasets[split])
    with DefaultScope.overwrite_default_scope('mmseg'):
        dataset = check_splits(datasets, [split])[split].dataset
    if (count := len(dataset.metainfo['classes'])) != len(segmenter.classes):
        raise UserError(
            f'{source} has {len(segmenter.classes)} classes, but the dataset has {count} classes.'
        )
    check_class_order(segmenter.classes, dataset, source)
    for leaf in leaves(dataset):
        leaf.pipeline.transforms[1:1] = segmenter.resize.transforms
    return dataset


def score(segmenter: Segmenter, dataset: Any, **options: Any) -> tuple[dict, float]:
    """The report of an `ExactIoUMetric` with these options, and the mean seconds a picture."""
    metric = ExactIoUMetric(**options)
    metric.dataset_meta = dataset.metainfo
    folders = [leaf.data_prefix.get('img_path', '') for leaf in leaves(dataset)]
    metric.picture_root = os.path.commonpath(folders)
    progress, seconds, sizes = Progress('Scoring', len(dataset)), 0.0, []
    for i in range(len(dataset)):
        item = dataset[i]
        sample, start = item['data_samples'], time.perf_counter()
        with labelling(sample.img_path):
            labels = segmenter.labeller([item['inputs']], [sample.metainfo])
        seconds += time.perf_counter() - start
        sizes.append(sample.ori_shape)
        metric.process({}, [dict(sample.to_dict(), pred_sem_seg=dict(data=labels))])
        if progress.due():
            progress.report(i + 1)
    warn_of_copies(segmenter.sizing, sizes)
    metric.compute_metrics(metric.results)
    return metric.report or {}, seconds / len(dataset)
