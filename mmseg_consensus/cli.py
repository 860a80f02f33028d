"""The `mmseg-consensus` command: arguments in, one `apis` call, result out."""

import argparse
import gc
import importlib
import io
import keyword
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmengine import DictAction
from mmengine.logging import MMLogger

from .console import calm
from .datasets.importers import FORMATS
from .errors import UserError

_MODEL = 'a work dir, a checkpoint or a model zoo name'
_ANY_MODEL = 'a work dir, a checkpoint, an .onnx file or a model zoo name'
_CONFIG = "a config file, or a shipped config's name"
_SHARED: dict[str, dict[str, Any]] = {
    '--data': dict(metavar='DIR', help="the dataset's folder"),
    '--work-dir': dict(metavar='DIR', help='where logs and results go'),
    '--amp': dict(action='store_true', help='mixed precision: bfloat16, or float16 on older GPUs'),
    '--compile': dict(action='store_true', help='compile the backbone and head'),
    '--device': dict(help='a torch device (default: a GPU if there is one)'),
    '--bits': dict(
        type=int, metavar='N', help="the bits of data in 16-bit pictures (default: the model's)"
    ),
    '--scale': dict(
        type=float,
        metavar='F',
        help="resize by this factor, in place of the model's rule; for crops",
    ),
    '--import': dict(
        dest='imports',
        action='append',
        metavar='MODULE',
        help='a module or .py file that registers types of your own; may be repeated',
    ),
    '--config': dict(metavar='FILE', help="a config to use in place of the checkpoint's own"),
    '--launcher': dict(
        choices=['none', 'pytorch', 'slurm', 'mpi'], help='set by the launch scripts'
    ),
    '--local-rank': dict(type=int, help=argparse.SUPPRESS),
    '--cfg-options': dict(
        nargs='+', action=DictAction, metavar='KEY=VALUE', help='change settings of the config'
    ),
}
_RUN = '--import --data --work-dir --amp --compile --launcher --local-rank --cfg-options'


