"""Where weights come from: a file, a work dir, a URL, Hugging Face, OpenMMLab or the model zoo."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import urlparse

import torch
import yaml
from mmengine.runner.checkpoint import _get_mmengine_home, get_external_models

from ..errors import UserError
from ..files import locked

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONFIGS = _PACKAGE / 'configs' if (_PACKAGE / 'configs').is_dir() else _PACKAGE.parent / 'configs'
INDEX = 'model-index.yml'
ZOO_VARIABLE = 'MMSEG_CONSENSUS_ZOO'


def numbered_checkpoints(folder: Path, template: str = 'iter_{}.pth') -> list[Path]:
    """The files of a folder that fit a name template, by rising step."""
    pattern = re.compile(r'(\d+)'.join(map(re.escape, re.split(r'\{.*?\}', template))))
    steps = {path: pattern.fullmatch(path.name) for path in folder.glob('*')}
    return [path for _, path in sorted((int(m[1]), path) for path, m in steps.items() if m)]


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open('rb') as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def read_index(path: Path) -> list[dict]:
    try:
        models = (yaml.safe_load(path.read_bytes()) or {}).get('Models') or []
        return [model for model in models if model['Name']]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise UserError(f'{path} is not a model index: {error}') from None


def zoo() -> dict[str, tuple[dict, Path]]:
    """Each model's entry and index file: the shipped index, then the current folder's."""
    indexes = [path.resolve() for path in (CONFIGS / INDEX, Path(INDEX)) if path.is_file()]
    return {entry['Name']: (entry, index) for index in indexes for entry in read_index(index)}


def local_weights(weights: str, index: Path) -> Path:
    """An entry's file: beside its index, or else in the folder that the environment names."""
    beside, folder = index.parent / weights, os.environ.get(ZOO_VARIABLE)
    return Path(folder, beside.name).expanduser() if folder and not beside.is_file() else beside


def _from_zoo(entry: dict, index: Path) -> Path:
    weights, expected = entry['Weights'], entry.get('Metadata', {}).get('SHA256')
    path = _download(weights) if '://' in weights else local_weights(weights, index)
    if not path.is_file():
        raise UserError(
            f'{entry["Name"]} needs {weights}, which is not at {path}. Weights are not in the '
            "installed package: run this from a clone of the project's repository, or set "
            f'{ZOO_VARIABLE} to a copy of its zoo folder.'
        )
    if checksum(path) != expected:
        raise UserError(
            f'{path} does not match the checksum in {index}: delete it, and get it again.'
        )
    return path


def _download(source: str) -> Path:
    scheme, _, name = source.partition('://')
    try:
        if scheme == 'hf':  # hf://owner/repository, optionally with /file
            from huggingface_hub import hf_hub_download

            owner, repository, *file = name.split('/')
            return Path(
                hf_hub_download(f'{owner}/{repository}', '/'.join(file) or 'model.safetensors')
            )
        url, named = source, scheme in ('open-mmlab', 'openmmlab')
        if named:
            url = get_external_models()[name]
            if '://' not in url:  # a file, from the user's own open_mmlab.json
                return Path(_get_mmengine_home(), url).resolve(strict=True)
        parts = urlparse(url)
        if parts.scheme not in ('http', 'https'):
            raise ValueError('the known schemes are http, https, hf and open-mmlab')
        # A file whose name ends in its hash, as OpenMMLab's do, goes where MMEngine would cache
        # it. Other names may collide.
        hashed = re.search(r'-[0-9a-f]{8,}\.pth$', parts.path)
        unique = named or hashed or parts.hostname == 'download.openmmlab.com'
        prefix = '' if unique else hashlib.sha256(url.encode()).hexdigest()[:12] + '-'
        path = Path(torch.hub.get_dir(), 'checkpoints', prefix + Path(parts.path).name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(Path(f'{path}.lock')):
            if not path.exists():
                torch.hub.download_url_to_file(url, str(path))
        return path
    except Exception as error:  # each client has its own errors
        raise UserError(f'{source} could not be downloaded: {error}') from None


def _best_or_last(folder: Path) -> Path | None:
    """Of several kinds of best, the one by mIoU."""
    kinds = {path.name.rsplit('_', 2)[0] + '_' for path in folder.glob('best_*_*_*.pth')}
    for kind in ('best_mIoU_', *sorted(kinds), ''):
        for unit in ('iter', 'epoch'):
            if found := numbered_checkpoints(folder, f'{kind}{unit}_{{}}.pth'):
                return found[-1]
    return None


def locate(source: str | Path) -> Path:
    """The local file for a source of weights. A work dir gives its best checkpoint, or its last."""
    if '://' in str(source):
        return _download(str(source))
    path = Path(source).expanduser()
    if path.is_dir():
        if found := _best_or_last(path):
            return found
    elif path.exists():
        return path
    models = zoo()
    if str(source) in models:
        return _from_zoo(*models[str(source)])
    cause = 'holds no checkpoint' if path.is_dir() else 'is not a file, a work dir or a zoo name'
    raise UserError(f'{source} {cause}. The zoo has: {", ".join(models) or "nothing"}.')
