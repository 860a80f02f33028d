"""The data checks on their own."""

from pathlib import Path
from typing import Any

from mmengine import Config
from prettytable import PrettyTable

from ..config.reading import customise, read_config
from ..datasets.checks import Split, check_splits
from ..datasets.configs import drop_masks, expected_paths, leaves, split_datasets
from ..datasets.layout import folder_datasets
from ..datasets.masks import IGNORE

_WARNING = 'warning: '


def check(
    source: str | Path, *, data: str | Path | None = None, cfg_options: dict[str, Any] | None = None
) -> str:
    """Raises with every fault of a folder or a config's data, or returns each class's share."""
    return summary(*checked(source, data=data, cfg_options=cfg_options))


def checked(
    source: str | Path, *, data: str | Path | None = None, cfg_options: dict[str, Any] | None = None
) -> tuple[dict[str, Split], list[str]]:
    """The splits, and lines on what is odd about them."""
    if Path(source).is_dir():
        cfg = Config(
            {f'{name}_dataloader': dict(dataset=d) for name, d in folder_datasets(source).items()}
        )
    else:
        cfg = read_config(source)
    cfg = customise(cfg, data=data, options=cfg_options)
    datasets, notes = split_datasets(cfg), []
    if 'test' in datasets:
        if isinstance(cfg.get('test_evaluator'), dict) and cfg.test_evaluator.get('format_only'):
            drop_masks(datasets['test'])
        paths = expected_paths(leaves(datasets['test'])[0]).values()
        if datasets['test'] == datasets.get('val'):
            del datasets['test']
        elif len(datasets) > 1 and not any(path.exists() for path in paths):
            notes.append(f'There is no test split ({", ".join(map(str, paths))}).')
            del datasets['test']
    splits = check_splits(datasets, list(datasets), tell=lambda line: notes.append(_WARNING + line))
    return splits, notes


def summary(splits: dict[str, Split], notes: list[str]) -> str:
    classes = next(iter(splits.values())).dataset.metainfo['classes']
    labelled = {name: split.pixels for name, split in splits.items() if split.pixels.any()}
    table = PrettyTable(['id', 'class', *(f'{name} (%)' for name in labelled)], align='r')
    table.align['class'] = 'l'
    for label, name in (*enumerate(classes), (IGNORE, '(ignored)')):
        shares = [
            f'{100 * n[label] / n.sum():.2f}' if n[label] else 'none' for n in labelled.values()
        ]
        table.add_row([label, name, *shares])
    counts = ', '.join(f'{len(split.dataset)} in {name}' for name, split in splits.items())
    warned = any(note.startswith(_WARNING) for note in notes)
    verdict = 'The data can be used, but see above' if warned else 'No problems found'
    return '\n'.join([table.get_string(), *notes, f'{verdict}. Pictures: {counts}.'])
