"""A page of a dataset's pictures under their masks, to see that they belong together."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .drawing import overlay, overlay_legend, save_grid

_COLUMNS, _PICTURES, _SIDE = 4, 12, 480


def draw_contact_sheet(datasets: dict[str, Any], path: Path) -> None:
    """Evenly spaced pictures of each split, as training loads them."""
    metainfo = next(iter(datasets.values())).metainfo
    classes, palette = metainfo['classes'], metainfo['palette']
    tiles: list[tuple[str, np.ndarray]] = []
    present: set[int] = set()
    for split, dataset in datasets.items():
        count = min(len(dataset), _PICTURES // len(datasets))
        for index in np.linspace(0, len(dataset) - 1, count).round().astype(int).tolist():
            item = dataset[index]
            shape = np.array(item['img'].shape[1::-1])
            size = (shape * _SIDE // shape.max()).clip(1).tolist()
            bgr = cv2.resize(item['img'], size, interpolation=cv2.INTER_AREA)
            labels = cv2.resize(item['gt_seg_map'], size, interpolation=cv2.INTER_NEAREST_EXACT)
            present.update(np.unique(labels).tolist())
            name = Path(item['img_path']).relative_to(dataset.data_prefix['img_path']).as_posix()
            title = f'{split}: {name if len(name) <= 36 else f"{name[:20]}…{name[-15:]}"}'
            tiles.append((title, overlay(bgr[..., ::-1].copy(), labels, palette)))
    tallest = max(len(tile) for _, tile in tiles)
    for place, (title, tile) in enumerate(tiles):  # of one size, so that the titles line up
        spare = (0, tallest - len(tile)), (0, _SIDE - tile.shape[1]), (0, 0)
        tiles[place] = title, np.pad(tile, spare, constant_values=255)
    rows = [dict(tiles[start : start + _COLUMNS]) for start in range(0, len(tiles), _COLUMNS)]
    shown = sorted(present & set(range(len(classes)))) or [0]
    save_grid(rows, overlay_legend(shown, classes, palette, 375 * len(rows[0])), path)
