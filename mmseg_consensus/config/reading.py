"""Finding a config, and applying the options that commands share."""

import copy
import difflib
import os
from pathlib import Path
from typing import Any

import mmseg
from mmengine import Config, DefaultScope, init_default_scope
from mmengine.model import revert_sync_batchnorm
from mmseg.registry import MODELS
from torch import nn

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import CONFIGS, locate
from ..checkpoints.stored_config import stored_config
from ..console import hush
from ..datasets.configs import leaves, split_datasets
from ..datasets.held_out import follow_split, held_out, use_lists_in
from ..errors import UserError, building_model
from .imports import searching
from .overrides import apply_overrides


def find_config(name: str | Path) -> Path:
    """A config file, one of MMSeg's as `mmseg::folder/file.py`, or a shipped one by its name."""
    path = Path(name)
    if str(name).startswith('mmseg::'):
        path = Path(mmseg.__file__).parent / '.mim' / 'configs' / str(name).removeprefix('mmseg::')
    if path.is_file():
        return path
    shipped = {file.stem: file for file in CONFIGS.glob('[!_]*/*.py')}
    stem = path.name.removesuffix('.py')
    if stem in shipped and shipped[stem].with_suffix('').match(str(path.with_name(stem))):
        return shipped[stem]
    near = difflib.get_close_matches(stem, shipped, n=3)
    hint = f' Did you mean {" or ".join(near)}?' if near else ''
    raise UserError(f'{name} is neither a config file nor a shipped config.{hint}')


def read_config(name: str | Path) -> Config:
    path = find_config(name)
    Config.fromfile(CONFIGS / '_base_' / 'mmseg.py')  # lets any config name an `mmseg::` base
    try:
        with searching(Path(), path.parent):  # for its `custom_imports`
            cfg = Config.fromfile(path)
        use_lists_in(path.parent, cfg)
    except Exception as error:  # a config is a program, and can fail in any way
        raise UserError(f'{path} cannot be read as a config: {error}') from error
    return cfg


def config_for(checkpoint: dict, path: Path, config: str | Path | None) -> Config:
    """The config that a checkpoint runs with: the file that the user names, else its own."""
    return stored_config(checkpoint, path) if config is None else read_config(config)


def customise(
    cfg: Config, *, data: str | Path | None = None, options: dict[str, Any] | None = None
) -> Config:
    """Applies `--data`, then `--cfg-options`."""
    # Splits often share one dict in the file, and must not follow each other's changes.
    cfg = Config(cfg.to_dict(), filename=cfg.filename)
    if data is not None:
        for dataset in split_datasets(cfg).values():
            for leaf in leaves(dataset):
                leaf['data_root'] = os.path.abspath(data)
    apply_overrides(cfg, options or {})
    init_default_scope(cfg.setdefault('default_scope', 'mmseg'))
    return cfg


def scoring_config(
    cfg: Config,
    checkpoint: str | Path | None,
    *,
    data: str | Path | None,
    options: dict[str, Any] | None = None,
) -> Config:
    """`customise`, for a trained model, whose run may have held out its own val split."""
    cfg = customise(cfg, data=data, options=options)
    datasets = split_datasets(cfg)
    if any(held_out(datasets)):
        meta = read_checkpoint(locate(checkpoint))['meta'] if checkpoint else {}
        follow_split(datasets, meta, other_data=data is not None)
    return cfg


def choose_work_dir(cfg: Config, work_dir: str | Path | None, name: str | Path) -> None:
    """The option, else the config's own, else one named after the config."""
    default = Path('work_dirs', Path(name).name.removesuffix('.py').removesuffix('.pth'))
    cfg.work_dir = str(work_dir or cfg.get('work_dir') or default)


def build_model(cfg: Config) -> nn.Module:
    """The config's segmentor for one process, in evaluation mode, with nothing downloaded."""
    hush()
    with building_model(), DefaultScope.overwrite_default_scope('mmseg'):
        return revert_sync_batchnorm(MODELS.build(copy.deepcopy(cfg.model))).eval()