def _pair(separator: str) -> Callable[[str], tuple[int, int]]:
    def pair(text: str) -> tuple[int, int]:
        first, second = map(int, text.lower().split(separator))
        return first, second

    return pair


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        'mmseg-consensus',
        description='NANet and CFNet for MMSegmentation.',
        epilog='Each command has --help. To start: mmseg-consensus demo',
    )
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')

    def command(name: str, summary: str, example: str, shared: str = '') -> Callable[..., Any]:
        sub = commands.add_parser(
            name,
            help=summary,
            description=f'{summary[0].upper()}{summary[1:]}.',
            epilog=f'example:\n  mmseg-consensus {name} {example}'.rstrip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,  # the API's own defaults apply
        )
        for option in shared.split():
            spellings = [option, '--local_rank'] if option == '--local-rank' else [option]
            sub.add_argument(*spellings, **_SHARED[option])
        return sub.add_argument

    command('demo', 'train both networks on generated scenes', '--work-dir demo', '--work-dir')

    add = command(
        'import',
        'convert a dataset or an export to our folder layout',
        "photos --out my_data --pictures '{split}/{}.jpg' --masks '{split}/{}_gt.png'",
    )
    add('source', help="a folder, or one COCO JSON file or YOLO's YAML in it")
    add('--out', metavar='DIR', required=True, help='gets images/, masks/ and classes.txt')
    add('--format', choices=list(FORMATS), help='which to read, where the source holds several')
    add('--pictures', metavar='PATTERN', help='{} is a shared name, {split} a split, * anything')
    add('--masks', metavar='PATTERN', help='with the same number of {}')
    add('--classes', metavar='FILE', help="a classes.txt to use in place of the source's list")
    add('--threshold', type=float, metavar='N', help='two classes: values above N, and the rest')

    add = command('train', 'train a network', 'nanet --data my_data --work-dir run', _RUN)
    add('config', help=f'{_CONFIG}; or nanet or cfnet, to have one chosen for --data')
    add('--backbone', metavar='NAME', help="resnet18, resnet50 and so on, or a timm model's name")
    add('--minutes', type=float, metavar='N', help='size the schedule to end in about this time')
    add('--resume', action='store_true', help="carry on from the work dir's last checkpoint")

    add = command(
        'test', 'score a checkpoint', 'run --split val --work-dir scores', f'{_RUN} --scale'
    )
    add('config', help=f'{_CONFIG}; or, alone, {_ANY_MODEL}')
    add('checkpoint', nargs='?', help=_ANY_MODEL)
    add('--config', dest='config_file', **_SHARED['--config'])
    add('--split', choices=['val', 'test'], help='the split to score (default: test)')
    add('--tta', action='store_true', help='test at several scales, with flips')
    add('--out', metavar='DIR', help='save the label maps')
    add('--show', action='store_true', help='show the predictions')
    add('--show-dir', metavar='DIR', help='save painted predictions')
    add('--wait-time', type=float, help='seconds to show each prediction')

    add = command(
        'predict',
        'label pictures and videos',
        'run photos/ --out results',
        '--import --config --device --amp --compile --bits --scale',
    )
    add('model', help=_ANY_MODEL)
    add('inputs', nargs='+', help='pictures, folders and videos')
    add('--out', metavar='DIR', help='gets masks/, overlays/ and areas.csv (default: results)')
    add('--confidence', action='store_true', help="also map the probability of each pixel's class")

    add = command(
        'export',
        'write a model as ONNX, and check it',
        'run --out model.onnx',
        '--import --config --scale',
    )
    add('model', help=_MODEL)
    add('--out', metavar='FILE', help='default: model.onnx')
    add('--logits', action='store_true', help='add the full-size logits as a second output')
    add('--size', type=_pair('x'), metavar='HxW', help='take one picture of this size only')
    add('--bare', action='store_true', help='leave out the resize and the windows')
    add('--int8', action='store_true', help='quantise, unless that loses over 0.5 mIoU on val')
    add('--data', metavar='DIR', help="for --int8: the dataset's folder (default: the model's)")

    add = command(
        'explain',
        'draw what a network attends to, or score it with each module knocked out',
        'run photo.jpg --point 240,300',
        '--import --config --data --device --bits --scale',
    )
    add('model', help=_MODEL)
    add('picture', nargs='?', help='without one, or with --data, the val split is scored')
    add('--point', type=_pair(','), metavar='X,Y', help='a pixel (default: the centre)')
    add('--out', metavar='FILE', help='default: explain.png')

    add = command(
        'check', "check a dataset, and print its classes' shares", 'my_data', '--data --cfg-options'
    )
    add('source', metavar='DIR_OR_CONFIG')

    add = command(
        'profile',
        'print the size and cost of each part of a network',
        'nanet_hr48_512x1024_160k_cityscapes --size 512x1024',
        '--import --device --cfg-options',
    )
    add('config', help=_CONFIG)
    add('--size', type=_pair('x'), metavar='HxW', help='default: the training crop')

    add = command(
        'sweep',
        'train and compare the variants of an ablation',
        'cfnet_table5 --data data/cityscapes --work-dir table5 --gpus 0,1,2,3',
        '--import --data --work-dir --amp --cfg-options',
    )
    add('spec', help="a sweep file, or a shipped sweep's name")
    add('--base', metavar='CONFIG', help="a config to use in place of the spec's own")
    add('--dry-run', action='store_true', help='build and list the variants, and train nothing')
    add('--gpus', type=lambda text: text.split(','), metavar='0,1,...', help='default: all')
    add('--processes', type=int, metavar='N', help='for each run, through torchrun (default: 1)')
    add('--jobs', type=int, metavar='N', help='runs at a time on a CPU (default: 1)')
    add('--slurm', metavar='PARTITION', help='submit each run to Slurm')

    add = command(
        'publish', 'turn a run into a model zoo entry', 'run --name my-model', '--import --config'
    )
    add('work_dir', metavar='WORK_DIR')
    add('--name', help="default: the work dir's name")
    add('--out', metavar='DIR', help='gets model-index.yml and zoo/NAME.pth (default: here)')
    add('--url', help='where the file will be served: https://... or hf://owner/repository/file')
    add('--licence', help='the terms of the weights')
    add('--data', metavar='DIR', help="the dataset's folder, if it has moved")

    command('zoo', 'list the model zoo', '')
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = vars(build_parser().parse_args(argv))
    name = arguments.pop('command')
    name += '_' * keyword.iskeyword(name)
    if 'local_rank' in arguments:
        os.environ.setdefault('LOCAL_RANK', str(arguments.pop('local_rank')))
    calm(MMLogger.get_current_instance())
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may not fit the console's encoding
        sys.stdout.reconfigure(errors='backslashreplace')
    job = getattr(importlib.import_module(f'.apis.{name}', __package__), name)
    try:
        result = job(**arguments)
    except (UserError, OSError, FloatingPointError) as error:
        if os.environ.get('RANK', '0') != '0':
            time.sleep(3)  # usually the first process says the same, and we are stopped meanwhile
        sys.exit(f'error: {error}')
    except KeyboardInterrupt:
        sys.exit(130)
    if isinstance(result, str):
        print(result)
    del result  # a runner's model holds the process group
    if torch.distributed.is_initialized():
        _end_process_group()


def _end_process_group() -> None:
    """Ends gloo's threads now. One that frees a tensor while Python exits aborts the process."""
    torch.distributed.barrier()
    gc.collect()  # the threads last as long as anything refers to the group
    torch.distributed.destroy_process_group()
