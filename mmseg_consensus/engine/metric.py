"""`IoUMetric` on exact integer counts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmseg.evaluation import IoUMetric
from mmseg.registry import METRICS
from PIL import Image
from prettytable import PrettyTable

from ..errors import UserError
from ..ops.labels import confusion_matrix


@METRICS.register_module()
class ExactIoUMetric(IoUMetric):
    """Takes `IoUMetric`'s arguments and gives its scores. Stock counts in float32, which rounds.

    After an evaluation, `report` holds the scores, per-class IoU, the confusion matrix and the
    dataset indices of the pictures with the most wrong pixels.
    """

    report: dict[str, Any] | None = None
    picture_root: str | None = None  # `output_dir` mirrors the folders below it

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        classes = len(self.dataset_meta['classes'])
        for sample in data_samples:
            predicted = sample['pred_sem_seg']['data']
            if self.output_dir is not None:
                self._save(sample, predicted)
            if self.format_only:
                continue
            truth, name = sample['gt_sem_seg']['data'], sample.get('seg_map_path', 'A mask')
            if truth.shape[-2:] != predicted.shape[-2:]:
                raise UserError(f'{name} is not the size of its prediction: was it resized?')
            try:
                counts = confusion_matrix(
                    predicted, truth, classes=classes, ignore_index=self.ignore_index
                )
            except ValueError as error:
                raise UserError(f'{name}: {error}.') from None
            # One entry a picture, so that MMEngine can drop those that pad the last batch.
            flat = counts.flatten().cpu().numpy()
            self.results.append((flat.nonzero()[0], flat[flat > 0]))

    def _save(self, sample: dict, predicted: torch.Tensor) -> None:
        picture = Path(sample['img_path'])
        name = picture.relative_to(self.picture_root or picture.parent).with_suffix('.png')
        path = Path(self.output_dir, name)
        if path.resolve() in (picture.resolve(), Path(sample.get('seg_map_path', '')).resolve()):
            raise UserError(f'{path} is an input: choose another --out.')
        path.parent.mkdir(parents=True, exist_ok=True)
        labels = predicted.reshape(predicted.shape[-2:]).byte().cpu().numpy()
        Image.fromarray(labels + np.uint8(sample.get('reduce_zero_label', False))).save(path)

    def compute_metrics(self, results: list) -> dict[str, float]:
        if self.format_only:
            return {}
        names = list(self.dataset_meta['classes'])
        confusion = np.zeros(len(names) ** 2, np.int64)
        wrong = []
        for cells, counts in results:
            confusion[cells] += counts
            wrong.append(counts[cells % (len(names) + 1) > 0].sum() / max(counts.sum(), 1))
        matrix = torch.from_numpy(confusion).view(len(names), -1)
        hits, predicted, true = (x.double() for x in (matrix.diag(), matrix.sum(0), matrix.sum(1)))
        # Curves, sweeps and the default `save_best` read mIoU, so it is never left out.
        kinds = ['mIoU', *([self.metrics] if isinstance(self.metrics, str) else self.metrics)]
        per_class = self.total_area_to_metrics(
            hits, predicted + true - hits, predicted, true, kinds, self.nan_to_num, self.beta
        )
        scores = {
            key if key == 'aAcc' else f'm{key}': round(float(np.nanmean(value)) * 100, 2)
            for key, value in per_class.items()
        }
        del per_class['aAcc']
        tables = {
            key: {
                n: None if np.isnan(v) else round(float(v) * 100, 2) for n, v in zip(names, value)
            }
            for key, value in per_class.items()
        }
        worst = np.argsort(wrong, kind='stable')[::-1][:6].tolist()
        self.report = dict(scores=scores, per_class=tables, confusion=matrix.tolist(), worst=worst)
        return scores


def class_table(report: dict) -> str:
    """A report's per-class scores as text. A class never seen or predicted has none."""
    columns = report['per_class']
    table = PrettyTable(['class', *columns], align='r')
    table.align['class'] = 'l'
    for name in next(iter(columns.values())):
        scores = [column[name] for column in columns.values()]
        table.add_row([name, *('-' if score is None else f'{score:.2f}' for score in scores)])
    return table.get_string()
