"""Heads, units and backbones. Importing this registers them with MMSeg."""

from .cct import CCT
from .cf_head import CFHead
from .frozen import FrozenBackbone
from .ict import ICT
from .na_head import NAHead
from .resnet import ConsensusResNet

__all__ = ['CCT', 'ICT', 'CFHead', 'ConsensusResNet', 'FrozenBackbone', 'NAHead']
