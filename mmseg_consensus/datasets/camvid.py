"""CamVid's 11-class version, as the SegNet tutorial lays it out."""

from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from .pairs import list_pairs

_COLOURS = {
    'sky': [128, 128, 128],
    'building': [128, 0, 0],
    'pole': [192, 192, 128],
    'road': [128, 64, 128],
    'sidewalk': [0, 0, 192],
    'tree': [128, 128, 0],
    'sign': [192, 128, 128],
    'fence': [64, 64, 128],
    'car': [64, 0, 128],
    'pedestrian': [64, 64, 0],
    'bicyclist': [0, 128, 192],
}


@DATASETS.register_module()
class CamVidDataset(BaseSegDataset):
    """Road scenes by Brostow, Fauqueur and Cipolla. Pictures may be PNG or JPEG; 11 is void."""

    METAINFO = dict(
        classes=tuple(_COLOURS),
        palette=list(_COLOURS.values()),
        void_ids=[11],
        void_colours=[[0, 0, 0]],
    )

    def load_data_list(self) -> list[dict]:
        return list_pairs(self)
