"""`demo`, on a shorter schedule."""

import re
from pathlib import Path

from PIL import Image

from mmseg_consensus.apis import demo
from mmseg_consensus.apis.test import test as score


def test_demo_trains_both_networks_and_then_finds_them_done(monkeypatch):
    monkeypatch.setitem(demo._SMALL, 'train_cfg', dict(max_iters=40, val_interval=40))
    summary = demo.demo('demo')
    scores = dict(re.findall(r'(\w+) mIoU: ([\d.]+)', summary))
    assert list(scores) == ['NANet', 'CFNet']
    for name, printed in scores.items():
        assert f'{score(f"demo/{name.lower()}", split="val")["mIoU"]:.1f}' == printed
        assert float(printed) > 30  # calling everything ground scores 10
    assert Image.open('demo/results.png').width > 1000
    written = {path: path.stat().st_mtime_ns for path in Path('demo').glob('*/best*.pth')}
    assert demo.demo('demo') == summary
    assert written and all(path.stat().st_mtime_ns == time for path, time in written.items())
