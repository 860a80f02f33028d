"""Imports whichever OpenMMLab distribution is installed, without its import-time chatter."""

import contextlib
import importlib
import importlib.util
import io
import warnings

if not all(importlib.util.find_spec(name) for name in ('mmcv', 'mmengine', 'mmseg')):
    raise ModuleNotFoundError(
        'mmseg-consensus needs MMSegmentation. Install it with:\n'
        '  pip install onedl-mmsegmentation onedl-mmcv onedl-mmengine'
    )

# The continuation reports each optional extra that it lacks, by print and by warning.
with (
    warnings.catch_warnings(),
    contextlib.redirect_stdout(io.StringIO()),
    contextlib.redirect_stderr(io.StringIO()),
):
    warnings.simplefilter('ignore')
    for _part in ('models', 'datasets', 'engine', 'evaluation', 'visualization'):
        importlib.import_module(f'mmseg.{_part}')
