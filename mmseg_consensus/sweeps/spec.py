"""Reading a sweep file into checked variants, and naming their runs."""

import hashlib
import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from torch import nn

from ..config.reading import build_model, customise, read_config
from ..errors import UserError
from ..files import write_text
from ..profiling.parts import crop_size

_SETTINGS = {'base', 'common', 'variants', 'grid', 'seeds', 'paper'}
_DEPLOYED = ('backbone.', 'neck.', 'decode_head.')
_TRIAL = 64  # the side of the picture that each variant is tried on


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=repr)


def digest(value: object) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:10]


@dataclass
class Run:
    """One variant with one seed. Its config names its folder, so a changed one starts anew."""

    variant: str
    seed: int
    cfg: Config
    folder: Path

    @property
    def label(self) -> str:
        return f'{self.variant}, seed {self.seed}'

    @property
    def log(self) -> Path:
        return self.folder / 'output.log'

    def score(self) -> float | None:
        """The mIoU after the last step, once the run is finished."""
        path = self.folder / 'metrics.json'
        return json.loads(path.read_text())['mIoU'] if path.exists() else None


@dataclass
class Variant:
    name: str
    cfg: Config
    seeds: list[int]
    paper: float | None
    parameters: int

    def runs(self, folder: Path, processes: int, data: str) -> list[Run]:
        """Its runs on the data whose digest is `data`. Runs on other data keep their folder."""
        slug = re.sub(r'[^a-z0-9]+', '-', self.name.lower()).strip('-')[:60] or 'variant'
        folder = folder / 'runs' / f'{slug}-{digest([self.cfg.to_dict(), processes])}'
        record = folder / 'data.txt'
        if not record.exists():
            write_text(record, data)
        elif record.read_text() != data:
            folder = folder.with_name(f'{folder.name}-{data}')
        return [
            Run(
                self.name,
                seed,
                customise(self.cfg, options={'randomness.seed': seed}),
                folder / f'seed_{seed}',
            )
            for seed in self.seeds
        ]


@torch.no_grad()
def _try_out(model: Any, cfg: Config) -> None:
    size = [min(side, _TRIAL) for side in crop_size(cfg)]
    model.encode_decode(torch.zeros(1, 3, *size), [dict(img_shape=size)])


def _identity(model: nn.Module, cfg: Config) -> str:
    """Equal for variants that would train alike, even where one spells out a default."""
    layers = [
        (name, type(m), {k: v for k, v in vars(m).items() if not k.startswith('_')})
        for name, m in model.named_modules()
    ]
    weights = [(name, p.shape, p.requires_grad) for name, p in model.named_parameters()]
    rest = {**cfg.to_dict(), 'model': cfg.model.get('data_preprocessor')}
    return _canonical([layers, weights, rest])


def _named_overrides(spec: dict[str, Any]) -> dict[str, dict]:
    """Each named variant, at each point of the grid."""
    grid = spec.get('grid') or {}
    named = {}
    for (name, overrides), *values in itertools.product(
        (spec.get('variants') or {'': {}}).items(), *grid.values()
    ):
        point = dict(zip(grid, values))
        short = [key.rpartition('.')[2] for key in point]
        labels = short if len(set(short)) == len(short) else list(point)
        name = ', '.join(filter(None, [str(name), *(f'{k}={v}' for k, v in zip(labels, values))]))
        if name in named:
            raise UserError(f'The grid holds {name!r} twice.')
        named[name] = {**overrides, **point}
    return named


def read_variants(
    path: str | Path, *, base: str | Path | None, data: str | Path | None, options: dict[str, Any]
) -> list[Variant]:
    """Builds each variant and runs it once. Raises if one fails, or if two are the same."""
    file = read_config(path)
    spec = {key: value for key, value in file.to_dict().items() if not key.startswith('_')}
    if not (spec.get('variants') or spec.get('grid')) or not (base or spec.get('base')):
        raise UserError(f'{path} is not a sweep: it needs a base, and variants or a grid.')
    if unknown := sorted(spec.keys() - _SETTINGS):
        raise UserError(f'{path} sets {unknown[0]}. A sweep has {", ".join(sorted(_SETTINGS))}.')
    seeds = spec.get('seeds', [0])
    if not isinstance(seeds, list | tuple) or len(
        {s for s in seeds if isinstance(s, int) and s >= 0}
    ) != max(len(seeds), 1):
        raise UserError(f'{path}: seeds must be a list of different whole numbers.')
    named, paper = _named_overrides(spec), spec.get('paper') or {}
    if unknown := sorted(paper.keys() - named.keys()):
        raise UserError(f'{path} has a paper figure for {unknown[0]!r}, which is not a variant.')
    if base is None:
        beside = Path(file.filename).parent / spec['base']
        base = beside if beside.is_file() else spec['base']
    # The last step is scored: picking the best of several on val would flatter noisy variants.
    keep_last = {'default_hooks.checkpoint': dict(save_best=None, max_keep_ckpts=1)}
    shared = customise(read_config(base), data=data, options=keep_last)
    shared.pop('work_dir', None)
    shared = customise(customise(shared, options=spec.get('common')), options=options)

    variants = []
    seen: dict[str, str] = {}
    for name, overrides in named.items():
        try:
            cfg = customise(shared, options=overrides)
            model = build_model(cfg)
            _try_out(model, cfg)
        except (UserError, RuntimeError) as error:
            raise UserError(f'{path}, variant {name!r}: {error}') from error
        twin = seen.setdefault(_identity(model, cfg), name)
        if twin != name:
            raise UserError(f'{path}: the variants {twin!r} and {name!r} come out identical.')
        size = sum(p.numel() for key, p in model.named_parameters() if key.startswith(_DEPLOYED))
        variants.append(Variant(name, cfg, list(seeds), paper.get(name), size))
    return variants
