from types import SimpleNamespace

import pytest
from mmengine.dataset import base_dataset


@pytest.fixture(autouse=True)
def no_collection(monkeypatch):
    """MMEngine collects garbage for each dataset, which is nine tenths of these tests' time."""
    monkeypatch.setattr(base_dataset, 'gc', SimpleNamespace(collect=int))
