"""Datasets, mask reading and data checks. Importing this registers them with MMSeg."""

from .camvid import CamVidDataset
from .folder import FolderDataset
from .masks import LoadMask
from .transforms import LoadPicture, RandomRescale, ToEightBits
from .window import RandomWindow

__all__ = [
    'CamVidDataset',
    'FolderDataset',
    'LoadMask',
    'LoadPicture',
    'RandomRescale',
    'RandomWindow',
    'ToEightBits',
]
