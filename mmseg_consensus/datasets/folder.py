"""A user's own folder: pictures, masks and `classes.txt`."""

from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from .classes import read_classes
from .pairs import list_pairs


@DATASETS.register_module()
class FolderDataset(BaseSegDataset):
    """Pictures and masks of the same names, whose classes are in `data_root/classes.txt`.

    Args:
        names: The pictures to take, with no suffix, as an `ann_file` would list them.
    """

    def __init__(
        self,
        data_root: str,
        metainfo: dict | None = None,
        names: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        self.names = names
        metainfo = {**read_classes(Path(data_root, 'classes.txt')), **(metainfo or {})}
        super().__init__(data_root=data_root, metainfo=metainfo, **kwargs)

    def load_data_list(self) -> list[dict]:
        return list_pairs(self, self.names)
