"""NANet and CFNet for MMSegmentation. Importing the package registers everything with MMSeg."""

from . import compat  # isort: skip  (first, so that MMSeg's import is quiet)
from . import datasets, engine, models
from .errors import UserError
from .inference.segmenter import Segmenter, load

__all__ = ['Segmenter', 'UserError', 'compat', 'datasets', 'engine', 'load', 'models']
