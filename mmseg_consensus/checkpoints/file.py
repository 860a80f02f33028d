"""Reading and writing checkpoint files. Nothing in one ever runs as code.

Ours hold tensors and plain data only. Stock ones also hold MMEngine's log buffers and NumPy
values, which no model needs: those are read as inert placeholders.
"""

import pickle
import types
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.torch
import torch

from ..errors import UserError
from ..files import atomic

FORMAT_VERSION = 1


class _Inert:
    def __init__(self, *args: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


_ALLOWED = {
    'collections.OrderedDict': OrderedDict,
    'mmengine.config.config.ConfigDict': OrderedDict,
    'torch.Size': torch.Size,
    'torch._utils._rebuild_parameter': torch._utils._rebuild_parameter,
    'torch._utils._rebuild_tensor': torch._utils._rebuild_tensor,
    'torch._utils._rebuild_tensor_v2': torch._utils._rebuild_tensor_v2,
    **dict.fromkeys(
        [
            '__builtin__.getattr',
            '_codecs.encode',
            '__builtin__.bytes',
            'builtins.getattr',
            'mmengine.logging.history_buffer.HistoryBuffer',
            'numpy.dtype',
            'numpy.ndarray',
            *(f'numpy.{core}.multiarray.scalar' for core in ('core', '_core')),
            *(f'numpy.{core}.multiarray._reconstruct' for core in ('core', '_core')),
        ],
        _Inert,
    ),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == 'torch' and name.endswith('Storage'):  # the old format's header names them
            return _Inert
        if f'{module}.{name}' not in _ALLOWED:
            raise pickle.UnpicklingError(f'it refers to {module}.{name}, which could run code')
        return _ALLOWED[f'{module}.{name}']


def _load(file: IO[bytes], **options: Any) -> Any:
    return _Unpickler(file, **options).load()


_PICKLE = types.SimpleNamespace(__name__='allow_list', Unpickler=_Unpickler, load=_load)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint on the CPU, with a `state_dict` and a `meta` even if it is bare weights."""
    if not path.is_file():
        raise UserError(f'{path} does not exist.')
    try:
        if path.suffix == '.safetensors':
            content: Any = safetensors.torch.load_file(path)
        else:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:  # torch would hand these to its interpreter
                    if any(name.endswith('constants.pkl') for name in archive.namelist()):
                        raise pickle.UnpicklingError('it is a TorchScript program')
            content = torch.load(path, 'cpu', pickle_module=_PICKLE, weights_only=False)
    except Exception as error:  # a damaged file can fail in any way
        cause = str(error).partition('. ')[0] or 'it ends too soon'
        raise UserError(f'{path} is not a checkpoint that can be loaded: {cause}.') from None
    if not isinstance(content, dict):
        raise UserError(f'{path} is not a checkpoint: it holds a {type(content).__name__}.')
    if 'state_dict' not in content:
        content = dict(state_dict=content.get('model', content))
    version = content.setdefault('meta', {}).get('format_version', 0)
    if version > FORMAT_VERSION:
        raise UserError(f'{path} has format version {version}: upgrade mmseg-consensus to read it.')
    return content


def _plain(value: Any) -> Any:
    """`value` in the types that `torch.load(weights_only=True)` takes."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f'A checkpoint holds plain data only, not a {type(value).__name__}.')


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    """Writes atomically. Weights that are not finite are refused."""
    checkpoint = _plain(checkpoint)
    checkpoint['meta']['format_version'] = FORMAT_VERSION
    for name, tensor in checkpoint['state_dict'].items():
        if not tensor.isfinite().all():
            raise UserError(f'{path} was not saved: {name} is not finite. Earlier ones are kept.')
    try:
        with atomic(path) as file:
            torch.save(checkpoint, file)
    except (OSError, RuntimeError) as error:  # torch wraps the OSError of a full disk
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise UserError(f'{path} could not be saved: {cause}. Earlier ones are kept.') from None
