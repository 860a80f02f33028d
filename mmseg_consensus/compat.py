"""Imports whichever OpenMMLab distribution is installed, without its import-time chatter."""

import contextlib
import importlib
import importlib.util
import io
import sys
import warnings
from pathlib import Path

# The private methods of MMEngine that we override. A rename would drop a guard unnoticed.
_OVERRIDDEN = {
    ('runner', 'Runner'): ('_init_model_weights', '_maybe_compile'),
    ('hooks', 'CheckpointHook'): ('_save_checkpoint_with_step', '_save_best_checkpoint'),
}


def _refuse(message: str) -> Exception | SystemExit:
    """Our command ends with the message alone. To other programs it is an `ImportError`."""
    command = Path(sys.argv[0]).stem == 'mmseg-consensus' or 'mmseg_consensus' in sys.orig_argv
    return SystemExit(f'error: {message}') if command else ImportError(message)


if not all(importlib.util.find_spec(name) for name in ('mmcv', 'mmengine', 'mmseg')):
    raise _refuse(
        'mmseg-consensus needs MMSegmentation. Install it with:\n'
        '  pip install onedl-mmsegmentation onedl-mmcv onedl-mmengine'
    )

# The onedl fork reports each optional extra that it lacks, by print and by warning.
with (
    warnings.catch_warnings(),
    contextlib.redirect_stdout(io.StringIO()),
    contextlib.redirect_stderr(io.StringIO()),
):
    warnings.simplefilter('ignore')
    try:
        importlib.import_module('mmseg')
    except AssertionError as _error:  # the original's check, whose message omits the upper bound
        raise _refuse(
            f'MMSegmentation does not fit the packages beside it ({_error}). Version 1.2.2 needs: '
            "mim install 'mmcv>=2.1.0,<2.2.0' 'mmengine>=0.10.7,<0.11'"
        ) from None
    for _part in ('models', 'datasets', 'engine', 'evaluation', 'visualization'):
        importlib.import_module(f'mmseg.{_part}')

for (_module, _name), _methods in _OVERRIDDEN.items():
    for _method in _methods:
        if not hasattr(getattr(importlib.import_module(f'mmengine.{_module}'), _name), _method):
            raise _refuse(
                f'This MMEngine has no {_name}.{_method}, on which the guards of a run rest. '
                'Install a version from 0.10.7 to below 0.11.'
            )
