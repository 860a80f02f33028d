"""The runner, its loops, hooks and metric. Importing this registers them with MMSeg."""

from .amp import BFloat16OptimWrapper
from .checkpoint_hook import AtomicCheckpointHook
from .eval_loops import ConsensusTestLoop, ConsensusValLoop
from .metric import ExactIoUMetric
from .norms_hook import FreezeNormsHook
from .optimiser import ConsensusOptimConstructor
from .preview_loop import PreviewValLoop
from .runner import ConsensusRunner
from .train_loop import ConsensusTrainLoop

__all__ = [
    'AtomicCheckpointHook',
    'BFloat16OptimWrapper',
    'ConsensusOptimConstructor',
    'ConsensusRunner',
    'ConsensusTestLoop',
    'ConsensusTrainLoop',
    'ConsensusValLoop',
    'ExactIoUMetric',
    'FreezeNormsHook',
    'PreviewValLoop',
]
