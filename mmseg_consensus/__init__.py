"""NANet and CFNet for MMSegmentation. Importing the package registers everything with MMSeg."""

from . import compat  # isort: skip  (first, so that MMSeg's import is quiet)
from . import datasets, engine, models
from .apis.segmenter import Segmenter, load
from .errors import UserError

__all__ = ['Segmenter', 'UserError', 'compat', 'datasets', 'engine', 'load', 'models']
