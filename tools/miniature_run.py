"""One step of `gpu_check.py`: trains, resumes and tests a paper's config on tiny pictures.

torchrun starts it, with the arguments NETWORK MODE DATA WORK_DIR.
"""

import math
import sys
from pathlib import Path
from typing import Any

from torch import distributed

from mmseg_consensus.apis.test import test
from mmseg_consensus.apis.train import train
from mmseg_consensus.console import hush

CONFIGS = dict(
    nanet='nanet_hr48_512x1024_160k_cityscapes', cfnet='cfnet_r101-d8_769x769_80k_cityscapes'
)
SMALL: dict[str, Any] = {
    'model.pretrained': None,
    # Statistics that lag after four steps could let a deep network's maps outgrow float16.
    'model.backbone.norm_cfg.momentum': 1.0,
    'model.data_preprocessor.size': (64, 64),
    'train_dataloader.dataset.pipeline.3.crop_size': (64, 64),
    'train_dataloader.dataset.pipeline.2.scale': (128, 64),
    'val_dataloader.dataset.pipeline.1.scale': (128, 64),
    'test_dataloader.dataset.pipeline.1.scale': (128, 64),
    'train_cfg.max_iters': 4,
    'default_hooks.checkpoint.interval': 2,
}
OWN: dict[str, dict[str, Any]] = dict(
    nanet={},
    cfnet={
        'model.decode_head.cct.grid': (8, 8),
        'model.test_cfg': dict(crop_size=(64, 64), stride=(48, 48)),
    },
)
# A compiler's time grows with the number of layers, so it gets backbones that have few.
SHALLOW: dict[str, dict[str, Any]] = dict(
    nanet={
        f'model.backbone.extra.stage{n}': dict(num_modules=1, num_blocks=(1,) * n)
        for n in (1, 2, 3, 4)
    },
    cfnet={
        'model.backbone.depth': 18,
        'model.decode_head.in_channels': 512,
        'model.auxiliary_head.in_channels': 256,
    },
)


def main(network: str, mode: str, data: str, work_dir: str) -> None:
    hush()
    config, halfway = CONFIGS[network], Path(work_dir, 'iter_2.pth')
    settings: dict[str, Any] = dict(
        data=data,
        work_dir=work_dir,
        amp=mode == 'amp',
        compile=mode == 'compile',
        launcher='pytorch',
        cfg_options=SMALL | OWN[network] | (SHALLOW[network] if mode == 'compile' else {}),
    )
    unbroken = train(config, **settings).history['loss']
    if first := distributed.get_rank() == 0:
        Path(work_dir, 'iter_4.pth').unlink()  # as if the run had died after step 2
    distributed.barrier()
    saved = halfway.stat().st_mtime_ns
    resumed = train(config, resume=True, **settings).history['loss']
    distributed.barrier()
    scores = test(config, Path(work_dir, 'iter_4.pth'), **settings)
    if first:
        print(f'Backend: {distributed.get_backend()}')
        for name, losses in dict(unbroken=unbroken, resumed=resumed).items():
            print(f'Losses, {name}:', *(f'{loss:.5f}' for loss in losses))
    # A GPU's gradients vary from run to run, so only the first resumed step has to match.
    if halfway.stat().st_mtime_ns != saved or not math.isclose(
        resumed[2], unbroken[2], rel_tol=0.01
    ):
        sys.exit('The resumed run did not carry on from step 2.')
    if not 0 <= scores['mIoU'] <= 100:
        sys.exit(f'The test gave an mIoU of {scores["mIoU"]}.')
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == '__main__':
    main(*sys.argv[1:])
