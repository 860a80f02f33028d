"""Heads, units and backbones. Importing this registers them with MMSeg."""

from .cct import CCT
from .cf_head import CFHead
from .dice import ClassDiceLoss
from .frozen import FrozenBackbone
from .ict import ICT
from .na_head import NAHead
from .resnet import ConsensusResNet
from .segmentor import ConsensusSegmentor
from .timm_backbone import ConsensusTimm

__all__ = [
    'CCT',
    'ICT',
    'CFHead',
    'ClassDiceLoss',
    'ConsensusResNet',
    'ConsensusSegmentor',
    'ConsensusTimm',
    'FrozenBackbone',
    'NAHead',
]
