"""Heads, units and the backbone. Importing this registers them with MMSeg."""

from .cct import CCT
from .cf_head import CFHead
from .ict import ICT
from .na_head import NAHead
from .resnet import ConsensusResNet

__all__ = ['CCT', 'ICT', 'CFHead', 'ConsensusResNet', 'NAHead']
