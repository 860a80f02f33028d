"""Where a user's folder keeps its pictures and masks."""

from pathlib import Path

from ..errors import UserError
from .importers import import_advice
from .pairs import SPLITS
from .pictures import is_picture, walk

_LAYOUTS = (('images', 'masks'), ('img_dir', 'ann_dir'))
_EXPECTED = """It should hold:
  classes.txt                a name a line, from id 0
  images/train, images/val   pictures (or img_dir/...)
  masks/train, masks/val     PNG masks of the same names (or ann_dir/...)
With no val folders, a share of the pictures is held out."""


def folder_datasets(root: str | Path) -> dict[str, dict]:
    """A dataset config for each labelled split. An unsplit folder gives only 'train'."""
    root = Path(root).absolute()
    if not root.is_dir():
        raise UserError(f'{root} is not a folder. {_EXPECTED}')
    layouts = [pair for pair in _LAYOUTS if all((root / part).is_dir() for part in pair)]
    if not layouts or not (root / 'classes.txt').is_file():
        lacks = 'classes.txt' if layouts else 'images and masks folders'
        raise UserError(f'{root} has no {lacks}. {_EXPECTED}\n{import_advice(root)}')
    pictures, masks = layouts[0]
    folders = {
        split: child.name
        for child in sorted((root / pictures).iterdir())
        for split, names in SPLITS.items()
        if child.is_dir() and child.name.lower() in names
    }
    if folders:
        if 'train' not in folders:
            raise UserError(f'{root / pictures / "train"} is missing. {_EXPECTED}')
        for file in filter(is_picture, walk(root / pictures)):
            if file.split('/')[0] not in folders.values():
                raise UserError(
                    f'{root / pictures / file} is in no split: move it to train or val.'
                )
        if 'test' in folders and not (root / masks / folders['test']).is_dir():
            del folders['test']
    return {
        split: dict(
            type='FolderDataset',
            data_root=str(root),
            data_prefix=dict(
                img_path=str(Path(pictures, name)), seg_map_path=str(Path(masks, name))
            ),
            pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')],
        )
        for split, name in (folders or dict(train='')).items()
    }
